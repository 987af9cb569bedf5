"""Giving verdicts to the monitors, each source apart, since each chooses its calls differently."""

from collections.abc import Sequence

from sqlalchemy import Connection

from oodguard._review.store import queue, sessions
from oodguard._scoring.ratings import FEEDBACK, REVIEW, Rating, Series
from oodguard._scoring.store import ratings
from oodguard._trace.verdicts import Verdict


def rate(connection: Connection, app: str, key: int, history: Sequence[Verdict]) -> None:
    """`history` is the trace's, oldest first. That in its own row was added with its score."""
    for source in {each.source for each in history} & {FEEDBACK, REVIEW}:
        own = [
            v for v in history if v.source == source and not v.undone_at and v.correct is not None
        ]
        if not own:
            ratings.take_back(connection, key, Series("verdict", source))
            continue
        chance = _chance(connection, key, own[-1]) if source == REVIEW else 1.0
        ratings.add(
            connection, app, key, Rating("verdict", source, float(not own[-1].correct), chance)
        )


def _chance(connection: Connection, key: int, review: Verdict) -> float | None:
    """None unless it judges what the random sample drew: a lone call, or a whole session."""
    case = sessions.cases_of(connection, [key]).get(key, key) if review.session else key
    selection = queue.selection(connection, case)
    return selection.chance if selection and selection.sampled else None
