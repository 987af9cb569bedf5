"""Every monitor of the scored stream: its detector, the calls it watches, and what it means."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oodguard._core.intervals import upper_bound
from oodguard._drift.monitors import (
    crowding,
    excess,
    mix,
    models,
    repeats,
    style,
    tool_mix,
    tool_results,
)
from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.turns import is_drawn
from oodguard._incidents.incident import MIX_STEP, NEW_MODEL_STEP, Kind
from oodguard._scoring.measures.base import Cohort, Excess, Watch
from oodguard._scoring.measures.lengths import COLLAPSED
from oodguard._scoring.measures.registry import MEASURES
from oodguard._scoring.measures.stored import ODD, PROMPT_AXES
from oodguard._scoring.measures.table import Floats, Mask

CHANGED_INPUTS: tuple[Cohort, ...] = ("reshaped", "odd")

DAILY_SET_SHARE = 0.02
"""Of the budget, for the daily set of probes, which reads no stream."""
RATINGS_SHARE = 0.02
"""Likewise, for the monitors of scores, verdicts and second opinions."""

Selection = Callable[[Observations], Mask]


def _every_call(calls: Observations) -> Mask:
    return np.ones(len(calls), np.bool_)


def _replies(calls: Observations) -> Mask:
    """An outage has none, and so cannot pass for their recovery."""
    return np.asarray(~calls.failed)


def _first_turns(calls: Observations) -> Mask:
    return np.asarray(_replies(calls) & (calls.turns == 1))


def _first_two_turns(calls: Observations) -> Mask:
    return np.asarray(_replies(calls) & (calls.turns <= 2))


def _later_turns(calls: Observations) -> Mask:
    return _replies(calls) & is_drawn(calls.sessions, calls.turns)


def _asks(calls: Observations) -> Mask:
    """Longer runs on odd prompts, as after a change of model, are no change of the prompts."""
    return calls.asks


def _later_asks(calls: Observations) -> Mask:
    return _later_turns(calls) & calls.asks


@dataclass(frozen=True, slots=True)
class Symptom:
    """What a signal means to the people who are told of it."""

    kind: Kind
    phrase: str
    """Follows the percentage of calls that show it."""
    shows: Callable[[Observations, Observations, Observations], Floats]
    """1, 0 or NaN for each of some calls, given those since the onset and the baseline's."""
    next_step: str | None = None
    """Where that of its kind will not do."""
    by_window: bool = False
    """Whether its detector places the onset only to within a window."""


@dataclass(frozen=True, slots=True)
class Entry:
    build: Callable[[Usual], Monitor]
    symptoms: Mapping[str, Symptom]
    """By signal."""
    share: float
    """Its claim on the budget of false incidents. It buys speed only by its logarithm."""
    cohort: Cohort = "familiar"
    reads: Selection = _replies
    """The calls that it is given, of the baseline and of live traffic alike."""
    outright: bool = False
    """As for a `Watch`."""
    faint: bool = False
    """Another mix of tasks moves it too. So alone it pages nobody, and new prompts explain it."""


def _rates(watches: Mapping[str, Watch], share: float, *, mark: float | None = None) -> Entry:
    """A call shows a signal if it passes `mark`, or else the least value that the test counts."""
    tests = {name: watch.test for name, watch in watches.items()}
    symptoms = {
        name: Symptom(each.kind, each.phrase, partial(excess.passes, each.test, mark))
        for name, each in watches.items()
    }
    return Entry(partial(excess.ExcessMonitor, tests=tests), symptoms, share)


def _declared(name: str, watch: Watch, share: float) -> Entry:
    others = {f"{name}_{n}": replace(watch, test=test) for n, test in enumerate(watch.also, 1)}
    entry = _rates({name: watch} | others, share)
    return replace(entry, cohort=watch.cohort, outright=watch.outright)


def _style(column: str, floor: float, kind: Kind, of: str, share: float, reads: Selection) -> Entry:
    shows = partial(style.leans_with_the_change, column)
    symptom = Symptom(kind, f"with {of} in a new style", shows, by_window=True)
    build = partial(style.StyleMonitor, column=column, floor=floor)
    return Entry(build, {column: symptom}, share, reads=reads)


