"""What the review queue selects from, and how far each day's selection has got."""

from dataclasses import asdict, dataclass
from datetime import date, datetime

import numpy as np
import sqlalchemy as sa

from oodguard._core.store.schema import metadata, upsert
from oodguard._review.rules.selection import Keys
from oodguard._review.store import queue, sessions
from oodguard._scoring.store import assessments

days = sa.Table(
    "review_days",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("start", sa.BigInteger, nullable=False),
    sa.Column("sampled_to", sa.BigInteger, nullable=False),
    sa.Column("picked_to", sa.BigInteger, nullable=False),
    sa.Column("sampled", sa.Integer, nullable=False),
    sa.Column("picked", sa.Integer, nullable=False),
)

_scored = assessments.table
_lead = assessments.table.alias("lead_call")
# Rows of a few numbers each, so a page is small in memory and the round trips are few.
_PAGE = 10_000


@dataclass(frozen=True, slots=True)
class Day:
    """Positions in an app's scored stream, and the items added so far."""

    app: str
    day: date
    start: int = 0
    """The position at which the day began."""
    sampled_to: int = 0
    """The sample has been drawn from all traces up to this position."""
    picked_to: int = 0
    """No suspect up to this position is left to pick."""
    sampled: int = 0
    picked: int = 0


def last_day(connection: sa.Connection, app: str, until: date = date.max) -> Day | None:
    query = days.select().where(days.c.app == app, days.c.day <= until)
    row = connection.execute(query.order_by(days.c.day.desc()).limit(1)).first()
    return Day(*row) if row else None


def save_day(connection: sa.Connection, day: Day) -> None:
    insert = upsert(connection, days).values(asdict(day))
    connection.execute(
        insert.on_conflict_do_update(index_elements=days.primary_key, set_=asdict(day))
    )


def unjudged(connection: sa.Connection, app: str, after: int, until: int) -> tuple[Keys, Keys]:
    """The suspect and the quiet cases that began between two positions, and may join the sample.

    A session thus has one chance, however long it is or becomes.
    """
    query = sa.select(_lead.c.trace, _lead.c.priority.is_not(None))
    query = query.select_from(sessions.with_cases().join(_lead, _lead.c.trace == sessions.CASE))
    query = query.where(
        _scored.c.app == app,
        _scored.c.position.between(after + 1, until),
        sessions.IS_FIRST,
        sessions.CORRECT.is_(None),
    )
    rows = connection.execute(query.order_by(_scored.c.position).execution_options(yield_per=_PAGE))
    pairs = np.fromiter(map(tuple, rows), np.dtype((np.int64, 2)))
    return pairs[pairs[:, 1] == 1, 0], pairs[pairs[:, 1] == 0, 0]


def newest_after(
    connection: sa.Connection, app: str, position: int, limit: int
) -> list[tuple[datetime, bool]]:
    """The time of each of the newest traces after a position, and whether it began a case."""
    query = sa.select(_scored.c.time, sessions.IS_FIRST).select_from(sessions.with_cases())
    query = query.where(_scored.c.app == app, _scored.c.position > position)
    rows = connection.execute(query.order_by(_scored.c.position.desc()).limit(limit))
    return [(time, bool(first)) for time, first in rows]


def suspects(connection: sa.Connection, app: str, after: int, until: int, limit: int) -> list[int]:
    """The suspects that are neither picked nor a near-duplicate of a pick, riskiest first.

    Where there are too many, a part is taken at random, so that a flood of one prompt cannot
    hide all the others.
    """
    item = queue.table.c.trace == _scored.c.trace
    query = sa.select(_scored.c.priority, _scored.c.trace).select_from(sessions.with_cases())
    query = query.where(
        _scored.c.app == app,
        _scored.c.position.between(after + 1, until),
        _scored.c.priority.is_not(None),
        _scored.c.trace == sessions.CASE,
        # A sampled item stays a candidate whatever became of it, as the estimates require.
        sessions.CORRECT.is_(None) | sa.exists().where(item),
        ~sa.exists().where(item, queue.table.c.picked_at.is_not(None)),
        ~sa.exists().where(queue.duplicates.c.trace == _scored.c.trace),
    )
    riskiest = query.order_by(_scored.c.priority.desc(), _scored.c.trace).limit(limit)
    found = set(connection.execute(riskiest))
    if len(found) == limit:
        found.update(connection.execute(query.order_by(sa.func.random()).limit(limit // 2)))
    return [row.trace for row in sorted(found, key=lambda row: (-row.priority, row.trace))]
