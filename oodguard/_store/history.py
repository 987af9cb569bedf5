"""Stored traces with their place in the scored stream, which is how incidents mark them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from oodguard._records import Period, Trace
from oodguard._store import assessments, traces
from oodguard._store.many import pages
from oodguard._store.schema import within

_traces, _scored = traces.table.c, assessments.table.c


class Call(NamedTuple):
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
    for row in traces.in_time_order(connection, query.where(traces.HAS_TEXT)):
        yield traces.from_row(row).trace, row.position


def at_one_end(connection: sa.Connection, app: str, count: int, *, newest: bool) -> list[Trace]:
    """The app's oldest or newest traces, in order of time."""
    order = [each.desc() if newest else each for each in (_traces.time, _traces.key)]
    query = sa.select(*traces.COLUMNS).where(_traces.app == app, traces.HAS_TEXT)
    rows = connection.execute(query.order_by(*order).limit(count)).all()
    return [traces.from_row(row).trace for row in (rows[::-1] if newest else rows)]


def calls(connection: sa.Connection, app: str, last: int) -> Iterator[Call]:
    """The scored stream up to that position, in order of time, in flat memory."""
    columns = [_scored.position if name == "position" else _traces[name] for name in Call._fields]
    query = sa.select(*columns).join_from(traces.table, assessments.table)
    query = query.where(_traces.app == app, _scored.position <= last, traces.HAS_TEXT)
    return map(Call._make, traces.in_time_order(connection, query))


def traces_of(connection: sa.Connection, chosen: Sequence[Call]) -> list[Trace]:
    keys = [call.key for call in chosen]
    return [stored.trace for page in pages(keys) for stored in traces.by_keys(connection, page)]


def first_of_each_version(connection: sa.Connection, app: str) -> list[int]:
    """The positions at which the app's baselines began to score, rising."""
    query = sa.select(sa.func.min(_scored.position)).where(_scored.app == app)
    return sorted(connection.scalars(query.group_by(_scored.baseline)))