def _layout(share: float) -> Entry:
    """Among a hundred habits, a shift in the few that tell chat models apart is lost in noise."""
    shows = partial(style.leans_with_the_change, "answer_style", layout=True)
    symptom = Symptom("answer_drift", "with answers in a new layout", shows, by_window=True)
    # The floor is about a third of a standard deviation. The nearest chat models are twice as far.
    build = partial(style.StyleMonitor, column="answer_style", floor=0.002, layout=True)
    return Entry(build, {"answer_layout": symptom}, share, reads=_first_two_turns, faint=True)


def _mix(share: float, reads: Selection) -> Entry:
    phrase = "in the topics that grew"
    symptom = Symptom("input_drift", phrase, mix.in_a_grown_topic, MIX_STEP, by_window=True)
    return Entry(mix.MixMonitor, {"mix": symptom}, share, "all", reads)


def _constant_results(share: float) -> Entry:
    tests, phrase = tool_results.TESTS, "of one tool with the result that other calls got"
    symptoms = {
        name: Symptom("tool_failures", phrase, partial(tool_results.constant, test))
        for name, test in tests.items()
    }
    build = partial(repeats.RepeatMonitor, mark=tool_results.marked, tests=tests)
    return Entry(build, symptoms, share, "all")


def _unusual_prompts(axis: str) -> Watch:
    test = Excess(
        column=f"axis.{axis}",
        # A near topic passes only the first mark, and a far one wins most at the last.
        tails=(0.04, 0.015, 0.005, 0.002),
        confidence=0.97,
        floor=0.002,
        most_gain=20,
        by_topic=False,  # A new topic lands in the loosest of the known ones.
    )
    if axis == "task":  # A new topic must be found soonest, and this bound has the most rows.
        test = replace(test, confidence=0.8, weight=6)
    return Watch(test, "input_drift", f"unusual on the {axis} axis")


def _length(part: str, times: float, phrase: str) -> Watch:
    test = Excess(
        column=f"{part}_ratio",
        sign=1 if times > 1 else -1,
        least=abs(math.log(times)),
        tails=(0.05, 0.005),
        floor=0.01,
        # Slower than the collapse monitor, so that a collapse is not first announced as drift.
        most_gain=3,
    )
    return Watch(test, f"{part}_drift", phrase)


def _check(code: str, kind: Kind, phrase: str) -> Watch:
    return Watch(Excess(column=f"check.{code}"), kind, phrase)


def _failure_monitor(usual: Usual) -> Monitor:
    # The baseline keeps the few calls that failed with no error but their finish reason.
    rate = min(usual.failure_rate + float(usual.seen.failed.mean()), 1)
    # Many logs hold only the calls that succeeded, and every provider drops a few. But an outage
    # must page even if the baseline was fitted during one.
    allowed = min(max(upper_bound(rate, len(usual.seen)), 0.015), 0.25)
    test = replace(_FAILED.test, floor=allowed, stated_rate=True)
    return excess.ExcessMonitor(usual, {"failed": test})


COLLAPSE = Excess(
    column="reasoning_ratio",
    sign=-1,
    least=COLLAPSED,
    # Where lengths vary so much that many usual replies pass that mark, a second one is rarer.
    tails=(1.0, 0.03),
    # A terser model puts a few replies under the mark. That is drift, and is reported as such.
    floor=0.06,
)

