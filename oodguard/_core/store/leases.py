"""Which worker is doing a piece of work that needs doing only once."""

from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("until", UtcTime, nullable=False),
)


def take(connection: sa.Connection, name: str, holder: str, now: datetime, until: datetime) -> bool:
    """Takes a lease that is free or has run out, or renews the holder's own."""
    insert = upsert(connection, table).values(name=name, holder=holder, until=until)
    insert = insert.on_conflict_do_update(
        index_elements=["name"],
        set_={"holder": holder, "until": until},
        where=(table.c.until <= now) | (table.c.holder == holder),
    )
    return connection.scalar(insert.returning(table.c.name)) is not None


def release(connection: sa.Connection, name: str, holder: str) -> None:
    connection.execute(table.delete().where(table.c.name == name, table.c.holder == holder))
