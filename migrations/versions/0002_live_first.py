"""Queue backfills behind live traffic, and count an unconfirmed alert as failed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "pending", sa.Column("backfill", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_index("ix_pending_app_backfill_trace", "pending", ["app", "backfill", "trace"])
    # They are not sent again unasked, as they may be months old. `alert retry` sends them.
    op.execute("UPDATE outbox SET status = 'failed' WHERE status = 'unconfirmed'")
