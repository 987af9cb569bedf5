"""The cache of targets' replies. Requests are kept only as digests."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert
from oodguard._evals.targets.calls import Owner
from oodguard._ingest.store import traces
from oodguard._trace.payloads.draft import Reply

_KEPT = [name for name in Reply._fields if name not in ("id", "created", "status")]


def owner_columns() -> list[sa.schema.SchemaItem]:
    """A row goes with its stored trace. One from a file or a baseline is found by the rest."""
    return [
        sa.Column("trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), index=True),
        sa.Column("trace_id", sa.Text),
        sa.Column("session", sa.Text),
        sa.Column("user", sa.Text),
    ]


table = sa.Table(
    "replies",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("expires_at", UtcTime, nullable=False, index=True),
    *owner_columns(),
    sa.Column("reply", sa.JSON, nullable=False),
)


def find(
    connection: sa.Connection, digests: Collection[str], since: datetime, now: datetime
) -> dict[str, Reply]:
    found = {}
    for page in pages(digests):
        query = sa.select(table.c.digest, table.c.reply).where(
            table.c.digest.in_(page),
            table.c.time >= since,
            table.c.expires_at > now,
        )
        found.update({row.digest: from_stored(row.reply) for row in connection.execute(query)})
    return found


def keep(
    connection: sa.Connection,
    digest: str,
    owner: Owner,
    reply: Reply,
    now: datetime,
    expires_at: datetime,
) -> None:
    """Keeps nothing for a trace that was deleted while its call was in flight."""
    if owner.key is not None and not hold_trace(connection, owner.key):
        return
    values = {"time": now, "expires_at": expires_at, "reply": as_stored(reply)}
    insert = upsert(connection, table).values(digest=digest, **owner_values(owner), **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["digest"], set_=values))


def as_stored(reply: Reply) -> dict[str, Any]:
    return {name: getattr(reply, name) for name in _KEPT}


def from_stored(stored: dict[str, Any]) -> Reply:
    return Reply(**stored)._replace(tool_calls=tuple(stored.get("tool_calls", ())))


def owner_values(owner: Owner) -> dict[str, Any]:
    names = {"trace_id": owner.trace_id, "session": owner.session, "user": owner.user}
    return {"trace": owner.key} | names


def hold_trace(connection: sa.Connection, key: int) -> bool:
    """Whether the trace is stored. If so, it stays until the transaction ends."""
    query = sa.select(traces.table.c.key).where(traces.table.c.key == key)
    return connection.scalar(query.with_for_update(read=True, key_share=True)) is not None


def delete(connection: sa.Connection, digests: Collection[str]) -> None:
    for page in pages(digests):
        connection.execute(table.delete().where(table.c.digest.in_(page)))


def any_expired(connection: sa.Connection, now: datetime) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(table.c.expires_at <= now))))


def delete_expired(connection: sa.Connection, now: datetime) -> None:
    connection.execute(table.delete().where(table.c.expires_at <= now))
