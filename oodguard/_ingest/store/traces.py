"""Stored traces."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from operator import attrgetter, itemgetter
from sys import maxsize
from typing import Any

import sqlalchemy as sa

from oodguard._core.batches import batches, size_of
from oodguard._core.parts import Part, children, split
from oodguard._core.store import apps
from oodguard._core.store.packed import PackedJson
from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert, within
from oodguard._ingest.store import parts, texts
from oodguard._trace.declaration import TraceField
from oodguard._trace.records import (
    FIELDS,
    LIST_FIELDS,
    SHARED_FIELDS,
    TEXT_FIELDS,
    TRACE_FIELDS,
    Period,
    Trace,
    present_fields,
)
from oodguard._trace.textless import NOT_KEPT

_TYPES: dict[object, Any] = {
    int: sa.BigInteger,
    float: sa.Double,
    bool: sa.Boolean,
    datetime: UtcTime,
}


def _column(field: TraceField) -> sa.Column[Any]:
    if field.name in SHARED_FIELDS:
        return sa.Column(field.name, sa.LargeBinary)  # The root of its `parts`.
    if field.container:
        return sa.Column(field.name, sa.JSON(none_as_null=True))
    # A trace may come without an id or a time, but is given both before it is stored.
    optional = field.absent is None and field.name not in ("id", "time")
    return sa.Column(field.name, _TYPES.get(field.type, sa.Text), nullable=optional)


def _index_where(condition: str, name: str) -> sa.Index:
    where = sa.text(condition)
    return sa.Index(f"ix_traces_{name}", name, "key", sqlite_where=where, postgresql_where=where)


# PostgreSQL cannot index a long value, and a session's name is kept as it came.
_LONGEST_INDEXED = 500
_INDEXED_SESSION = f"length(session) <= {_LONGEST_INDEXED}"

table = sa.Table(
    "traces",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), nullable=False),
    # What makes a repeat. The id alone cannot: many logs number their rows from 1 each day.
    sa.Column("identity", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("received_at", UtcTime, nullable=False),
    *map(_column, FIELDS.values()),
    # Digests of how its conversation stood after it, and before it while that call is not found.
    sa.Column("ending", sa.BigInteger),
    sa.Column("ending_context", sa.LargeBinary),
    sa.Column("follows", sa.BigInteger),
    sa.Column("follows_context", sa.LargeBinary),
    # Its `size_of`. Null in a row of 0.1.0, whose texts are all in their own columns.
    sa.Column("size", sa.BigInteger),
    sa.Column("shares", sa.LargeBinary),
    sa.Column("texts", PackedJson),
    *(
        _index_where(f"{name} IS NOT NULL", name)
        for name in ("ending", "follows", "response_id", "previous_response_id")
    ),
    _index_where(_INDEXED_SESSION, "session"),
    sa.Index(None, "id"),
    sa.Index(None, "app", "time", "key"),
    sa.Index(None, "app", "received_at"),
    sqlite_autoincrement=True,  # A link to a deleted trace must never open another.
)

_TEXT_COLUMNS = (*TEXT_FIELDS, "size", "shares", "texts")
_UNPACKED = (table.c[name] for name in TEXT_FIELDS if name not in SHARED_FIELDS)
_LENGTHS = (sa.func.coalesce(sa.func.length(sa.cast(each, sa.Text)), 0) for each in _UNPACKED)
SIZE = sa.func.coalesce(table.c.size, sum(_LENGTHS)).label("trace_size")
"""About the bytes that its texts take in memory, if it shares none of them."""
PACKED = (table.c.texts, table.c.shares)
COLUMNS = (table.c.key, table.c.app, *(table.c[name] for name in TRACE_FIELDS), *PACKED, SIZE)
ROOTS = [table.c[name] for name in SHARED_FIELDS]
_HELD = [*ROOTS, table.c.shares]
HAS_TEXT = table.c.prompt != NOT_KEPT
STATED_TIME_TAG = "oodguard.stated_time"
"""Holds the time in the future that a trace stated, if it is stored under another."""
# Rows worked on at once while streaming, and rows fetched at once, whatever their size.
_PAGE, FETCHED = 1_000, 100
_KEYS_AT_ONCE = 500
_roots_in = itemgetter(*(2 + TRACE_FIELDS.index(name) for name in SHARED_FIELDS))
_packed_in = attrgetter("texts", "shares")
# Every batch asks these, and to build a statement takes longer than to run it.
_BY_IDENTITY: sa.Select[Any] = sa.select(*COLUMNS, table.c.identity).where(
    table.c.identity.in_(sa.bindparam("these", expanding=True))
)
# In order, or PostgreSQL may read the whole table in the hope of an early match.
_LEAST_IDENTITY = sa.select(table.c.identity).order_by(table.c.identity).limit(1)


@dataclass(frozen=True, slots=True)
class StoredTrace:
    key: int
    app: str
    trace: Trace


def in_session(app: str, session: str) -> sa.ColumnElement[bool]:
    """Spelt so that the sessions' index is used, which SQLite might pass over for the app's."""
    indexed = [sa.text(_INDEXED_SESSION)] if len(session) <= _LONGEST_INDEXED else []
    return sa.and_(table.c.session == session, table.c.app + "" == app, *indexed)


def of_a_session(
    app: str | sa.ColumnElement[str], session: sa.ColumnElement[str]
) -> sa.Select[Any]:
    """The keys of its traces, in order. A name that is too long to be indexed has none."""
    # A range, since for an equality PostgreSQL may walk the primary key.
    named = table.c.session.between(session, session), sa.text(_INDEXED_SESSION)
    query = sa.select(table.c.key).where(*named, table.c.app + "" == app)
    return query.order_by(table.c.session, table.c.key)


def from_row(row: sa.Row[Any], **elsewhere: Any) -> StoredTrace:
    """Reads a row that starts with `COLUMNS`, given the fields that are not in their own."""
    values: Sequence[Any] = row
    given = {name: x for name, x in zip(TRACE_FIELDS, values[2:], strict=False) if x is not None}
    for name in LIST_FIELDS:
        if name in given:
            given[name] = () if name in SHARED_FIELDS else tuple(given[name])
    return StoredTrace(values[0], values[1], Trace(**given | elsewhere))


def whole(
    connection: sa.Connection, rows: Iterable[sa.Row[Any]], *, lists: bool = True
) -> Iterator[tuple[StoredTrace, sa.Row[Any]]]:
    """Each row that starts with `COLUMNS`, after its trace.

    Unless `lists`, that is without its history, tools and passages.
    """
    for page in batches(rows, _PAGE, attrgetter(SIZE.name)):
        roots = [*map(_roots_in, page)]
        joined = parts.lists(connection, filter(None, chain(*roots))) if lists else {}
        unpacked = texts.unpack(connection, [*map(_packed_in, page)])
        for row, its, fields in zip(page, roots, unpacked, strict=True):
            pairs = zip(SHARED_FIELDS, its, strict=True) if joined else ()
            fields.update({name: joined[root].items for name, root in pairs if root})
            yield from_row(row, **fields), row


def fetch(
    connection: sa.Connection, query: sa.Select[Any], *, lists: bool = True
) -> list[StoredTrace]:
    """From a query that starts with `COLUMNS`."""
    return [stored for stored, _ in whole(connection, connection.execute(query).all(), lists=lists)]


def with_text(
    connection: sa.Connection, query: sa.Select[Any], name: str
) -> Iterator[tuple[sa.Row[Any], str]]:
    """Each row of a query that reads this table, with one of its trace's texts."""
    query = query.add_columns(table.c[name].label("own_text"), *PACKED)
    with connection.execute(query) as result:
        for page in result.partitions(FETCHED):
            unpacked = texts.unpack(connection, [*map(_packed_in, page)], [name])
            for row, fields in zip(page, unpacked, strict=True):
                yield row, fields.get(name, row.own_text or "")


