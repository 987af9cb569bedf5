"""The queue of traces that wait to be scored, live ones first, and those set aside."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple, cast

import sqlalchemy as sa

from oodguard._core.batches import batches
from oodguard._core.store import apps, damage
from oodguard._core.store.schema import Key, UtcTime, metadata, pages, within
from oodguard._ingest.store import deferred, traces
from oodguard._trace.records import Period

_SET_ASIDE = sa.text("set_aside_for IS NOT NULL")

table = sa.Table(
    "pending",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("claimed_at", UtcTime),
    sa.Column("claims", sa.Integer, nullable=False),
    sa.Column("set_aside_for", sa.Text),
    # Its place in `PRIORITIES`.
    sa.Column("priority", sa.SmallInteger, nullable=False, server_default="0"),
    sa.Index(None, "app", "trace"),
    sa.Index(None, "app", "priority", "trace"),
    sa.Index(
        "ix_pending_set_aside", "app", "trace", sqlite_where=_SET_ASIDE, postgresql_where=_SET_ASIDE
    ),
)

Priority = Literal["live", "deferred", "backfill"]
PRIORITIES: Sequence[Priority] = ("live", "deferred", "backfill")

# Longer than a tracer's batching, a short outage or a wrong clock delays a call.
_LIVE_WITHIN = timedelta(hours=1)

_LIVE, _DEFERRED, _BACKFILL = range(len(PRIORITIES))
_stored = traces.table.c
_waiting = table.c.set_aside_for.is_(None)
# What every turn runs is built once, with these, since to build it takes longer than to run it.
_APP = sa.bindparam("app", type_=sa.Text)
_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_ABANDONED = sa.bindparam("abandoned", type_=UtcTime)
_is_behind = sa.bindparam("behind", type_=sa.Boolean) | (_stored.time < sa.bindparam("live_from"))
_ADD = table.insert().from_select(
    ["trace", "app", "claims", "priority"],
    sa.select(
        _stored.key, _stored.app, sa.literal(0), sa.case((_is_behind, _BACKFILL), else_=_LIVE)
    ).where(_stored.key.in_(_KEYS)),
)
_TAKE = (
    table.update()
    .where(table.c.trace.in_(_KEYS))
    .values(claimed_at=sa.bindparam("now"), claims=table.c.claims + 1)
    .returning(table.c.trace, table.c.claims)
)
_FINISH = table.delete().where(table.c.trace.in_(_KEYS)).returning(table.c.trace)


@dataclass(frozen=True, slots=True)
class Backlog:
    waiting: int = 0
    deferred: int = 0
    """How many of those are live traces that the sample left out."""
    backfill: int = 0
    """How many came from the past."""
    set_aside: int = 0
    oldest: datetime | None = None
    """When the trace that has waited longest was received."""
    live_since: datetime | None = None
    """Likewise, of the live traces that are not deferred."""


class Waiting(NamedTuple):
    key: int
    claims: int
    received: datetime
    session: str | None
    identity: bytes


def is_live(time: datetime, now: datetime) -> bool:
    return now - time <= _LIVE_WITHIN


def add(connection: sa.Connection, keys: Collection[int], *, backfill: bool = False) -> None:
    """A trace waits behind live traffic if its own time is old, or it is part of a `backfill`."""
    given = {"behind": backfill, "live_from": datetime.now(UTC) - _LIVE_WITHIN}
    for page in pages(keys):
        connection.execute(_ADD, given | {"keys": page})


def claim(
    connection: sa.Connection,
    app: str,
    limit: int,
    now: datetime,
    abandoned_before: datetime,
    priorities: Sequence[Priority] = PRIORITIES,
    *,
    by_size: bool = True,
) -> dict[int, int]:
    """Takes the oldest free traces of the first priority that has any, and counts their claims.

    A claim only saves work. It is `finish` that lets just one worker store a result.
    """
    given = {"app": app, "abandoned": abandoned_before, "limit": limit}
    for priority in priorities:
        if keys := connection.scalars(_oldest_free(connection.dialect.name, priority), given).all():
            return (take if by_size else _take_all)(connection, keys, now)
    return {}


@cache
def _oldest_free(dialect: str, priority: Priority) -> sa.Select[Any]:
    free = _in_order(dialect, _APP, priority).where(_is_free(_ABANDONED))
    return free.limit(sa.bindparam("limit")).with_for_update(skip_locked=True)


def take(connection: sa.Connection, keys: Sequence[int], now: datetime) -> dict[int, int]:
    """Claims traces that this transaction has locked: the first, up to a batch's worth of text."""
    sizes = traces.sizes(connection, keys)
    keys = next(batches(keys, len(keys), lambda key: sizes.get(key, 0)), [])
    return _take_all(connection, keys, now)


