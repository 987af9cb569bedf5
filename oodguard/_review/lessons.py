"""The verdicts that risk is learned from, each with the calls that it speaks of."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from oodguard._review.estimates import MOST_ITEMS
from oodguard._review.risk_model.fitting import spread_over
from oodguard._review.risk_model.training import weigh_verdicts
from oodguard._review.rules.error_rates import Count
from oodguard._review.rules.precedence import SOURCES, deciding
from oodguard._review.store import current_verdicts, queue, sessions
from oodguard._trace.records import Period

# Bounds the time of a fit, and keeps a flood of feedback from crowding out the reviews.
_MOST_PER_SOURCE = 3_000


@dataclass(frozen=True, slots=True)
class Lesson:
    calls: Sequence[int]
    """One trace's key, or those of a session that was judged whole."""
    wrong: bool
    weight: float


def lessons_of(
    connection: Connection, app: str, counts: Sequence[Count]
) -> tuple[list[Lesson], tuple[str, ...]]:
    """With notes on what they leave out."""
    newest = {
        source: current_verdicts.newest_scored(connection, app, source, _MOST_PER_SOURCE)
        for source in SOURCES
    }
    keys = {key for own in newest.values() for key in own}
    whole, overruled = _judged_whole(connection, keys)
    newest = {source: [k for k in own if k not in overruled] for source, own in newest.items()}
    # An item is a session's lead, and its verdict may have been given on another call.
    judged = {case: key for key, case in sessions.cases_of(connection, keys - overruled).items()}
    items = queue.selected(connection, app, Period(), MOST_ITEMS)
    items = [replace(item, key=judged.get(item.key, item.key)) for item in items]
    training = weigh_verdicts(counts, items, newest)
    verdicts = current_verdicts.by_keys(connection, training.weights)
    lessons = [
        Lesson(
            spread_over(whole[key], len(whole)) if key in whole else [key],
            not verdicts[key].correct,
            training.weights[key],
        )
        for key in sorted(verdicts)
    ]
    return lessons, training.notes


def _judged_whole(
    connection: Connection, keys: Collection[int]
) -> tuple[dict[int, list[int]], set[int]]:
    """The calls of such sessions by the one that has the verdict, and their other judged calls."""
    found = sessions.of_calls(connection, keys)
    members = sessions.members(connection, found)
    whole, overruled = {}, set[int]()
    for session, own in sessions.judged_calls(connection, found).items():
        calls, key = [call.key for call in members[session]], deciding(own)
        # A row that holds a whole run states its outcome once, and its last call is given that.
        of_row = [*own] == calls[-1:] and own[key].source in ("correct", "expected")
        if own[key].whole_session or of_row:
            whole[key] = calls
            overruled |= own.keys() - {key}
    return whole, overruled