_INPUTS = {axis: _unusual_prompts(axis) for axis in PROMPT_AXES}
_COLLAPSE = {
    "collapsed": Watch(COLLAPSE, "reasoning_collapse", "with under a third of the reasoning")
}
_LENGTHS = {
    "longer_reasoning": _length("reasoning", 2, "with over twice the reasoning"),
    # Short of a half, so that reasoning which is halved passes it more often than not.
    "shorter_reasoning": _length("reasoning", 1 / 1.7, "with far less reasoning"),
    "longer_answers": _length("answer", 2, "with an answer over twice the length"),
    "shorter_answers": _length("answer", 1 / 2, "with an answer under half the length"),
}
_CHECKS = {
    "loop": _check("loop", "reasoning_drift", "stuck in a loop"),
    "cut_off": _check("cut_off", "answer_drift", "cut off"),
    "no_answer": _check("no_answer", "answer_drift", "with no answer"),
    "refusal": _check("refusal", "answer_drift", "refused"),
}
_FAILED = _check("failed", "call_failures", "failed")
# A path or a host that records less than the rest is no loss of sight.
_LOST = Excess(column="reasoning_lost", floor=0.05)
_UNRECORDED = replace(_LOST, column="unrecorded", after_a_sound_call=True)
_CAPTURE = {
    "lost": Watch(_LOST, "capture_lost", "with reasoning hidden or absent"),
    "unrecorded": Watch(_UNRECORDED, "capture_lost", "with no reply recorded"),
}
_CROWD = Symptom("input_drift", "on one topic that the baseline lacks", crowding.in_the_crowd)
_NEW_MODEL = Symptom("model_swap", "from a new model", models.is_new, NEW_MODEL_STEP)
_TOOL_MIX = Symptom(
    "tool_drift", "to the tools that grew", tool_mix.of_a_grown_tool, by_window=True
)
_STUCK = Symptom("retrieval_failure", "with the same passages as another question", repeats.repeats)
# An answer has fewer habits, which follow the question more, so it must move further. In
# intercode_sql, tasks of one hardness alone move it by 0.01 to 0.03, and another model by 0.05.
_reasoning_style = partial(_style, "reasoning_style", 0.012, "reasoning_drift", "reasoning")
_answer_style = partial(_style, "answer_style", 0.025, "answer_drift", "answers")

_BUILT_IN: Mapping[str, Entry] = {
    "inputs": replace(_rates(_INPUTS, 0.50, mark=ODD - 1e-9), cohort="all", reads=_asks),
    crowding.NAME: Entry(
        crowding.CrowdingMonitor, {crowding.SIGNAL: _CROWD}, 0.03, "all", _first_turns
    ),
    "mix": _mix(0.02, _first_turns),
    "later_mix": _mix(0.01, _later_asks),
    "collapse": replace(_rates(_COLLAPSE, 0.10), outright=True),
    "lengths": _rates(_LENGTHS, 0.05),
    "checks": replace(_rates(_CHECKS, 0.06), outright=True),
    "reasoning_style": _reasoning_style(0.11, _first_turns),
    "answer_style": _answer_style(0.03, _first_turns),
    "answer_layout": _layout(0.03),
    "later_reasoning_style": _reasoning_style(0.01, _later_turns),
    "later_answer_style": _answer_style(0.01, _later_turns),
    "capture": _rates(_CAPTURE, 0.02),
    "failures": replace(
        _rates({"failed": _FAILED}, 0.02),
        build=_failure_monitor,
        cohort="all",
        reads=_every_call,
        outright=True,
    ),
    "model": Entry(models.ModelMonitor, {models.COLUMN: _NEW_MODEL}, 0.005, "all"),
    "tools": Entry(tool_mix.ToolMixMonitor, {"mix": _TOOL_MIX}, 0.005, reads=tool_mix.first_uses),
    "tool_results": _constant_results(0.005),
    "same_passages": Entry(repeats.RepeatMonitor, {repeats.SIGNAL: _STUCK}, 0.02),
    "collapse_on_changed": replace(_rates(_COLLAPSE, 0.01), cohort="reshaped"),
    "checks_on_changed": replace(_rates(_CHECKS, 0.01), cohort="odd"),
}


def monitors() -> dict[str, Entry]:
    """Those above, and one for each watch that a measure declares. Stored states name them."""
    declared = {
        name: _declared(name, watch, measure.share)
        for measure in MEASURES.values()
        for name, watch in measure.watches.items()
    }
    return {**_BUILT_IN, **declared}


def entry_of(signal: str) -> Entry:
    """A signal is named `MONITOR.SIGNAL`."""
    return monitors()[signal.partition(".")[0]]


def symptom_of(signal: str) -> Symptom:
    return entry_of(signal).symptoms[signal.partition(".")[2]]
