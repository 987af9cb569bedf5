"""Who changed or exported what. Rows are only ever added."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, within
from oodguard._trace.records import Period

Via = Literal["cli", "api", "dashboard"]

table = sa.Table(
    "audit_log",
    metadata,
    # Random, so that a backup's log can join that of the database that it is restored to.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("time", UtcTime, nullable=False, index=True),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("via", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
)


@dataclass(frozen=True, slots=True)
class Activity:
    time: datetime
    actor: str
    via: Via
    action: str
    details: Mapping[str, str | int]


def add(connection: sa.Connection, entry: Activity) -> None:
    connection.execute(table.insert(), asdict(entry) | {"id": uuid.uuid4().hex})


def newest(
    connection: sa.Connection, period: Period, actor: str | None, limit: int
) -> list[Activity]:
    query = sa.select(*(table.c[each.name] for each in fields(Activity)))
    query = query.where(
        within(table.c.time, period), table.c.actor == actor if actor else sa.true()
    )
    rows = connection.execute(query.order_by(table.c.time.desc()).limit(limit))
    return [Activity(*row) for row in rows]
