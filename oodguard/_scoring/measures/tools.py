"""The tools axis, and the monitors of an agent: failing tools, loops, and other habits."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oodguard._scoring.checks.endings import cut_off, no_answer
from oodguard._scoring.checks.refusal import refusal
from oodguard._scoring.measures.base import (
    Excess,
    Involves,
    Measure,
    Scoring,
    Signal,
    Watch,
    completed,
    replied,
)
from oodguard._scoring.measures.table import Columns
from oodguard._scoring.measures.tool_habits import NO_TOOL, SLOTS, Comparison, Habits
from oodguard._scoring.measures.tool_results import BRIEF, failure_of, is_empty
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import counted, quoted
from oodguard._trace.records import Trace

KEYS = 2**16
"""Of a tool's results: so few that one gives no text away, and enough to tell some dozens apart."""

# What providers allow in a tool's name. Anything else may be the model's or a user's own words.
TOOL_NAME = re.compile(r"[\w.:/-]{1,64}", re.ASCII)
# A fault of a whole session shows in its first few results. Tested on those alone, a long sound
# session says no more against it than a short faulty one says for it.
_EARLY = 3
_SIGNS = {
    "empty": "nothing",
    "remark": "a few words in place of its data",
    "constant": "one result for three different calls",
}


def _measure(habits: Habits | None, queries: Sequence[Query]) -> Columns:
    if not habits:
        return {}
    rows = []
    for query in queries:
        seen = Comparison(habits, query.trace, own=query.in_fit)
        rows.append(_so_far(seen) | _of_the_results(seen) | _of_the_reply(seen, query.trace))
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in _COLUMNS}


def _so_far(seen: Comparison) -> dict[str, float]:
    step = seen.step
    return {
        "tool_calls_so_far": len(step.uses) + len(step.calls),
        "tool_errors_so_far": sum(failure_of(use) is not None for use in step.uses),
        "early_step": len(step.uses) - len(step.latest) < _EARLY,
        "tools_so_far": len({use.name for use in step.uses} | dict(step.calls).keys()),
    }


def _of_the_results(seen: Comparison) -> dict[str, float]:
    step = seen.step
    if not step.latest:
        return {}
    failure = failure_of(seen.worst)
    row = {"tool_error": seen.gravity(seen.worst), "tool_outage": bool(failure and failure.outage)}
    if step.news:
        worst = max(step.news, key=seen.gravity)
        row["tool_failure"] = seen.gravity(worst)
        row["result_slot"] = seen.slot(worst.name)
        if not failure_of(worst) and not is_empty(worst.result):
            row["result_key"] = row["result_slot"] * KEYS + _key(worst.result)
            row["result_asked_key"] = _key(worst.arguments)
    return row


def _key(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) % KEYS


def _of_the_reply(seen: Comparison, trace: Trace) -> dict[str, float]:
    """A loop or a failed check leaves the choice of tool unjudged, and so keeps its own name."""
    step, row = seen.step, dict[str, float]()
    if step.calls:
        row["tool_repeats"] = max(seen.repeats.values(), default=0)
        row["new_arguments"] = len(seen.new_arguments)
        # A run that keeps to new tools is odder than one that tries a rare one.
        earlier = sum(not seen.runs("tool", use.name) for use in step.uses if use.name)
        row["new_tools"] = len(seen.new_tools) and len(seen.new_tools) + earlier
    elif not replied(trace) or any(check(trace) for check in (refusal, no_answer, cut_off)):
        return row
    if completed(trace) and not seen.repeats:
        if step.number == seen.habits.tool_due:
            row["tools_unused"] = step.without_tools
        if all(use.name != step.chosen for use in step.uses):
            row["first_use_slot"] = seen.slot(step.chosen)
        if step.calls or step.latest:
            row |= {"tool_order": seen.order, "run_steps": step.steps}
    return row


def _failed(seen: Comparison) -> str:
    use = seen.worst
    tool, result = quoted([use.name]), quoted([use.result[:BRIEF].strip()])
    if failure := failure_of(use):
        usual = f"{seen.runs('error', failure.kind):,} of {seen.runs('results'):,}"
        return f"the tool {tool} failed with {result}; {usual} usual runs have such an error"
    if not (sign := seen.step.sign_of(use)):
        return f"the tool {tool} returned {result}"
    usual = f"{seen.runs(sign, use.name):,} of {seen.runs('result', use.name):,}"
    return f"the tool {tool} returned {_SIGNS[sign]}: {result}; it does in {usual} usual runs"


def _repeated(seen: Comparison) -> str:
    counts = seen.repeats or seen.step.repeats
    name = max(counts, key=counts.__getitem__)
    made, usual = (1 + each.get(name, 0) for each in (seen.step.repeats, seen.habits.repeats))
    return (
        f"has made the same call of {quoted([name])} {counted(made, 'time')}, with the same "
        f"result; up to {counted(usual, 'time')} is usual"
    )


def _new_arguments(seen: Comparison) -> str:
    tools, arguments = ([each[n] for each in seen.new_arguments] for n in (0, 1))
    return f"gives {quoted(tools)} arguments that the baseline never has: {quoted(arguments)}"


def _order(seen: Comparison) -> str:
    previous, chosen = seen.step.previous, seen.step.chosen
    does = "answers" if chosen == NO_TOOL else f"calls {quoted([chosen])}"
    after = "the user's message" if previous == NO_TOOL else quoted([previous])
    usual = f"{seen.runs('move', previous, chosen):,} of {seen.runs('after', previous):,}"
    return f"{does} after {after}; {usual} usual runs do"


