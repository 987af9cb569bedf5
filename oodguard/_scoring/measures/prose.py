"""Reasoning that is plain prose at the head of a reply, in an app whose replies are like that.

Intake splits a reply only at markup or at "the answer is", since it sees one reply and must not
tear a chat's apart. A baseline shows whether working and then a verdict is the app's habit.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from oodguard._core.scored import Row
from oodguard._scoring.measures.base import Measure, completed
from oodguard._scoring.measures.expectation import LEAST_UNITS
from oodguard._scoring.measures.table import Columns
from oodguard._scoring.prompts.query import Query
from oodguard._trace.payloads.split import is_cut_off
from oodguard._trace.records import Trace

# In characters. A verdict is short, so only the end of a reply is searched.
_TAIL = 300
_WORD = r"(?i:yes|no|true|false|(?:in)?valid|(?:in)?correct|(?:un)?safe|positive|negative|neutral)"
# Not just anything in brackets: "[1]" is a citation, and "[Your name]" ends a letter.
_VERDICT = re.compile(
    rf"""
    (?:(?<=\n)|(?<=[.:!]\ )) [- \t*_$"']{{0,6}}
    (?: (?: [\[(]{{0,2}}(?:{_WORD}|[A-J](?=[])])) | [-$€£]?\d[\d,./]{{0,20}}%? ) []) *_$"'.!]{{0,6}}
      | (?: (?:Therefore|Thus|Hence|So|Consequently|Since)\b | \[{_WORD}]
          | (?:Verdict|Conclusion|Decision|Result|Label|Classification|Rating|Score)[*_]{{0,2}}:
          | (?:[^.!?\n]{{0,200}}\ )?(?:[Ww]e|I)\ (?:can\ )?conclude\b )
        (?:[^.!?\n]|[.!](?!\s))* )
    \Z
    """,
    re.VERBOSE,
)
_STEP_END = re.compile(r"[.:!?]\s+|\n+")
# Fewer steps, or words, are a preamble: "Sure! Here it is:".
_LEAST_STEPS, _LEAST_WORDS = 2, 12
# Of the replies that intake left whole. Public chat logs have at most 15%, with their sums.
_HABIT = 0.2


def verdict_at(reply: str) -> int:
    """Where the verdict starts that step-by-step prose leads up to, or 0 if there is none.

    >>> working = "91 is odd, so 2 does not divide it. But 91 is 7 times 13. "
    >>> [(working + end)[verdict_at(working + end) :] for end in ("[No]", "So it is not prime.")]
    ['[No]', 'So it is not prime.']
    >>> verdict_at(working + "Shall I try another?"), verdict_at("Let me see. Yes.")
    (0, 0)
    """
    reply = reply.rstrip()
    if not (found := _VERDICT.search(reply, max(len(reply) - _TAIL, 0))):
        return 0
    working = reply[: found.start()]
    steps = len(_STEP_END.split(working, maxsplit=_LEAST_STEPS)) - 1
    is_working = steps >= _LEAST_STEPS and len(working.split(None, _LEAST_WORDS)) > _LEAST_WORDS
    return found.start() if is_working else 0


@dataclass(frozen=True, slots=True)
class Habits:
    by_model: dict[str, bool]
    """Whether each model of the baseline reasons in prose. One that thinks apart does not."""
    in_any: bool

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        found = defaultdict[str, list[bool]](list)
        for trace in (query.trace for query in queries):
            found[trace.model or ""].append(bool(verdict_at(trace.answer or "")))
        habits = {
            model: sum(ends) >= LEAST_UNITS and fmean(ends) >= _HABIT
            for model, ends in found.items()
        }
        return cls(habits if any(habits.values()) else {}, any(habits.values()))

    def measure(self, queries: Sequence[Query]) -> Columns:
        if not self.in_any:
            return {}
        starts = [
            verdict_at(trace.answer or "") if self.by_model.get(trace.model or "", True) else np.nan
            for trace in (query.trace for query in queries)
        ]
        return {"verdict_at": np.array(starts, float)}


def as_read(trace: Trace, columns: Row) -> Trace:
    """With its working as its reasoning. In such an app, a reply without any proves it had none."""
    if (start := columns.get("verdict_at")) is None or not trace.answer:
        return trace
    working, verdict = trace.answer[: int(start)], trace.answer[int(start) :]
    return replace(trace, reasoning=working.rstrip(), reasoning_kind="raw", answer=verdict)


def reply_of(query: Query) -> Trace:
    return as_read(query.trace, query.columns)


def _is_one_text(query: Query) -> bool:
    trace = query.trace
    whole = trace.reasoning_kind == "none" and trace.reasoning is None and not trace.tool_calls
    return whole and bool(trace.answer) and completed(trace) and not is_cut_off(trace.finish_reason)


PROSE = Measure(
    applies=_is_one_text, fit=Habits.fit, measure=Habits.measure, columns=("verdict_at",)
)