def sizes(connection: sa.Connection, keys: Collection[int]) -> dict[int, int]:
    """The `SIZE` of each that is stored."""
    query = sa.select(table.c.key, SIZE)
    found = (connection.execute(query.where(table.c.key.in_(page))) for page in pages(keys))
    return {key: size for rows in found for key, size in rows}


def pages_by_size(connection: sa.Connection, keys: Iterable[int]) -> Iterator[list[int]]:
    """Those that are stored, in the order given, and a batch's worth of text at a time."""
    for page in batches(keys, _KEYS_AT_ONCE, lambda _: 0):
        known = sizes(connection, page)
        yield from batches(filter(known.__contains__, page), len(page), known.__getitem__)


def first_batch(connection: sa.Connection, query: sa.Select[Any]) -> list[sa.Row[Any]]:
    """The first rows of a query that has `COLUMNS` and a limit, up to a batch's worth of text."""
    with connection.execute(query.execution_options(yield_per=FETCHED)) as rows:
        return next(batches(rows, maxsize, attrgetter(SIZE.name)), [])


def add(
    connection: sa.Connection,
    app: str,
    by_identity: Mapping[bytes, Trace],
    now: datetime,
    links: Mapping[bytes, Mapping[str, Any]] | None = None,
) -> dict[bytes, int]:
    """Stores the traces that are not there yet, and returns their keys."""
    if not by_identity:
        return {}
    fields, found = _as_rows(connection, app, by_identity.values())
    given = dict(zip(by_identity, fields, strict=True))
    for identity, columns in (links or {}).items():
        given[identity] |= columns
    # Each parameter takes time, and most logs fill few of the columns.
    shared = dict.fromkeys(chain(*fields)) | {"app": app, "received_at": now}
    rows = [shared | row | {"identity": identity} for identity, row in given.items()]
    insert = upsert(connection, table).on_conflict_do_nothing()
    returning = insert.returning(table.c.identity, table.c.key)
    added: dict[bytes, int] = dict(connection.execute(returning, rows).all())
    if found:
        parts.add(connection, app, _roots(_held(given[identity]) for identity in added), found)
    return added


