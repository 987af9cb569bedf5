"""The current verdict on a trace or a session, from all that has been said of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from oodguard._scoring.ratings import says_correct
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Source, Verdict

SOURCES: tuple[Source, ...] = ("review", "feedback", "correct", "expected")
"""Strongest first. The last two are fields of the trace itself."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CurrentVerdict:
    correct: bool | None
    in_scope: bool | None
    source: Source
    """With `author` and `time`: of the verdict that decided `correct`."""
    author: str
    time: datetime
    volunteered: bool
    """Whether feedback or the log also says so. Then the trace is no part of the random sample."""
    answer: str | None
    reasoning: str | None
    whole_session: bool = False
    """Whether `correct` was said of the trace's session, and not of this call in it."""


def own_verdict(trace: Trace) -> Verdict | None:
    """What a stored trace says of itself, through `correct` or `expected`."""
    if (correct := says_correct(trace)) is None:
        return None
    assert trace.id, "a stored trace has an id"
    assert trace.time, "a stored trace has a time"
    source: Source = "expected" if trace.correct is None else "correct"
    return Verdict(trace_id=trace.id, time=trace.time, author="log", source=source, correct=correct)


def current_verdict(history: Sequence[Verdict]) -> CurrentVerdict | None:
    """Each field from the strongest source that states it, and there from the newest verdict.

    `history` is oldest first. Feedback on a session says less of this call than feedback on it.
    """
    standing = [verdict for verdict in reversed(history) if not verdict.undone_at]
    standing.sort(key=lambda v: (SOURCES.index(v.source), v.source != "review" and bool(v.session)))
    if not standing:
        return None
    judging = [verdict for verdict in standing if verdict.correct is not None]
    leading = (judging or standing)[0]
    # A corrected answer is dropped if the verdict that it came with has been contradicted.
    upheld = [verdict for verdict in standing if verdict.correct in (None, leading.correct)]
    return CurrentVerdict(
        correct=leading.correct,
        in_scope=_first(standing, "in_scope"),
        source=leading.source,
        author=leading.author,
        time=leading.time,
        volunteered=any(verdict.source != "review" for verdict in judging),
        answer=_first(upheld, "answer"),
        reasoning=_first(upheld, "reasoning"),
        whole_session=leading.session is not None,
    )


def for_session(own: CurrentVerdict, on_session: Sequence[Verdict]) -> CurrentVerdict:
    """What a call tells of its session, given the verdicts on all of that which it keeps."""
    whole = current_verdict(on_session)
    if whole and whole.correct is not None and whole.source == own.source:
        return replace(whole, volunteered=own.volunteered)
    return own


def deciding(on_calls: Mapping[int, CurrentVerdict]) -> int:
    """The call whose verdict holds for its session. Each verdict must say right or wrong.

    The strongest source decides: by its last word on the session, or else by a call that is wrong.
    """

    def strength(key: int) -> tuple[int, bool, float]:
        verdict = on_calls[key]
        tie = verdict.time.timestamp() if verdict.whole_session else not verdict.correct
        return -SOURCES.index(verdict.source), verdict.whole_session, tie

    return max(on_calls, key=strength)


def _first(verdicts: Sequence[Verdict], name: str) -> Any:
    return next((value for v in verdicts if (value := getattr(v, name)) is not None), None)
