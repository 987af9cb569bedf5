"""Deploy markers: when the watched system changed."""

from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert, within
from oodguard._trace.records import Period

table = sa.Table(
    "deploys",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("time", UtcTime, primary_key=True),
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("note", sa.Text),
)


@dataclass(frozen=True, slots=True)
class Deploy:
    app: str
    time: datetime
    version: str
    note: str | None = None


def add(connection: sa.Connection, deploy: Deploy) -> bool:
    """False if it was there already."""
    insert = upsert(connection, table).values(asdict(deploy)).on_conflict_do_nothing()
    return connection.scalar(insert.returning(table.c.app)) is not None


def during(connection: sa.Connection, app: str, period: Period) -> list[Deploy]:
    """Oldest first."""
    query = table.select().where(table.c.app == app, within(table.c.time, period))
    return [Deploy(*row) for row in connection.execute(query.order_by(table.c.time))]
