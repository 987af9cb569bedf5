"""The queue of traces that wait to be scored, live ones first, and those set aside."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, cast

import sqlalchemy as sa

from oodguard._core.store import damage
from oodguard._core.store.schema import Key, UtcTime, metadata, pages, within
from oodguard._ingest.store import traces
from oodguard._trace.records import Period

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
    sa.Column("backfill", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "app", "trace"),
    sa.Index(None, "app", "backfill", "trace"),
)

Priority = Literal["live", "backfill"]
PRIORITIES: Sequence[Priority] = ("live", "backfill")

# Longer than a tracer's batching, a short outage or a wrong clock delays a call.
_LIVE_WITHIN = timedelta(hours=1)

_waiting = table.c.set_aside_for.is_(None)
_ADD = table.insert().from_select(
    ["trace", "app", "claims", "backfill"],
    sa.select(
        traces.table.c.key,
        traces.table.c.app,
        sa.literal(0),
        sa.bindparam("behind", type_=sa.Boolean)
        | (traces.table.c.time < sa.bindparam("live_from")),
    ).where(traces.table.c.key.in_(sa.bindparam("keys", expanding=True))),
)


@dataclass(frozen=True, slots=True)
class Backlog:
    waiting: int = 0
    backfill: int = 0
    """How many of those wait behind live traffic."""
    set_aside: int = 0
    oldest: datetime | None = None
    """When the trace that has waited longest was received."""
    live_since: datetime | None = None
    """Likewise, of live traces."""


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
) -> dict[int, int]:
    """Takes the oldest free traces of the first priority that has any, and counts their claims.

    A claim only saves work. It is `finish` that lets just one worker store a result.
    """
    free = table.c.claimed_at.is_(None) | (table.c.claimed_at <= abandoned_before)
    for priority in priorities:
        query = _in_order(app, priority).add_columns(table.c.claims).where(free).limit(limit)
        if rows := connection.execute(query.with_for_update(skip_locked=True)).all():
            claims = {key: count + 1 for key, count in rows}
            _update(connection, claims, claimed_at=now, claims=table.c.claims + 1)
            return claims
    return {}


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
    delete = table.delete().where(table.c.trace.in_(keys)).returning(table.c.trace)
    return set(connection.scalars(delete))


def set_aside(connection: sa.Connection, key: int, reason: str) -> None:
    _update(connection, [key], set_aside_for=reason)


def scorable(
    connection: sa.Connection, app: str, period: Period
) -> Iterator[tuple[int, str | None]]:
    """The key and session of each trace that has its text and was not set aside, by time."""
    stored = traces.table.c
    query = sa.select(stored.key, stored.session).where(
        stored.app == app,
        within(stored.time, period),
        traces.HAS_TEXT,
        stored.key.not_in(sa.select(table.c.trace).where(table.c.app == app, ~_waiting)),
    )
    return cast("Iterator[tuple[int, str | None]]", traces.in_time_order(connection, query))


def set_aside_reasons(connection: sa.Connection, app: str, limit: int) -> list[tuple[str, str]]:
    """The id and the reason of the newest traces that were set aside."""
    query = sa.select(table.c.trace, table.c.set_aside_for).where(table.c.app == app, ~_waiting)
    newest = connection.execute(query.order_by(table.c.trace.desc()).limit(limit)).all()
    return [(_id_of(connection, key), reason) for key, reason in newest]


def _id_of(connection: sa.Connection, key: int) -> str:
    with damage.passing_over(connection):
        return str(connection.scalar(sa.select(traces.table.c.id).where(traces.table.c.key == key)))
    return "(unreadable)"


def set_aside_among_newest(connection: sa.Connection, app: str, count: int) -> int:
    stored = traces.table.c
    newest = sa.select(stored.key).where(stored.app == app).order_by(stored.received_at.desc())
    query = sa.select(sa.func.count()).where(table.c.trace.in_(newest.limit(count)), ~_waiting)
    return connection.execute(query).scalar_one()


def retry_set_aside(connection: sa.Connection) -> int:
    update = table.update().where(~_waiting).values(set_aside_for=None, claimed_at=None, claims=0)
    return connection.execute(update).rowcount


def has_waiting(
    connection: sa.Connection, app: str, priorities: Sequence[Priority] = PRIORITIES
) -> bool:
    return any(connection.scalar(_in_order(app, priority).limit(1)) for priority in priorities)


def live_since(connection: sa.Connection, app: str) -> datetime | None:
    """When the live trace that has waited longest was received. Unlike `backlog`, it is cheap."""
    return _since(connection, app, "live")


def backlog(connection: sa.Connection, app: str) -> Backlog:
    count, set_aside, backfill = connection.execute(
        sa.select(
            sa.func.count(),
            sa.func.count(table.c.set_aside_for),
            sa.func.count().filter(table.c.backfill, _waiting),
        ).where(table.c.app == app)
    ).one()
    since = {priority: _since(connection, app, priority) for priority in PRIORITIES}
    oldest = min(filter(None, since.values()), default=None)
    return Backlog(count - set_aside, backfill, set_aside, oldest, since["live"])


def _in_order(app: str, priority: Priority) -> sa.Select[Any]:
    """Read from the priority's own index, so the length of the other costs nothing."""
    # A range, since for an equality PostgreSQL may walk the primary key past the whole backfill.
    mark = sa.literal(priority == "backfill")
    in_priority = (table.c.app == app) & table.c.backfill.between(mark, mark)
    query = sa.select(table.c.trace).where(in_priority, _waiting)
    return query.order_by(table.c.backfill, table.c.trace)


def _since(connection: sa.Connection, app: str, priority: Priority) -> datetime | None:
    first = traces.table.c.key == _in_order(app, priority).limit(1).scalar_subquery()
    since: datetime | None = connection.scalar(sa.select(traces.table.c.received_at).where(first))
    return since


def _update(connection: sa.Connection, keys: Collection[int], **values: object) -> None:
    if keys:
        connection.execute(table.update().where(table.c.trace.in_(list(keys))).values(**values))
