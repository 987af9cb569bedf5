"""Stored traces with their place in the scored stream, which is how incidents mark them."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from oodguard._core.batches import scattered
from oodguard._core.scored import Scored, with_some_text
from oodguard._core.store.schema import within
from oodguard._ingest.store import traces
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import StoredScored
from oodguard._trace.records import Period, Trace

_traces, _scored = traces.table.c, assessments.table.c


class ScoredCall(NamedTuple):
    """A scored trace without its text."""

    key: int
    position: int
    id: str
    time: datetime
    session: str | None
    status: str


def stream(
    connection: sa.Connection, app: str, period: Period
) -> Iterator[tuple[Trace, int | None]]:
    """In order of time, in flat memory. A trace that is not scored has no position."""
    query = sa.select(*traces.COLUMNS, assessments.table.c.position)
    query = query.outerjoin_from(traces.table, assessments.table)
    query = query.where(traces.table.c.app == app, within(traces.table.c.time, period))
    rows = traces.in_time_order(connection, query.where(traces.HAS_TEXT))
    return ((stored.trace, row.position) for stored, row in traces.whole(connection, rows))


def at_one_end(connection: sa.Connection, app: str, count: int, *, newest: bool) -> list[int]:
    """The keys of the app's oldest or newest traces, in order of time."""
    order = [each.desc() if newest else each for each in (_traces.time, _traces.key)]
    query = sa.select(_traces.key).where(_traces.app == app, traces.HAS_TEXT)
    keys = [*connection.scalars(query.order_by(*order).limit(count))]
    return keys[::-1] if newest else keys


def calls(connection: sa.Connection, app: str, last: int) -> Iterator[ScoredCall]:
    """The scored stream up to that position, in order of time, in flat memory."""
    columns = [
        _scored.position if name == "position" else _traces[name] for name in ScoredCall._fields
    ]
    query = sa.select(*columns).join_from(traces.table, assessments.table)
    query = query.where(_traces.app == app, _scored.position <= last, traces.HAS_TEXT)
    return map(ScoredCall._make, traces.in_time_order(connection, query))


def first_of_each_version(connection: sa.Connection, app: str) -> list[int]:
    """The positions at which the app's baselines began to score, rising."""
    query = sa.select(sa.func.min(_scored.position)).where(_scored.app == app)
    return sorted(connection.scalars(query.group_by(_scored.baseline)))


def newest(
    connection: sa.Connection, app: str, until: datetime, last_position: int | None, limit: int
) -> list[StoredScored]:
    """The last traces by their own time, oldest first. `last_position` cuts a tie at `until`."""
    within = _scored.time <= until
    if last_position is not None:
        within &= (_scored.time < until) | (_scored.position <= last_position)
    query = sa.select(_scored.trace).where(_scored.app == app, within)
    query = query.order_by(_scored.time.desc(), _scored.position.desc()).limit(limit)
    return assessments.sample(connection, connection.scalars(query).all())[::-1]


def rows_at(connection: sa.Connection, app: str, positions: Collection[int]) -> list[StoredScored]:
    query = assessments.select_scored().where(_scored.app == app, _scored.position.in_(positions))
    return assessments.fetch(connection, query.order_by(_scored.position))


def to_describe(
    connection: sa.Connection, app: str, positions: Collection[int]
) -> dict[int, Scored]:
    """By position. If their text is too much to hold, only some from all over have theirs."""
    query = sa.select(_scored.trace).where(_scored.app == app, _scored.position.in_(positions))
    found = assessments.each(connection, sorted(connection.scalars(query), key=scattered))
    return dict(sorted(with_some_text((row.position, row.scored) for row in found).items()))
