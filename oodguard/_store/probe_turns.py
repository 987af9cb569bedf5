"""Which app is being probed by some worker, and why probing one has paused."""

from datetime import datetime

import sqlalchemy as sa

from oodguard._store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "probe_turns",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("held_until", UtcTime, nullable=False),
    sa.Column("problem", sa.Text),
)


def take(connection: sa.Connection, app: str, now: datetime, until: datetime) -> bool:
    insert = upsert(connection, table).values(app=app, held_until=until)
    insert = insert.on_conflict_do_update(
        index_elements=["app"], set_={"held_until": until}, where=table.c.held_until <= now
    )
    return connection.execute(insert.returning(table.c.app)).first() is not None


def hold(connection: sa.Connection, app: str, until: datetime) -> None:
    connection.execute(table.update().where(table.c.app == app).values(held_until=until))


def set_problem(connection: sa.Connection, app: str, problem: str | None) -> None:
    connection.execute(table.update().where(table.c.app == app).values(problem=problem))


def problem(connection: sa.Connection, app: str) -> str | None:
    row = connection.execute(table.select().where(table.c.app == app)).first()
    return row.problem if row else None