def _take_all(connection: sa.Connection, keys: Sequence[int], now: datetime) -> dict[int, int]:
    return dict(sorted(connection.execute(_TAKE, {"keys": keys, "now": now}).all()))


def line(
    connection: sa.Connection, app: str, after: int, page: int, abandoned_before: datetime
) -> Iterator[list[Waiting]]:
    """The free live traces after a key, a page at a time, each locked as it is read."""
    facts = sa.select(_stored.key, _stored.received_at, _stored.session, _stored.identity)
    while True:
        free = _free_live(connection, app, abandoned_before).where(table.c.trace > after)
        free = free.add_columns(table.c.claims).limit(page).with_for_update(skip_locked=True)
        claims = {row.trace: row.claims for row in connection.execute(free)}
        if not claims:
            return
        rows = connection.execute(facts.where(_stored.key.in_(claims)).order_by(_stored.key))
        yield [Waiting(key, claims[key], *rest) for key, *rest in rows]
        after = max(claims)


def newest_but(connection: sa.Connection, app: str, count: int, abandoned_before: datetime) -> int:
    """The key of the newest free live trace, leaving out that many. 0 if there are no more."""
    given = {"app": app, "abandoned": abandoned_before, "count": count}
    return connection.scalar(_newest_but(connection.dialect.name), given) or 0


@cache
def _newest_but(dialect: str) -> sa.Select[Any]:
    free = _in_order(dialect, _APP, "live").where(_is_free(_ABANDONED))
    return _reversed(free).offset(sa.bindparam("count")).limit(1)


def newest_deferred(connection: sa.Connection, app: str, up_to: int) -> int:
    query = _reversed(_in_order(connection.dialect.name, app, "deferred")).where(
        table.c.trace <= up_to
    )
    return connection.scalar(query.limit(1)) or 0


def last_received_before(
    connection: sa.Connection, app: str, time: datetime
) -> tuple[int, datetime] | None:
    """The key of the app's last trace from before then, and when it came."""
    query = sa.select(_stored.key, _stored.received_at)
    query = query.where(_stored.app == app, _stored.received_at < time)
    newest_first = _stored.received_at.desc(), _stored.key.desc()
    row = connection.execute(query.order_by(*newest_first).limit(1)).first()
    return (row.key, row.received_at) if row else None


def defer(connection: sa.Connection, keys: Collection[int]) -> None:
    """Puts live traces that this transaction has locked behind the rest of live traffic."""
    for page in pages(keys):
        _update(connection, page, priority=_DEFERRED)
    deferred.add(connection, keys)


def defer_up_to(
    connection: sa.Connection, app: str, last: int, limit: int, abandoned_before: datetime
) -> None:
    """The newest first."""
    query = _reversed(_free_live(connection, app, abandoned_before)).where(table.c.trace <= last)
    keys = connection.scalars(query.limit(limit).with_for_update(skip_locked=True)).all()
    defer(connection, keys)


def hold(connection: sa.Connection, keys: Collection[int], now: datetime) -> None:
    """Keeps new traces from being scored for as long as a claim lasts, or until `free`."""
    for page in pages(keys):
        _update(connection, page, claimed_at=now)


def free(connection: sa.Connection, keys: Collection[int]) -> set[int]:
    """Returns those that no worker has taken up. None will before this transaction ends."""
    update = table.update().where(table.c.claims == 0).values(claimed_at=None)
    freed = (update.where(table.c.trace.in_(page)).returning(table.c.trace) for page in pages(keys))
    return {key for statement in freed for key in connection.scalars(statement)}


