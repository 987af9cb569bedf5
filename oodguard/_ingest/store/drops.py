"""Calls that the SDK could not keep, or kept without their reply."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert, within
from oodguard._ingest.store import traces
from oodguard._trace.records import FUNCTION_TAG, UNREAD_TAG, Period

table = sa.Table(
    "drops",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text, primary_key=True),
    sa.Column("count", sa.BigInteger, nullable=False),
    sa.Column("time", UtcTime, nullable=False),
    sa.Index(None, "time"),
)

_DAY = "day:"
"""Starts the id of a row that sums a day's reports."""
# Enough to name each function at fault, without reading a busy app's whole day.
_NEWEST = 1_000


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


def compact(connection: sa.Connection, before: datetime, most: int) -> int:
    """Merges old reports into one row for each day, app and reason. Returns how many."""
    names = sa.tuple_(*table.primary_key)
    old = sa.select(*table.primary_key).where(table.c.time < before, ~table.c.id.startswith(_DAY))
    # What is added is what this transaction deleted, so two workers cannot count a report twice.
    gone = connection.execute(table.delete().where(names.in_(old.limit(most))).returning(table))
    reports, days = gone.mappings().all(), Counter[tuple[date, str, str]]()
    for report in reports:
        days[report["time"].date(), report["app"], report["reason"]] += report["count"]
    for (day, app, reason), count in sorted(days.items()):
        merged = Drops(f"{_DAY}{day}", app, reason, count, datetime.combine(day, time(), UTC))
        insert = upsert(connection, table).values(asdict(merged))
        more = {"count": table.c["count"] + count}
        connection.execute(
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=more)
        )
    return len(reports)


def summed(connection: sa.Connection, period: Period) -> dict[tuple[str, str], int]:
    """Lost calls by app and reason."""
    query = sa.select(table.c.app, table.c.reason, sa.func.sum(table.c["count"]))
    query = query.where(within(table.c.time, period)).group_by(table.c.app, table.c.reason)
    return {(app, reason): int(count) for app, reason, count in connection.execute(query)}


def unread(connection: sa.Connection, app: str, period: Period) -> list[tuple[str, str]]:
    """The functions whose replies could not be read, each with the type that it gave."""
    stored = traces.table.c
    function, kind = (stored.tags[name].as_string() for name in (FUNCTION_TAG, UNREAD_TAG))
    query = sa.select(function, kind).where(stored.app == app, within(stored.time, period))
    query = query.where(stored.answer.is_(None), function.is_not(None), kind.is_not(None))
    newest = connection.execute(query.order_by(stored.time.desc()).limit(_NEWEST))
    return sorted({(row[0], row[1]) for row in newest})
