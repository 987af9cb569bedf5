"""Rows that could not be read, kept until they are retried, mended or cleared."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, upsert

table = sa.Table(
    "rejected",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("log", sa.Text),
    sa.Column("ordinal", sa.BigInteger),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("line", sa.BigInteger),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.UniqueConstraint("app", "id"),
    sa.Index(None, "app", "log"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejected:
    id: str
    """The same each time that this row is read."""
    log: str | None = None
    """The key of the file that it is in, if it came from one."""
    ordinal: int | None = None
    """How many of that file's rows come before it."""
    time: datetime
    """When it was last read."""
    source: str
    line: int | None
    reason: str
    text: str


_COLUMNS = [table.c[each.name] for each in fields(Rejected)]


def keep(connection: sa.Connection, app: str, rows: Sequence[Rejected]) -> None:
    if not rows:
        return
    insert = upsert(connection, table)
    latest = {
        name: insert.excluded[name] for name in ("ordinal", "time", "source", "line", "reason")
    }
    connection.execute(
        insert.on_conflict_do_update(index_elements=["app", "id"], set_=latest),
        [asdict(row) | {"app": app} for row in {row.id: row for row in rows}.values()],
    )


def counts(connection: sa.Connection) -> dict[str, int]:
    """By app."""
    query = sa.select(table.c.app, sa.func.count()).group_by(table.c.app)
    return {row[0]: row[1] for row in connection.execute(query)}


def newest(connection: sa.Connection, app: str, limit: int) -> list[Rejected]:
    query = sa.select(*_COLUMNS).where(table.c.app == app).order_by(table.c.key.desc())
    return [Rejected(**row._mapping) for row in connection.execute(query.limit(limit))]


def page(connection: sa.Connection, app: str, after: int, limit: int) -> dict[int, Rejected]:
    """By key, oldest first."""
    query = sa.select(table.c.key, *_COLUMNS).where(table.c.app == app, table.c.key > after)
    rows = connection.execute(query.order_by(table.c.key).limit(limit))
    return {row.key: Rejected(**{c.name: row._mapping[c] for c in _COLUMNS}) for row in rows}


def remove(connection: sa.Connection, keys: Collection[int]) -> None:
    connection.execute(table.delete().where(table.c.key.in_(keys)))


def withdraw(connection: sa.Connection, app: str, row_id: str) -> None:
    """For a row that could be read after all."""
    connection.execute(table.delete().where(table.c.app == app, table.c.id == row_id))


def remove_mended(
    connection: sa.Connection, app: str, log: str, *, rows_read: int, began: datetime
) -> int:
    """Removes those in the stretch of a log that was just read again without meeting them."""
    stale = sa.and_(table.c.ordinal <= rows_read, table.c.time < began)
    return connection.execute(
        table.delete().where(table.c.app == app, table.c.log == log, stale)
    ).rowcount


def clear(connection: sa.Connection, app: str) -> int:
    return connection.execute(table.delete().where(table.c.app == app)).rowcount