def release(connection: sa.Connection, keys: Collection[int]) -> None:
    """Hands back a claim that failed through no fault of its traces."""
    _update(connection, keys, claimed_at=None, claims=table.c.claims - 1)


def finish(connection: sa.Connection, keys: Collection[int]) -> set[int]:
    """Takes traces off the queue. Returns those that no other worker has finished."""
    return set(connection.scalars(_FINISH, {"keys": [*keys]}))


def set_aside(connection: sa.Connection, key: int, reason: str) -> None:
    _update(connection, [key], set_aside_for=reason)


def scorable(
    connection: sa.Connection, app: str, period: Period
) -> Iterator[tuple[int, str | None]]:
    """The key and session of each trace that has its text and was not set aside, by time."""
    query = sa.select(_stored.key, _stored.session).where(
        _stored.app == app,
        within(_stored.time, period),
        traces.HAS_TEXT,
        _stored.key.not_in(sa.select(table.c.trace).where(table.c.app == app, ~_waiting)),
    )
    return cast("Iterator[tuple[int, str | None]]", traces.in_time_order(connection, query))


def set_aside_reasons(connection: sa.Connection, app: str, limit: int) -> list[tuple[str, str]]:
    """The id and the reason of the newest traces that were set aside."""
    query = sa.select(table.c.trace, table.c.set_aside_for).where(table.c.app == app, ~_waiting)
    newest = connection.execute(query.order_by(table.c.trace.desc()).limit(limit)).all()
    return [(_id_of(connection, key), reason) for key, reason in newest]


def _id_of(connection: sa.Connection, key: int) -> str:
    with damage.passing_over(connection):
        return str(connection.scalar(sa.select(_stored.id).where(_stored.key == key)))
    return "(unreadable)"


def set_aside_among_newest(connection: sa.Connection, app: str, count: int) -> int:
    newest = sa.select(_stored.key).where(_stored.app == app).order_by(_stored.received_at.desc())
    query = sa.select(sa.func.count()).where(table.c.trace.in_(newest.limit(count)), ~_waiting)
    return connection.execute(query).scalar_one()


def retry_set_aside(connection: sa.Connection) -> int:
    update = table.update().where(~_waiting).values(set_aside_for=None, claimed_at=None, claims=0)
    return connection.execute(update).rowcount


def has_waiting(
    connection: sa.Connection, app: str, priorities: Sequence[Priority] = PRIORITIES
) -> bool:
    firsts = (_first(connection.dialect.name, each) for each in priorities)
    return any(connection.scalar(first, {"app": app}) for first in firsts)


@cache
def _first(dialect: str, priority: Priority) -> sa.Select[Any]:
    return _in_order(dialect, _APP, priority).limit(1)


def apps_with_any(connection: sa.Connection) -> set[str]:
    """Waiting or set aside."""
    first = sa.select(table.c.trace).where(table.c.app == apps.table.c.name)
    first = first.order_by(table.c.app, table.c.trace).limit(1)
    query = sa.select(apps.table.c.name).where(first.scalar_subquery().is_not(None))
    return set(connection.scalars(query))


def apps_waiting(connection: sa.Connection, priority: Priority) -> list[apps.App]:
    query = _apps_waiting(connection.dialect.name, priority)
    return [apps.App(**row) for row in connection.execute(query).mappings()]


@cache
def _apps_waiting(dialect: str, priority: Priority) -> sa.Select[Any]:
    first = _in_order(dialect, apps.table.c.name, priority).limit(1).scalar_subquery()
    return apps.table.select().where(first.is_not(None)).order_by(apps.table.c.name)


def since(
    connection: sa.Connection,
    app: str,
    priorities: Sequence[Priority],
    abandoned_before: datetime | None = None,
) -> datetime | None:
    """When the trace that has waited longest was received. Unlike `backlog`, it is cheap.

    With `abandoned_before`, only those count that are free to be claimed.
    """
    dialect, given = connection.dialect.name, {"app": app, "abandoned": abandoned_before}
    queries = (_first_received(dialect, each, free=bool(abandoned_before)) for each in priorities)
    return min(filter(None, (connection.scalar(each, given) for each in queries)), default=None)


