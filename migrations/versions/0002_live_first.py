"""Give the queue its priorities, and count an unconfirmed alert as failed."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TRACES = sa.table("traces", sa.column("key"), sa.column("time", sa.DateTime(timezone=True)))
PENDING = sa.table("pending", sa.column("trace"), sa.column("priority"))
BACKFILL = 2


def upgrade() -> None:
    op.add_column(
        "pending", sa.Column("priority", sa.SmallInteger(), nullable=False, server_default="0")
    )
    is_old = TRACES.c.time < datetime.now(UTC) - timedelta(hours=1)
    waits_old = sa.exists().where(TRACES.c.key == PENDING.c.trace, is_old)
    op.execute(PENDING.update().where(waits_old).values(priority=BACKFILL))
    op.create_index("ix_pending_app_priority_trace", "pending", ["app", "priority", "trace"])
    aside = sa.text("set_aside_for IS NOT NULL")
    op.create_index(
        "ix_pending_set_aside",
        "pending",
        ["app", "trace"],
        sqlite_where=aside,
        postgresql_where=aside,
    )
    op.create_table(
        "deferred",
        sa.Column("trace", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.ForeignKeyConstraint(
            ["trace"], ["traces.key"], name="fk_deferred_trace", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("trace", name="pk_deferred"),
    )
    # They are not sent again unasked, as they may be months old. `alert retry` sends them.
    op.execute("UPDATE outbox SET status = 'failed' WHERE status = 'unconfirmed'")