def rewrite(connection: sa.Connection, app: str, changes: Mapping[int, dict[str, Any]]) -> None:
    """Sets the same fields of each, and packs its texts anew. The caller holds `parts.lock`."""
    query = sa.select(*COLUMNS).order_by(table.c.key)
    for keys in pages_by_size(connection, sorted(changes)):
        found_rows = connection.execute(query.where(table.c.key.in_(keys))).all()
        old = {each.key: each.trace for each, _ in whole(connection, found_rows)}
        new = [Trace.from_dict(present_fields(trace) | changes[key]) for key, trace in old.items()]
        fields, found = _as_rows(connection, app, new)
        rows = [
            changes[key] | {name: row.get(name) for name in _TEXT_COLUMNS} | {"row": key}
            for key, row in zip(old, fields, strict=True)
        ]
        if rows:
            connection.execute(table.update().where(table.c.key == sa.bindparam("row")), rows)
        parts.add(connection, app, _roots(map(_held, rows)), found)
        parts.release(connection, _roots((*_roots_in(row), row.shares) for row in found_rows))


def delete(connection: sa.Connection, keys: Collection[int]) -> int:
    """With what they alone held, and says how many. The caller holds `parts.lock`."""
    gone = connection.execute(table.delete().where(table.c.key.in_(keys)).returning(*_HELD)).all()
    parts.release(connection, _roots(gone))
    return len(gone)


def _as_rows(
    connection: sa.Connection, app: str, given: Iterable[Trace]
) -> tuple[list[dict[str, Any]], dict[bytes, Part]]:
    """Their columns that are not null, and the parts to which those refer."""
    rows: list[dict[str, Any]] = [
        present_fields(x) | {"time": x.time, "size": size_of(x)} for x in given
    ]
    found: dict[bytes, Part] = {}
    lists = [(row, name) for name in SHARED_FIELDS for row in rows if name in row]
    key = parts.app_key(connection, app) if lists else b""
    for row, name in lists:
        row[name] = split(row[name], found, key)
    texts.pack(connection, app, rows, found)
    return rows, found


def _held(row: Mapping[str, Any]) -> list[bytes | None]:
    return [row.get(column.name) for column in _HELD]


def _roots(rows: Iterable[Iterable[bytes | None]]) -> list[bytes]:
    """From the columns that are `_HELD`."""
    return children(b"".join(filter(None, chain.from_iterable(rows))))


def every_root(connection: sa.Connection) -> Iterator[list[bytes]]:
    """Those of all traces, a page at a time."""
    query = sa.select(*_HELD).where(sa.or_(*(column.is_not(None) for column in _HELD)))
    with connection.execute(query.execution_options(yield_per=_PAGE)) as result:
        yield from map(_roots, result.partitions())


def incomplete_among_newest(connection: sa.Connection, count: int) -> int:
    """How many of the newest traces lack a part of what they share."""
    query = sa.select(*_HELD).order_by(table.c.key.desc()).limit(count)
    rows = connection.execute(query).all()
    lists = parts.lists(connection, _roots(rows))
    return sum(not all(lists[root].whole for root in _roots([row])) for row in rows)


