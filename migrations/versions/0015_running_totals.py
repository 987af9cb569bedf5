"""Keep each app's totals of all time, and index what is asked of the last day."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "running_totals",
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("app", "name", name="pk_running_totals"),
    )
    for rows in (
        "SELECT app, name, sum(value) FROM totals GROUP BY app, name",
        "SELECT app, 'judged', sum(traces) FROM error_totals WHERE source <> '' GROUP BY app",
        "SELECT app, 'wrong', sum(wrong) FROM error_totals GROUP BY app",
    ):
        op.execute(f"INSERT INTO running_totals (app, name, value) {rows}")
    op.create_index("ix_drops_time", "drops", ["time"])
    op.create_index("ix_outbox_created_at", "outbox", ["created_at"])
