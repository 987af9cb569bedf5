"""Apps: named streams of traffic."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "apps",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("baseline", sa.Integer),
    sa.Column("previous_baseline", sa.Integer),
    sa.Column("position", sa.BigInteger, nullable=False),
)

# Every batch runs these, and to build one takes longer than to run it.
_NAMED = table.c.name == sa.bindparam("app")
_FIND = table.select().where(_NAMED)
_LOCK = _FIND.with_for_update(key_share=True)
_ADVANCE = (
    table.update()
    .where(_NAMED)
    .values(position=table.c.position + sa.bindparam("count"))
    .returning(table.c.position)
)


@dataclass(frozen=True, slots=True)
class App:
    name: str
    created_at: datetime
    baseline: int | None
    """The active version."""
    previous_baseline: int | None
    position: int
    """The position of its newest assessment."""


def ensure(connection: sa.Connection, name: str, now: datetime) -> None:
    connection.execute(
        upsert(connection, table).on_conflict_do_nothing(),
        {"name": name, "created_at": now, "position": 0},
    )


def find(connection: sa.Connection, name: str) -> App | None:
    row = connection.execute(_FIND, {"app": name}).first()
    return App(*row) if row else None


def lock(connection: sa.Connection, name: str) -> App:
    """Holds the app against other writers until the transaction ends."""
    return App(*connection.execute(_LOCK, {"app": name}).one())


def every(connection: sa.Connection) -> list[App]:
    return [App(*row) for row in connection.execute(table.select().order_by(table.c.name))]


def activate(connection: sa.Connection, name: str, version: int) -> None:
    connection.execute(
        table.update()
        .where(table.c.name == name, table.c.baseline.is_distinct_from(version))
        .values(baseline=version, previous_baseline=table.c.baseline)
    )


def deactivate(connection: sa.Connection, name: str, version: int) -> None:
    for column in (table.c.baseline, table.c.previous_baseline):
        update = table.update().where(table.c.name == name, column == version)
        connection.execute(update.values({column: None}))


def take_positions(connection: sa.Connection, name: str, count: int) -> range:
    """The next places in the app's scored stream.

    The row stays locked until the commit, so positions become visible in order and a reader
    that polls for later ones misses none. A sequence would not promise that.
    """
    last: int = connection.execute(_ADVANCE, {"app": name, "count": count}).scalar_one()
    return range(last - count + 1, last + 1)
