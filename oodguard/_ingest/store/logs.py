"""The files that have been ingested, each known by its first rows."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "logs",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("first_seen", UtcTime, nullable=False),
    sa.Column("first_row", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("head", sa.JSON, nullable=False),
    sa.Column("aliases", sa.JSON, nullable=False),
    sa.Column("lengths", sa.JSON, nullable=False),
    sa.Index(None, "app", "first_row"),
)


@dataclass(frozen=True, slots=True)
class Log:
    key: str
    name: str
    head: tuple[str | None, ...]
    """A digest of each of its first rows; None for a bad row."""
    aliases: tuple[str, ...]
    """For each of those rows, more digests by which `forget` knows it, with spaces between."""
    lengths: tuple[int, ...]
    """How long its head was each time it was read."""


def starting_with(connection: sa.Connection, app: str, rows: Collection[str]) -> list[Log]:
    """The logs whose first good row is one of these, oldest first."""
    query = table.select().where(table.c.app == app, table.c.first_row.in_(rows))
    found = connection.execute(query.order_by(table.c.first_seen, table.c.key))
    return [
        Log(row.key, row.name, tuple(row.head), tuple(row.aliases), tuple(row.lengths))
        for row in found
    ]


def save(connection: sa.Connection, app: str, log: Log, now: datetime) -> None:
    state = {
        "first_row": next(filter(None, log.head), ""),
        "name": log.name,
        "head": list(log.head),
        "aliases": list(log.aliases),
        "lengths": list(log.lengths),
    }
    insert = upsert(connection, table).values(app=app, key=log.key, first_seen=now, **state)
    connection.execute(insert.on_conflict_do_update(index_elements=["app", "key"], set_=state))
