"""Counts by app and hour, so that no overview has to read the traces themselves.

The names are `received`, `scored`, `flagged`, `flagged.AXIS`, `failed_check`, `check.CODE`,
`with_reasoning` and `reasoning_words`. An hour is that of the trace's own time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, add_up, metadata, within
from oodguard._trace.records import Period

table = sa.Table(
    "totals",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("hour", UtcTime, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)

# So that no figure of all time reads every hour. Review adds `judged` and `wrong`, and `twins`
# marks which kinds of call an app has had.
running = sa.Table(
    "running_totals",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)
_RUNNING_VALUE = sa.select(running.c.value).where(
    running.c.app == sa.bindparam("app"), running.c.name == sa.bindparam("name")
)


def hour_of(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)


def add(connection: sa.Connection, app: str, counts: Iterable[tuple[datetime, str, int]]) -> None:
    sums, by_name = Counter[tuple[datetime, str]](), Counter[str]()
    for time, name, value in counts:
        sums[hour_of(time), name] += value
        by_name[name] += value
    # Sorted, so that two writers lock rows in one order and cannot deadlock.
    rows = [
        {"app": app, "hour": h, "name": name, "value": sums[h, name]} for h, name in sorted(sums)
    ]
    add_to_running(connection, app, by_name)
    add_up(connection, table, rows)


def add_to_running(connection: sa.Connection, app: str, counts: Mapping[str, int]) -> None:
    rows = [{"app": app, "name": name, "value": x} for name, x in sorted(counts.items()) if x]
    add_up(connection, running, rows)


def ever(connection: sa.Connection, app: str) -> Counter[str]:
    query = sa.select(running.c.name, running.c.value).where(running.c.app == app)
    return Counter(dict(connection.execute(query).all()))


def has(connection: sa.Connection, app: str, name: str) -> bool:
    return bool(connection.scalar(_RUNNING_VALUE, {"app": app, "name": name}))


def summed(connection: sa.Connection, app: str, period: Period) -> Counter[str]:
    """Totals over the hours that start in the period."""
    query = sa.select(table.c.name, sa.func.sum(table.c.value)).group_by(table.c.name)
    query = query.where(table.c.app == app, within(table.c.hour, period))
    return Counter({name: int(value) for name, value in connection.execute(query)})


def by_hour(
    connection: sa.Connection, app: str, period: Period, only: str | None = None
) -> dict[datetime, Counter[str]]:
    """Oldest first. An hour with no traffic is absent."""
    query = table.select().where(table.c.app == app, within(table.c.hour, period))
    query = query.where(table.c.name == only) if only else query
    hours: dict[datetime, Counter[str]] = defaultdict(Counter)
    for row in connection.execute(query.order_by(table.c.hour)):
        hours[row.hour][row.name] = row.value
    return dict(hours)
