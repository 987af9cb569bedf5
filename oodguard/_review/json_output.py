"""The JSON of the review commands and routes. Every name here is public, and is kept for good."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Self

from oodguard._review.estimates import QueueState
from oodguard._review.reviewing import JudgedTrace, ReviewCase
from oodguard._review.rules.error_rates import Estimates
from oodguard._review.shown_scores import ShownScore
from oodguard._review.store.queue import Item, Selection
from oodguard._scoring.opinion import SecondOpinion
from oodguard._trace.records import Neighbor, Reason, Shift
from oodguard._trace.verdicts import Source


@dataclass(frozen=True, kw_only=True)
class QueueItem:
    """An item of the queue. Nothing here tells how it was selected."""

    item: int
    app: str
    trace_id: str
    """Of a session's most suspect call."""
    session: str | None
    time: datetime
    prompt: str
    tags: Mapping[str, str]
    topic: int
    keywords: Sequence[str]
    added_at: datetime
    assignee: str | None
    reviewed_at: datetime | None

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls(**_shared(QueueItem, item, item=item.key))


@dataclass(frozen=True, kw_only=True)
class ItemToReview(QueueItem):
    """An item, with all that a reviewer needs to judge it."""

    trace: Mapping[str, Any]
    """As `export` prints it, but for its scores."""
    before: Sequence[Mapping[str, Any]]
    after: Sequence[Mapping[str, Any]]
    """With `before`, the other turns of its session, spelt as a `history` is."""
    reasons: Sequence[Reason]
    shift: Shift | None
    neighbors: Sequence[Neighbor]
    scores: Sequence[ShownScore]
    """Empty on an item of the blind sample, and on half of the others."""
    second_opinion: SecondOpinion | None
    """Another model's answer to the same request."""

    @classmethod
    def of_case(cls, case: ReviewCase) -> Self:
        listed = vars(QueueItem.of(case.item))
        return cls(**_shared(cls, case, trace=case.trace.to_dict(), **listed))


@dataclass(frozen=True, kw_only=True)
class ItemVerdict:
    correct: bool | None
    in_scope: bool | None
    answer: str | None
    reasoning: str | None
    source: Source
    author: str
    time: datetime


@dataclass(frozen=True, kw_only=True)
class PastVerdict(ItemVerdict):
    note: str | None
    session: str | None
    """Set where it was given on the whole session."""
    undone_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class ItemHistory:
    """The verdicts on an item. `assessment` and `selection` are null while it waits for review."""

    item: int
    app: str
    trace_id: str
    verdict: ItemVerdict | None
    history: Sequence[PastVerdict]
    assessment: Mapping[str, Any] | None
    """As `score` prints it."""
    selection: Selection | None
    scores: Sequence[ShownScore]
    second_opinion: SecondOpinion | None

    @classmethod
    def of(cls, outcome: JudgedTrace) -> Self:
        verdict = ItemVerdict(**_shared(ItemVerdict, outcome.verdict)) if outcome.verdict else None
        history = [PastVerdict(**_shared(PastVerdict, each)) for each in outcome.history]
        assessment = outcome.assessment.to_dict() if outcome.assessment else None
        given = {"verdict": verdict, "history": history, "assessment": assessment}
        return cls(**_shared(cls, outcome, item=outcome.key, **given))


@dataclass(frozen=True, kw_only=True)
class ErrorRates(Estimates):
    """The error rates, and the state of the queue that they rest on."""

    queue: QueueState

    @classmethod
    def of(cls, rates: Estimates, queue: QueueState) -> Self:
        return cls(**_shared(cls, rates, queue=queue))


def _shared(document: Any, source: object, /, **given: Any) -> dict[str, Any]:
    """A value for each field of `document`: the one given, or else the source's of that name."""
    names = [each.name for each in fields(document) if each.name not in given]
    return {name: getattr(source, name) for name in names} | given
