"""Keep spans and logs until the rest of their traces arrive, and note the calls they add to."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "span_steps",
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("span_id", sa.Text(), nullable=False),
        sa.Column("piece", sa.Text(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("is_content", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.Column("asked", sa.Text()),
        sa.Column("response_id", sa.Text()),
        sa.Column("ended", sa.BigInteger(), nullable=False),
        sa.Column("app", sa.Text()),
        sa.Column("session", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.PrimaryKeyConstraint("trace_id", "span_id", "piece", name="pk_span_steps"),
    )
    op.create_table("span_locks", sa.Column("trace_id", sa.Text(), primary_key=True))
    for columns in (["received_at"], ["due_at"], ["asked", "ended"], ["response_id", "ended"]):
        op.create_index(f"ix_span_steps_{'_'.join(columns)}", "span_steps", columns)
    op.create_table(
        "revised",
        sa.Column("trace", KEY, sa.ForeignKey("traces.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("app", sa.Text(), nullable=False),
    )