@cache
def _first_received(dialect: str, priority: Priority, *, free: bool) -> sa.Select[Any]:
    first = _first(dialect, priority).where(_is_free(_ABANDONED) if free else sa.true())
    return sa.select(_stored.received_at).where(_stored.key == first.scalar_subquery())


def backlog(connection: sa.Connection, app: str, most: int | None = None) -> Backlog:
    """With `most`, no count goes past that, and so it is quick however long the queue is."""
    query = _counts(connection.dialect.name, most)
    set_aside, *counts = map(int, connection.execute(query, {"app": app}).one())
    if not any(counts):
        return Backlog(set_aside=set_aside)
    oldest, live_since = since(connection, app, PRIORITIES), since(connection, app, ["live"])
    return Backlog(sum(counts), counts[_DEFERRED], counts[_BACKFILL], set_aside, oldest, live_since)


@cache
def _counts(dialect: str, most: int | None) -> sa.Select[Any]:
    """Of the traces that are set aside, and then of each priority."""
    aside = sa.select(table.c.trace).where(table.c.app == _APP, ~_waiting)
    parts = aside, *(_in_order(dialect, _APP, each) for each in PRIORITIES)
    counts = (sa.select(sa.func.count()).select_from(p.limit(most).subquery()) for p in parts)
    return sa.select(*(each.scalar_subquery() for each in counts))


def among_received(
    connection: sa.Connection, app: str, period: Period, most: int
) -> tuple[int, int]:
    """Of the last traces that were received in the period, how many there are and how many wait.

    Those that wait as a backfill are left out of both.
    """
    newest = sa.select(_stored.key).where(_stored.app == app, within(_stored.received_at, period))
    keys = newest.order_by(_stored.received_at.desc()).limit(most).subquery()
    # For each key, or PostgreSQL may read the whole queue to join it.
    priority = sa.select(table.c.priority).where(table.c.trace == keys.c.key, _waiting)
    found = sa.select(priority.scalar_subquery().label("priority")).select_from(keys).subquery()
    query = sa.select(found.c.priority, sa.func.count()).group_by(found.c.priority)
    counts: dict[int | None, int] = dict(connection.execute(query).all())
    waiting = counts.get(_LIVE, 0) + counts.get(_DEFERRED, 0)
    return counts.get(None, 0) + waiting, waiting


def count_among(connection: sa.Connection, keys: Collection[int]) -> int:
    query = sa.select(sa.func.count()).where(table.c.trace.in_(keys), _waiting)
    return connection.execute(query).scalar_one()


def _in_order(dialect: str, app: str | sa.ColumnElement[str], priority: Priority) -> sa.Select[Any]:
    """Read from the priority's own index, so the length of the others costs nothing."""
    place = PRIORITIES.index(priority)
    # For an equality PostgreSQL may walk the primary key past a whole backfill. After a range
    # SQLite cannot seek to a key.
    as_range = dialect == "postgresql"
    among = table.c.priority.between(place, place) if as_range else table.c.priority == place
    query = sa.select(table.c.trace).where(table.c.app == app, among, _waiting)
    return query.order_by(table.c.priority, table.c.trace)


def _reversed(in_order: sa.Select[Any]) -> sa.Select[Any]:
    return in_order.order_by(None).order_by(table.c.priority.desc(), table.c.trace.desc())


def _free_live(connection: sa.Connection, app: str, abandoned_before: datetime) -> sa.Select[Any]:
    return _in_order(connection.dialect.name, app, "live").where(_is_free(abandoned_before))


def _is_free(abandoned_before: datetime | sa.ColumnElement[datetime]) -> sa.ColumnElement[bool]:
    return table.c.claimed_at.is_(None) | (table.c.claimed_at <= abandoned_before)


def _update(connection: sa.Connection, keys: Collection[int], **values: object) -> None:
    if keys:
        connection.execute(table.update().where(table.c.trace.in_(list(keys))).values(**values))
