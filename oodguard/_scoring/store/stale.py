"""Scored traces whose assessment is from another baseline than a given one."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import within
from oodguard._ingest.store import traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import StoredScored
from oodguard._trace.records import Period

_scored = assessments.table.c


def count(connection: sa.Connection, app: str, version: int, period: Period) -> int:
    return connection.scalar(_select(app, version, period, sa.func.count())) or 0


def after(
    connection: sa.Connection, app: str, version: int, period: Period, position: int, limit: int
) -> tuple[list[StoredTrace], int]:
    """The next of them in the scored stream, and the position of the last."""
    query = _select(app, version, period, *traces.COLUMNS, _scored.position)
    query = query.where(_scored.position > position).order_by(_scored.position).limit(limit)
    rows = traces.first_batch(connection, query)
    found = [stored for stored, _ in traces.whole(connection, rows)]
    return found, rows[-1].position if rows else position


def lock(
    connection: sa.Connection, version: int | None, keys: Collection[int]
) -> list[StoredScored]:
    """Those that are stale still: scored by another `version`, or without one, by any."""
    query = sa.select(_scored.trace).join_from(assessments.table, traces.table)
    query = query.where(_scored.trace.in_(keys), _scored.baseline != version, traces.HAS_TEXT)
    locked = connection.scalars(query.order_by(_scored.trace).with_for_update(of=assessments.table))
    return assessments.by_keys(connection, locked.all())


def _select(app: str, version: int, period: Period, *columns: Any) -> sa.Select[Any]:
    query = sa.select(*columns).select_from(assessments.table.join(traces.table))
    query = query.where(_scored.app == app, within(_scored.time, period))
    return query.where(_scored.baseline != version, traces.HAS_TEXT)
