"""How the API has answered, summed over all its processes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "responses",
    metadata,
    sa.Column("route", sa.Text, primary_key=True),
    sa.Column("status", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("total", sa.BigInteger, nullable=False),
    sa.Column("last_at", UtcTime, nullable=False),
)


@dataclass(frozen=True, slots=True)
class Responses:
    route: str
    status: int
    total: int
    last_at: datetime


def add(connection: sa.Connection, counts: Mapping[tuple[str, int], int], now: datetime) -> None:
    if not counts:
        return
    insert = upsert(connection, table)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=table.primary_key,
            set_={"total": table.c.total + insert.excluded.total, "last_at": now},
        ),
        # Sorted, so that two processes lock rows in one order and cannot deadlock.
        [
            {"route": route, "status": status, "total": total, "last_at": now}
            for (route, status), total in sorted(counts.items())
        ],
    )


def every(connection: sa.Connection) -> list[Responses]:
    return [Responses(*row) for row in connection.execute(table.select())]
