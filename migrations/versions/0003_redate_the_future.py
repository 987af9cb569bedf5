"""Bring what is dated in the future back to when it arrived."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql, sqlite

revision = "0003"
down_revision = "0002"

TIME = sa.DateTime(timezone=True)
TRACES = sa.table(
    "traces",
    sa.column("key"),
    sa.column("app"),
    sa.column("time", TIME),
    sa.column("received_at", TIME),
    sa.column("tags", sa.JSON),
)
ASSESSMENTS = sa.table("assessments", sa.column("trace"), sa.column("time", TIME))
TOMBSTONES = sa.table("tombstones", sa.column("until", TIME))

Arrived = dict[tuple[str, datetime], datetime]
"""When the traces of an app and a stated hour began to arrive."""


def upgrade() -> None:
    now = datetime.now(UTC)
    future = _hour(now + timedelta(hours=25))
    arrived = _redate_traces(future)
    _move_totals("totals", ["name"], ["value"], future, arrived, now)
    sums = ["traces", "wrong", "forecast"]
    _move_totals("error_totals", ["stratum", "source"], sums, future, arrived, now)
    # The erasure's own time was not kept, and this is the latest that it can have been.
    op.execute(TOMBSTONES.update().where(TOMBSTONES.c.until > now).values(until=now))


def _redate_traces(future: datetime) -> Arrived:
    """An hour's traces move together, since their totals cannot be taken apart."""
    connection = op.get_bind()
    arrived: Arrived = {}
    misdated = TRACES.select().where(TRACES.c.time >= future).order_by(TRACES.c.received_at)
    for row in connection.execute(misdated).all():
        time = arrived.setdefault((row.app, _hour(row.time)), _utc(row.received_at))
        tags = (row.tags or {}) | {"oodguard.stated_time": _utc(row.time).isoformat()}
        op.execute(TRACES.update().where(TRACES.c.key == row.key).values(time=time, tags=tags))
        op.execute(ASSESSMENTS.update().where(ASSESSMENTS.c.trace == row.key).values(time=time))
    return arrived


def _move_totals(
    name: str, by: list[str], sums: list[str], future: datetime, arrived: Arrived, now: datetime
) -> None:
    connection = op.get_bind()
    table = sa.table(name, sa.column("hour", TIME), *map(sa.column, ["app", *by, *sums]))
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    add = insert.on_conflict_do_update(
        index_elements=["app", "hour", *by],
        set_={column: table.c[column] + insert.excluded[column] for column in sums},
    )
    for row in connection.execute(table.select().where(table.c.hour >= future)).mappings().all():
        time = arrived.get((row["app"], _hour(row["hour"])), now)
        connection.execute(add, {**row, "hour": _hour(time)})
    op.execute(table.delete().where(table.c.hour >= future))


def _hour(time: datetime) -> datetime:
    return _utc(time).replace(minute=0, second=0, microsecond=0)


def _utc(time: datetime) -> datetime:
    """SQLite keeps no zone, and PostgreSQL answers in its own."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
