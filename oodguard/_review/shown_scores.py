"""The scores of a trace as a reviewer reads them, and when the blind review hides them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from oodguard._ingest.store.traces import StoredTrace
from oodguard._review.store import judgements, scores
from oodguard._review.store.scores import StoredScore

# Were every pick to show its scores, an item without them would be known for one of the sample.
_PICKS_HIDDEN = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class ShownScore:
    name: str
    value: float | None
    """A judge's is 1 for yes and 0 for no. None where it gave neither."""
    source: Literal["trace", "feedback", "judge"]
    reason: str | None = None
    """As its source gave it, or else why there is no value."""
    whole_session: bool = False

    @property
    def said(self) -> str:
        if self.value is None:
            return "no score"
        answer = f"{'yes' if self.value else 'no'}, says the judge"
        said = answer if self.source == "judge" else f"{self.value:g}"
        return f"{said}, of the session" if self.whole_session else said


def shown_scores(
    connection: Connection, stored: StoredTrace, session: Sequence[int], waiting_as: int | None
) -> tuple[ShownScore, ...]:
    """Its own, and those of the whole session that has these calls.

    `waiting_as` is the item of the queue that still waits for a verdict on it, if one does.
    """
    if waiting_as and judgements.is_blind(connection, waiting_as, _PICKS_HIDDEN):
        return ()
    own = (ShownScore(name=n, value=x, source="trace") for n, x in stored.trace.scores.items())
    given = sorted(scores.on_traces(connection, session), key=lambda each: each.time)
    later = (_shown(each) for each in given if each.session or each.trace == stored.key)
    return tuple({each.name: each for each in (*own, *later)}.values())


def _shown(score: StoredScore) -> ShownScore:
    return ShownScore(
        name=score.name,
        value=score.value,
        source="judge" if score.judge else "feedback",
        reason=score.reason or score.problem,
        whole_session=bool(score.session),
    )
