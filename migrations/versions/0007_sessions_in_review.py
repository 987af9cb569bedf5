"""Judge, queue and count a session as one. Calls that are scored already still count singly."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("verdicts", sa.Column("session", sa.Text()))
    op.add_column(
        "current_verdicts",
        sa.Column("whole_session", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "review_sessions",
        sa.Column("key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("lead", KEY, sa.ForeignKey("traces.key", ondelete="CASCADE"), nullable=False),
        sa.Column("name", sa.LargeBinary()),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("source", sa.Text()),
        sa.Column("correct", sa.Boolean()),
        sa.Column("volunteered", sa.Boolean()),
        sa.UniqueConstraint("name", name="uq_review_sessions_name"),
        sa.Index("ix_review_sessions_lead", "lead"),
    )
    op.create_table(
        "session_calls",
        sa.Column("trace", KEY, sa.ForeignKey("traces.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("session", sa.BigInteger(), nullable=False),
        sa.Column("link", sa.Text(), nullable=False),
        sa.Index("ix_session_calls_session", "session"),
    )