def by_identity(connection: sa.Connection, identities: Collection[bytes]) -> dict[bytes, Trace]:
    """Without their history, tools and passages."""
    found = (connection.execute(_BY_IDENTITY, {"these": page}) for page in pages(identities))
    read = whole(connection, [row for rows in found for row in rows], lists=False)
    return {row.identity: stored.trace for stored, row in read}


def has_identity_below(connection: sa.Connection, bound: bytes) -> bool:
    least = connection.scalar(_LEAST_IDENTITY)
    return least is not None and least < bound


def namesakes(connection: sa.Connection, app: str, given: Sequence[Trace]) -> Iterator[Trace]:
    """The stored traces that have the id and time of one of these."""
    wanted = {(app, trace.id, trace.time) for trace in given}
    for page in pages(wanted):
        _, ids, times = zip(*page, strict=True)
        # The app is checked here: in the query, SQLite may prefer its index to the id's.
        same = table.c.id.in_(ids) & table.c.time.between(min(times), max(times))
        rows = connection.execute(sa.select(*COLUMNS).where(same).order_by(table.c.key))
        matches = [row for row in rows if (row.app, row.id, row.time) in wanted]
        yield from (stored.trace for stored, _ in whole(connection, matches))


def by_keys(
    connection: sa.Connection, keys: Collection[int], *, whole: bool = True
) -> list[StoredTrace]:
    """Unless `whole`, without their history, tools and passages."""
    query = sa.select(*COLUMNS).where(table.c.key.in_(keys)).order_by(table.c.key)
    return fetch(connection, query, lists=whole)


def each(
    connection: sa.Connection, keys: Iterable[int], *, whole: bool = True
) -> Iterator[StoredTrace]:
    """As `by_keys`, in the order given and in flat memory."""
    for page in pages_by_size(connection, keys):
        found = {stored.key: stored for stored in by_keys(connection, page, whole=whole)}
        yield from (found[key] for key in page if key in found)


def by_id(connection: sa.Connection, trace_id: str, app: str | None = None) -> StoredTrace | None:
    """The newest trace with that id."""
    query = sa.select(*COLUMNS).where(table.c.id == trace_id).order_by(table.c.key.desc())
    # The app is checked here, as in `namesakes`.
    newest = [row for row in connection.execute(query) if app in (None, row.app)][:1]
    return next((stored for stored, _ in whole(connection, newest)), None)


def named(connection: sa.Connection, name: str, app: str | None) -> sa.Row[int, str] | None:
    """The `key` and `app` of the newest trace with that id, or else with that `response_id`."""
    query = sa.select(table.c.key, table.c.app).order_by(table.c.key.desc())
    for column in (table.c.id, table.c.response_id):
        rows = connection.execute(query.where(column == name)).all()
        if found := [row for row in rows if app in (None, row.app)]:
            return found[0]
    return None


def scores_of(connection: sa.Connection, keys: Collection[int]) -> dict[int, dict[str, float]]:
    query = sa.select(table.c.key, table.c.scores)
    found = (connection.execute(query.where(table.c.key.in_(page))) for page in pages(keys))
    return {key: scores or {} for rows in found for key, scores in rows}


def scores_by_identity(
    connection: sa.Connection, identities: Collection[bytes]
) -> dict[bytes, sa.Row[Any]]:
    """Each one's `key`, `id`, `time` and `scores`."""
    query = sa.select(*(table.c[name] for name in ("identity", "key", "id", "time", "scores")))
    found = (connection.execute(query.where(table.c.identity.in_(p))) for p in pages(identities))
    return {row.identity: row for rows in found for row in rows}


def set_scores(connection: sa.Connection, by_key: Mapping[int, Mapping[str, float]]) -> None:
    if rows := [{"row": key, "scores": by_key[key] or None} for key in sorted(by_key)]:
        connection.execute(table.update().where(table.c.key == sa.bindparam("row")), rows)


def stream(connection: sa.Connection, app: str, period: Period) -> Iterator[StoredTrace]:
    """Those that have their text, in order of time, in flat memory."""
    query = sa.select(*COLUMNS).where(table.c.app == app, within(table.c.time, period), HAS_TEXT)
    return (stored for stored, _ in whole(connection, in_time_order(connection, query)))


def in_time_order(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[sa.Row[Any]]:
    ordered = query.order_by(table.c.time, table.c.key).execution_options(yield_per=FETCHED)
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
