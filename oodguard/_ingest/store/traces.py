"""Stored traces."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert, within
from oodguard._trace.declaration import TraceField
from oodguard._trace.records import FIELDS, LIST_FIELDS, TRACE_FIELDS, Period, Trace, present_fields
from oodguard._trace.textless import NOT_KEPT

_TYPES: dict[object, Any] = {
    int: sa.BigInteger,
    float: sa.Double,
    bool: sa.Boolean,
    datetime: UtcTime,
}


def _column(field: TraceField) -> sa.Column[Any]:
    if field.container:
        return sa.Column(field.name, sa.JSON(none_as_null=True))
    # A trace may come without an id or a time, but is given both before it is stored.
    optional = field.absent is None and field.name not in ("id", "time")
    return sa.Column(field.name, _TYPES.get(field.type, sa.Text), nullable=optional)


table = sa.Table(
    "traces",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), nullable=False),
    # What makes a repeat. The id alone cannot: many logs number their rows from 1 each day.
    sa.Column("identity", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("received_at", UtcTime, nullable=False),
    *map(_column, FIELDS.values()),
    sa.Index(None, "id"),
    sa.Index(None, "app", "time", "key"),
    sa.Index(None, "app", "received_at"),
    sqlite_autoincrement=True,  # A link to a deleted trace must never open another.
)

COLUMNS = (table.c.key, table.c.app, *(table.c[name] for name in TRACE_FIELDS))
HAS_TEXT = table.c.prompt != NOT_KEPT
STATED_TIME_TAG = "oodguard.stated_time"
"""Holds the time in the future that a trace stated, if it is stored under another."""
# Rows held at once while streaming.
_PAGE = 1_000


@dataclass(frozen=True, slots=True)
class StoredTrace:
    key: int
    app: str
    trace: Trace


def from_row(row: sa.Row[Any]) -> StoredTrace:
    """Reads a row that starts with `COLUMNS`."""
    values: Sequence[Any] = row
    given = {name: x for name, x in zip(TRACE_FIELDS, values[2:], strict=False) if x is not None}
    for name in LIST_FIELDS:
        given[name] = tuple(given.get(name, ()))
    return StoredTrace(values[0], values[1], Trace(**given))


def add(
    connection: sa.Connection, app: str, by_identity: Mapping[bytes, Trace], now: datetime
) -> dict[bytes, int]:
    """Stores the traces that are not there yet, and returns their keys."""
    if not by_identity:
        return {}
    given = [present_fields(trace) | {"time": trace.time} for trace in by_identity.values()]
    # Each parameter takes time, and most logs fill few of the columns.
    shared = dict.fromkeys(chain(*given)) | {"app": app, "received_at": now}
    rows = [
        shared | fields | {"identity": identity}
        for identity, fields in zip(by_identity, given, strict=True)
    ]
    insert = upsert(connection, table).on_conflict_do_nothing()
    added = connection.execute(insert.returning(table.c.identity, table.c.key), rows)
    return dict(added.all())


def by_identity(connection: sa.Connection, identities: Collection[bytes]) -> dict[bytes, Trace]:
    found = {}
    for page in pages(identities):
        query = sa.select(*COLUMNS, table.c.identity).where(table.c.identity.in_(page))
        rows: Iterable[sa.Row[Any]] = connection.execute(query)
        found.update({row.identity: from_row(row).trace for row in rows})
    return found


def has_identity_below(connection: sa.Connection, bound: bytes) -> bool:
    # In order, or PostgreSQL may read the whole table in the hope of an early match.
    least = connection.scalar(sa.select(table.c.identity).order_by(table.c.identity).limit(1))
    return least is not None and least < bound


def namesakes(connection: sa.Connection, app: str, trace: Trace) -> list[Trace]:
    """The stored traces with its id, time and prompt."""
    same = (table.c[name] == getattr(trace, name) for name in ("id", "time", "prompt"))
    found = map(from_row, connection.execute(sa.select(*COLUMNS).where(*same)))
    return [stored.trace for stored in found if stored.app == app]


def by_keys(connection: sa.Connection, keys: Collection[int]) -> list[StoredTrace]:
    query = sa.select(*COLUMNS).where(table.c.key.in_(keys)).order_by(table.c.key)
    return [from_row(row) for row in connection.execute(query)]


def by_id(connection: sa.Connection, trace_id: str, app: str | None = None) -> StoredTrace | None:
    """The newest trace with that id."""
    query = sa.select(*COLUMNS).where(table.c.id == trace_id).order_by(table.c.key.desc())
    # The app is checked here: in the query, SQLite may prefer its index to the id's.
    matches = map(from_row, connection.execute(query).all())
    return next((match for match in matches if app in (None, match.app)), None)


def stream(connection: sa.Connection, app: str, period: Period) -> Iterator[StoredTrace]:
    """Those that have their text, in order of time, in flat memory."""
    query = sa.select(*COLUMNS).where(table.c.app == app, within(table.c.time, period), HAS_TEXT)
    return map(from_row, in_time_order(connection, query))


def in_time_order(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[sa.Row[Any]]:
    ordered = query.order_by(table.c.time, table.c.key).execution_options(yield_per=_PAGE)
    with connection.execute(ordered) as rows:
        yield from rows


def last_received(connection: sa.Connection, app: str) -> datetime | None:
    query = sa.select(sa.func.max(table.c.received_at)).where(table.c.app == app)
    last: datetime | None = connection.scalar(query)
    return last


def with_a_start(connection: sa.Connection, app: str, period: Period) -> Period:
    """Without one, the week up to its newest trace, which has every rhythm of the traffic."""
    if not period.since and (newest := newest_time(connection, app, period)):
        return Period(newest - timedelta(days=7), period.until)
    return period


def newest_time(connection: sa.Connection, app: str, period: Period) -> datetime | None:
    """Redated traces do not count, or one stray row would draw a period away from an old log."""
    is_dated = table.c.tags[STATED_TIME_TAG].as_string().is_(None)
    query = sa.select(table.c.time).where(
        table.c.app == app, within(table.c.time, period), is_dated
    )
    newest: datetime | None = connection.scalar(query.order_by(table.c.time.desc()).limit(1))
    return newest
