"""Keep the scores that come apart from their traces: by feedback, or from a judge."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "scores",
        sa.Column("key", KEY, primary_key=True),
        sa.Column("trace", KEY, sa.ForeignKey("traces.key", ondelete="CASCADE")),
        sa.Column("app", sa.Text()),
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("session", sa.Text()),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Double()),
        sa.Column("reason", sa.Text()),
        sa.Column("problem", sa.Text()),
        sa.Column("judge", sa.Text()),
        sa.Column("chance", sa.Double()),
        sa.UniqueConstraint("trace", "name", name="uq_scores_trace_name"),
        sa.Index("ix_scores_trace_trace_id", "trace", "trace_id"),
        sa.Index("ix_scores_session", "session"),
        sa.Index("ix_scores_judge_app_time", "judge", "app", "time"),
    )
