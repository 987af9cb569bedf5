"""Calls that the SDK could not keep."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._records import Period
from oodguard._store.schema import UtcTime, metadata, upsert, within

table = sa.Table(
    "drops",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text, primary_key=True),
    sa.Column("count", sa.BigInteger, nullable=False),
    sa.Column("time", UtcTime, nullable=False),
)


@dataclass(frozen=True, slots=True)
class Drops:
    """One report of lost calls. Reports add up, and one sent twice counts once."""

    id: str
    app: str
    reason: str
    count: int
    time: datetime


def add(connection: sa.Connection, reports: Sequence[Drops]) -> int:
    """Returns how many were new."""
    if not reports:
        return 0
    insert = upsert(connection, table).on_conflict_do_nothing().returning(table.c.id)
    return len(connection.execute(insert, [asdict(report) for report in reports]).all())


def summed(connection: sa.Connection, period: Period) -> dict[tuple[str, str], int]:
    """Lost calls by app and reason."""
    query = sa.select(table.c.app, table.c.reason, sa.func.sum(table.c["count"]))
    query = query.where(within(table.c.time, period)).group_by(table.c.app, table.c.reason)
    return {(app, reason): int(count) for app, reason, count in connection.execute(query)}
