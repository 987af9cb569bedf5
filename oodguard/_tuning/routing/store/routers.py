"""What each app's routers have learned: one for its modes, one for its personas."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.schema import UtcTime, metadata, upsert
from oodguard._sdk.choice import Field

table = sa.Table(
    "routers",
    metadata,
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), primary_key=True),
    sa.Column("field", sa.Text, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("changed_at", UtcTime, nullable=False),
    sa.Column("fingerprint", sa.Text),
    sa.Column("digest", sa.Text),
    sa.Column("state", sa.LargeBinary),
)

_ALL_BUT_STATE = sa.select(*(column for column in table.c if column.name != "state"))


@dataclass(frozen=True, slots=True)
class Router:
    app: str
    field: Field
    revision: int
    """0 until it has first learned."""
    changed_at: datetime
    fingerprint: str | None
    """The embedder's. None until it has first learned."""
    digest: str | None
    """Of the outcomes that the state was learned from. None while there is no state."""


def ensure(connection: sa.Connection, app: str, fields: Collection[str], now: datetime) -> None:
    # Looked for first: on PostgreSQL, the insert would wait for whoever is updating the row.
    known = {router.field for router in every(connection, app)}
    rows = [
        {"app": app, "field": field, "revision": 0, "changed_at": now}
        for field in sorted(set(fields) - known)
    ]
    if rows:
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)


def every(connection: sa.Connection, app: str | None = None) -> list[Router]:
    query = _ALL_BUT_STATE if app is None else _ALL_BUT_STATE.where(table.c.app == app)
    return [Router(*row) for row in connection.execute(query.order_by(table.c.app, table.c.field))]


def find(connection: sa.Connection, app: str, field: Field) -> Router | None:
    return next((router for router in every(connection, app) if router.field == field), None)


def state_of(connection: sa.Connection, router: Router) -> bytes | None:
    """The newest, which on PostgreSQL may be newer than `router`."""
    query = sa.select(table.c.state).where(_is(router), table.c.fingerprint == router.fingerprint)
    state: bytes | None = connection.scalar(query)
    return state


def save(
    connection: sa.Connection,
    router: Router,
    fingerprint: str,
    digest: str,
    state: bytes,
    now: datetime,
) -> bool:
    """Unless it has changed since it was read, as when `forget` has erased it."""
    update = table.update().where(_is(router), table.c.revision == router.revision)
    values = {"fingerprint": fingerprint, "digest": digest, "state": state, "changed_at": now}
    return bool(connection.execute(update.values(revision=router.revision + 1, **values)).rowcount)


def erase_learned_from(connection: sa.Connection, keys: Collection[int]) -> None:
    """Call it in the transaction that deletes those traces, before they go."""
    routed = sa.table("routed", sa.column("trace"), sa.column("app"), sa.column("field"))
    taught = sa.select(routed.c.app, routed.c.field).where(routed.c.trace.in_(keys))
    update = table.update().where(sa.tuple_(table.c.app, table.c.field).in_(taught))
    erased = dict.fromkeys(("digest", "state"))
    connection.execute(update.values(revision=table.c.revision + 1, **erased))


def _is(router: Router) -> sa.ColumnElement[bool]:
    return (table.c.app == router.app) & (table.c.field == router.field)
