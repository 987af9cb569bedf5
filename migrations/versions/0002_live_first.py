"""Queue backfills behind live traffic, and count an unconfirmed alert as failed."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TRACES = sa.table("traces", sa.column("key"), sa.column("time", sa.DateTime(timezone=True)))
PENDING = sa.table("pending", sa.column("trace"), sa.column("backfill", sa.Boolean))


def upgrade() -> None:
    op.add_column(
        "pending", sa.Column("backfill", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    is_old = TRACES.c.time < datetime.now(UTC) - timedelta(hours=1)
    waits_old = sa.exists().where(TRACES.c.key == PENDING.c.trace, is_old)
    op.execute(PENDING.update().where(waits_old).values(backfill=True))
    op.create_index("ix_pending_app_backfill_trace", "pending", ["app", "backfill", "trace"])
    # They are not sent again unasked, as they may be months old. `alert retry` sends them.
    op.execute("UPDATE outbox SET status = 'failed' WHERE status = 'unconfirmed'")
