"""Stored traces with their place in the scored stream, which is how incidents mark them."""

from collections.abc import Iterator

import sqlalchemy as sa

from oodguard._records import Period, Trace
from oodguard._store import assessments, traces
from oodguard._store.schema import within


def stream(
    connection: sa.Connection, app: str, period: Period
) -> Iterator[tuple[Trace, int | None]]:
    """In order of time, in flat memory. A trace that is not scored has no position."""
    query = sa.select(*traces.COLUMNS, assessments.table.c.position)
    query = query.outerjoin_from(traces.table, assessments.table)
    query = query.where(traces.table.c.app == app, within(traces.table.c.time, period))
    for row in traces.in_time_order(connection, query.where(traces.HAS_TEXT)):
        yield traces.from_row(row).trace, row.position
