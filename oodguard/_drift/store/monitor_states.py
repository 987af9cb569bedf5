"""What each app's monitors remember, and how far they have read its scored stream."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.schema import metadata, upsert
from oodguard._ingest.store import deferred, traces
from oodguard._scoring.store import assessments

table = sa.Table(
    "monitor_states",
    metadata,
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("baseline", sa.Integer),
    sa.Column("arrivals", sa.JSON, nullable=False),
    sa.Column("engine", sa.JSON(none_as_null=True)),
    # Of the monitors of ratings, which outlive any one baseline.
    sa.Column("levels", sa.JSON(none_as_null=True)),
)

_stream = assessments.table.c


@dataclass(frozen=True, slots=True)
class Progress:
    """The small part of the state, which is read at every poll."""

    revision: int
    """Counts the commits. 0 for an app that has never been monitored."""
    position: int
    baseline: int | None
    arrivals: dict[str, Any]


class Arrival(NamedTuple):
    position: int
    time: datetime
    received: datetime
    key: int
    deferred: bool
    """Whether the sample of a time of overload left it out."""
    size: int
    """Of its texts, in bytes."""


# Every batch asks these, and to build a statement takes longer than to run it.
_APP = sa.bindparam("app", type_=sa.Text)
_PROGRESS = sa.select(table.c.revision, table.c.position, table.c.baseline, table.c.arrivals).where(
    table.c.app == _APP
)
_ARRIVALS = (
    sa.select(_stream.position, _stream.time, traces.table.c.received_at)
    .add_columns(_stream.trace, deferred.has(_stream.trace), traces.SIZE)
    .join_from(assessments.table, traces.table)
)
_NEXT = (
    _ARRIVALS.where(_stream.app == _APP, _stream.position > sa.bindparam("after"))
    .order_by(_stream.position)
    .limit(sa.bindparam("limit"))
)


def progress(connection: sa.Connection, app: str) -> Progress:
    row = connection.execute(_PROGRESS, {"app": app}).first()
    return Progress(*row) if row else Progress(0, 0, None, {})


def engine_state(connection: sa.Connection, app: str) -> dict[str, Any] | None:
    query = sa.select(table.c.engine).where(table.c.app == app)
    state: dict[str, Any] | None = connection.scalar(query)
    return state


def expiries(connection: sa.Connection, app: str) -> dict[str, Any]:
    """That part of the engine's state, without the rest."""
    return connection.scalar(sa.select(table.c.engine["expiries"]).where(table.c.app == app)) or {}


def levels_state(connection: sa.Connection, app: str) -> dict[str, Any]:
    return connection.scalar(sa.select(table.c.levels).where(table.c.app == app)) or {}


def claim(connection: sa.Connection, app: str, revision: int) -> bool:
    """Takes the next revision. False if another worker has committed since this one was read."""
    connection.execute(
        upsert(connection, table).on_conflict_do_nothing(),
        {"app": app, "revision": 0, "position": 0, "arrivals": {}},
    )
    update = table.update().where(table.c.app == app, table.c.revision == revision)
    return connection.execute(update.values(revision=revision + 1)).rowcount == 1


def save(connection: sa.Connection, app: str, **columns: Any) -> None:
    """Only after `claim`, in the same transaction."""
    connection.execute(table.update().where(table.c.app == app).values(columns))


def received(connection: sa.Connection, app: str, first: int, last: int) -> dict[int, datetime]:
    """When the traces at those positions reached oodguard."""
    query = _arrivals(app).where(_stream.position.between(first, last))
    return {row.position: row.received_at for row in connection.execute(query)}


def arrivals(connection: sa.Connection, app: str, after: int, limit: int) -> list[Arrival]:
    """The next part of the stream."""
    rows = connection.execute(_NEXT, {"app": app, "after": after, "limit": limit})
    return [*map(Arrival._make, rows)]


def arrivals_by_time(
    connection: sa.Connection,
    app: str,
    positions: range,
    after: tuple[datetime, int] | None,
    limit: int,
) -> list[Arrival]:
    """Those at the positions, in order of time and then position, from after such a pair."""
    query = _arrivals(app).where(_stream.position.between(positions.start, positions.stop - 1))
    if after:
        time, position = after
        query = query.where(
            _stream.time >= time, (_stream.time > time) | (_stream.position > position)
        )
    query = query.order_by(_stream.time, _stream.position).limit(limit)
    return [Arrival._make(row) for row in connection.execute(query)]


def _arrivals(app: str) -> sa.Select[Any]:
    return _ARRIVALS.where(_stream.app == app)
