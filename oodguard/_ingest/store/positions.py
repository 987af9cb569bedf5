"""How far each configured source has been read, and how far text has been dropped."""

import sqlalchemy as sa

from oodguard._core.store.schema import metadata, upsert
from oodguard._trace.errors import ConflictError

table = sa.Table(
    "positions",
    metadata,
    sa.Column("connector", sa.Text, primary_key=True),
    sa.Column("position", sa.Text, nullable=False),
)


def of(connection: sa.Connection, connector: str) -> str | None:
    query = sa.select(table.c.position).where(table.c.connector == connector)
    position: str | None = connection.scalar(query)
    return position


def every(connection: sa.Connection) -> dict[str, str]:
    return {row.connector: row.position for row in connection.execute(table.select())}


def move(connection: sa.Connection, connector: str, old: str | None, new: str) -> None:
    """Fails if another worker has moved it first, so that no stretch is stored twice."""
    change: sa.Insert | sa.Update
    if old is None:
        insert = upsert(connection, table).values(connector=connector, position=new)
        change = insert.on_conflict_do_nothing()
    else:
        is_unmoved = sa.and_(table.c.connector == connector, table.c.position == old)
        change = table.update().where(is_unmoved).values(position=new)
    if connection.execute(change.returning(table.c.connector)).first() is None:
        raise ConflictError(f"Another worker has read further in {connector}.")
