"""Turns scored traces into observations, against one baseline."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oodguard._core.scored import Scored
from oodguard._drift.monitors.observations import (
    CHECKS,
    INPUT_AXES,
    Floats,
    Ints,
    Observations,
    Usual,
)
from oodguard._drift.monitors.replies import Replies, completed
from oodguard._drift.monitors.turns import count_turns
from oodguard._scoring.checks.generic_reasoning import UsualContexts, finished_use
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.units import prompt_key
from oodguard._trace.records import Assessment, Reason, Trace
from oodguard._trace.textless import OBSERVED, has_text

# Beyond this, more of the fit part would slow the start and sharpen nothing.
_MOST_FIT_ROWS = 3_000

REMEMBERED = ("reasoning_ratio", "answer_ratio", "lost", "generic")
"""The columns that a trace without its text may have among its features."""


class Observer:
    def __init__(self, baseline: FittedBaseline) -> None:
        self.baseline = baseline
        held = _without_repeats(baseline)
        fit = np.random.default_rng(0).permutation(len(baseline.fit_rows))[:_MOST_FIT_ROWS]
        scored = [baseline.calibration[row] for row in held] + baseline.left_out(fit)
        self.traces = [each.trace for each in scored]
        """The baseline's traces that `usual` was observed from."""
        units = np.append(baseline.calibration_groups[held], baseline.index.units[fit])
        members = np.append(baseline.calibration_rows[held], baseline.fit_rows[fit])
        vectors = _vectors(scored, baseline.fit_vectors.shape[1])
        self._replies = Replies(self.traces, self._cores(self.traces), vectors, units)
        self._contexts = UsualContexts.of(baseline.members).known
        facts = _facts(scored, range(1, len(scored) + 1))
        facts["turns"] = _turns(baseline.members)[members]
        seen = Observations(**facts, **self._replies.usual, generic=self._generic(self.traces))
        # Length and format are partly fitted to these very rows, which flatters them.
        seen.oddness[len(held) :, np.array(INPUT_AXES) != "task"] = math.nan
        self.usual = Usual(seen, units, baseline.failure_rate, baseline.stock_prompts)

    def observe(self, scored: Sequence[Scored], rows: Sequence[int]) -> Observations:
        """Each entry depends on its own trace alone, so the batch makes no difference."""
        if not scored:
            return self.usual.seen[:0]
        traces = [each.trace for each in scored]
        width = self.baseline.fit_vectors.shape[1]
        replies = self._replies.measure(traces, self._cores(traces), _vectors(scored, width))
        replies["generic"] = self._generic(traces)
        for row in (row for row, trace in enumerate(traces) if not has_text(trace)):
            for name in REMEMBERED:
                replies[name][row] = scored[row].features.get(OBSERVED + name, math.nan)
            replies["reasoning_style"][row] = replies["answer_style"][row] = 0
        return Observations(**_facts(scored, rows), **replies)

    def _generic(self, traces: Sequence[Trace]) -> Floats:
        """Measured here, since the check says nothing where generic reasoning is the rule."""
        uses = (t.context and finished_use(t, self._contexts) for t in traces)
        return np.array([use.generic if use else math.nan for use in uses], np.float64)

    def _cores(self, traces: Sequence[Trace]) -> list[str]:
        return [self.baseline.core(trace.prompt) for trace in traces]


def _without_repeats(baseline: FittedBaseline) -> list[int]:
    """The held-out rows that would count in live traffic: a prompt's first call, or its run."""
    asked_in: dict[bytes, object] = {}
    return [
        row
        for row, trace in enumerate(each.trace for each in baseline.calibration)
        if baseline.stock_prompts
        or asked_in.setdefault(prompt_key(trace.prompt), trace.session or row)
        == (trace.session or row)
    ]


def _turns(members: Sequence[Trace]) -> Ints:
    """Counted as those of live traffic are. Members that have no time keep their order."""
    traces = list(members)
    order, turns = np.argsort(_times(traces), kind="stable"), np.empty(len(traces), np.int64)
    sessions = _sessions(traces)[order]
    turns[order] = count_turns({}, sessions, prompts=order, known_sessions=len(set(sessions)))
    return turns


def _times(traces: Sequence[Trace]) -> Floats:
    return np.array([trace.time.timestamp() if trace.time else math.nan for trace in traces])


def _sessions(traces: Sequence[Trace]) -> Ints:
    return _keys([_digest(trace.session) if trace.session else b"" for trace in traces])


def _vectors(scored: Sequence[Scored], width: int) -> Floats:
    # An incident may look back to before a change of model, when vectors had another width.
    vectors = [
        each.vector if has_text(each.trace) and len(each.vector) == width else np.zeros(width)
        for each in scored
    ]
    # Rounded as the store rounds them, so that a backtest sees what the worker would.
    return np.array(vectors, np.float16).astype(np.float64)


def _oddness(assessment: Assessment) -> list[float]:
    return [axis.score if (axis := assessment.axes.get(name)) else 0.0 for name in INPUT_AXES]


def _facts(scored: Sequence[Scored], rows: Sequence[int]) -> dict[str, Any]:
    traces = [each.trace for each in scored]
    return {
        "rows": np.array(rows, np.int64),
        "topics": np.array([each.topic for each in scored], np.int64),
        "oddness": np.array([_oddness(each.assessment) for each in scored]),
        "times": _times(traces),
        "sessions": _sessions(traces),
        "turns": np.ones(len(traces), np.int64),
        "prompts": _keys([prompt_key(trace.prompt) for trace in traces]),
        "checks": np.array([_checks(each.trace, each.assessment.reasons) for each in scored]),
        "replied": np.array([_replied(trace) for trace in traces]),
    }


def _replied(trace: Trace) -> bool:
    parts = (trace.reasoning, trace.answer, trace.finish_reason, trace.reasoning_tokens)
    return bool(trace.tool_calls) or any(part is not None for part in parts)


def _checks(trace: Trace, reasons: Sequence[Reason]) -> list[float]:
    codes = {reason.code for reason in reasons if reason.axis == "check"}
    judged = completed(trace) and _replied(trace) and "failed" not in codes
    return [float(code in codes) if judged or code == "failed" else math.nan for code in CHECKS]


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()


def _keys(digests: Sequence[bytes]) -> Ints:
    # Six bytes survive any JSON reader.
    return np.array([int.from_bytes(digest[:6]) for digest in digests], np.int64)