def _long_run(seen: Comparison) -> str:
    return f"step {seen.step.steps:,.0f} of its run; up to {seen.habits.steps:,.0f} is usual"


def _scoring(
    column: str, signal: Signal, say: Callable[[Comparison], str]
) -> Scoring[Habits | None]:
    def explain(habits: Habits | None, query: Query) -> str:
        assert habits, "only then is there a column to explain"
        return say(Comparison(habits, query.trace, own=query.in_fit))

    return Scoring(axis="tools", column=column, signal=signal, explain=explain)


def _naming(tools: Callable[[Comparison], Iterable[str]]) -> Involves:
    def involves(habits: Habits | None, trace: Trace) -> list[tuple[str, str]]:
        names = tools(Comparison(habits, trace)) if habits else ()
        return [("tool", name) for name in names if TOOL_NAME.fullmatch(name)]

    return involves


def _failing(seen: Comparison) -> list[str]:
    """Where no text was kept, any of the latest."""
    latest = seen.step.latest
    return [use.name for use in [*filter(seen.gravity, latest)] or latest]


def _drift(test: Excess, phrase: str, tools: Callable[[Comparison], Iterable[str]]) -> Watch:
    return Watch(test, "tool_drift", phrase, involves=_naming(tools))


def _early(test: Excess) -> Excess:
    return replace(test, among=("early_step", 1), weight=3)


def _chosen(seen: Comparison) -> list[str]:
    return [seen.step.chosen]


_of_runs = partial(Excess, clumped=True)
# Any failure passes the first mark. One that is rare in the baseline wins most at the second.
_FAILURE = _of_runs(column="tool_failure", least=0.01, tails=(1.0, 0.02))
# Apart from that, since a mark that a tool's usual failures pass would halve what this one wins.
_GRAVER_THAN_ANY = replace(_FAILURE, tails=(0.0,))
_NEW_TOOLS = _of_runs(column="new_tools")
_FOR_RISK = ("tool_calls_so_far", "tool_errors_so_far", "tools_so_far", "tool_repeats", "run_steps")
_COLUMNS = (
    *_FOR_RISK,
    *("tool_error", "tool_outage", "tool_failure", "result_slot", "first_use_slot", "early_step"),
    *("result_key", "result_asked_key"),
    *("new_tools", "new_arguments", "tool_order", "tools_unused"),
)
# Facts that usual runs next to never show are given a fine resolution, so that one can flag a call.
# The graded signals rank the rest, and claim few of the flags.
_FACT = Signal(0.05, strays=0.01)

TOOLS = Measure(
    applies=lambda _: True,  # An agent that calls no tool may be the change.
    fit=Habits.fit,
    measure=_measure,
    columns=_COLUMNS,
    for_risk=_FOR_RISK,
    scorings={
        "tool_outage": _scoring("tool_outage", Signal(0.01, strays=0.01), _failed),
        "tool_error": _scoring("tool_error", Signal(0.1, strays=0.01, fallback=True), _failed),
        "repeated_call": replace(_scoring("tool_repeats", _FACT, _repeated), least=1),
        "new_tool": _scoring(
            "new_tools",
            _FACT,
            lambda seen: f"calls tools that the baseline never has: {quoted(seen.new_tools)}",
        ),
        "new_argument": _scoring("new_arguments", _FACT, _new_arguments),
        "odd_tool_order": _scoring("tool_order", Signal(0.3, weight=0.2), _order),
        "long_run": _scoring("run_steps", Signal(1.0, weight=0.2), _long_run),
    },
    watches={
        "tool_failures": Watch(
            _FAILURE,
            "tool_failures",
            "with a failing tool",
            cohort="all",
            outright=True,
            involves=_naming(_failing),
            also=[
                _early(_GRAVER_THAN_ANY),
                # A tool that is seldom called could break without moving the rate of them all.
                *(
                    replace(test, among=("result_slot", n), weight=0.1)
                    for test in (_FAILURE, _GRAVER_THAN_ANY)
                    for n in range(SLOTS)
                ),
            ],
        ),
        "agent_loop": Watch(
            # A second try is no loop.
            _of_runs(column="tool_repeats", least=1.5, tails=(1.0, 0.0)),
            "agent_loop",
            "repeating a tool call",
            cohort="all",
            outright=True,
            involves=_naming(lambda seen: seen.repeats),
        ),
        "new_tools": replace(
            _drift(_NEW_TOOLS, "calling a new tool", lambda seen: seen.new_tools),
            cohort="all",
            also=[_early(_NEW_TOOLS)],
        ),
        "new_arguments": _drift(
            _of_runs(column="new_arguments"),
            "with a new argument",
            lambda seen: [name for name, _ in seen.new_arguments] or _chosen(seen),
        ),
        "tool_order": _drift(
            # A move that under a tenth of the runs make.
            _of_runs(column="tool_order", least=1.0, tails=(0.1, 0.01), floor=0.02),
            "using tools in a rare order",
            _chosen,
        ),
        "long_runs": _drift(
            _of_runs(column="run_steps", least=2, tails=(0.1, 0.01), floor=0.02),
            "late in a long run",
            _chosen,
        ),
        "unused_tools": Watch(
            _of_runs(column="tools_unused", floor=0.02),
            "tool_drift",
            "with no tool when one is due",
        ),
    },
    share=0.02,
    involves={"tools": _naming(_chosen), "tool_results": _naming(_failing)},
)
