"""Keep what is said of each answer in one stream, and what it shows with each incident."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "ratings",
        sa.Column("trace", key, nullable=False),
        sa.Column("rater", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("value", sa.Double()),
        sa.Column("chance", sa.Double()),
        sa.Column("good", sa.Text()),
        sa.Column("read", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("trace", "rater", "name", name="pk_ratings"),
        sa.ForeignKeyConstraint(
            ["trace"], ["traces.key"], name="fk_ratings_trace_traces", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_ratings_app_rater_name_time", "ratings", ["app", "rater", "name", "time"])
    unread = sa.text("NOT read")
    op.create_index(
        "ix_ratings_unread",
        "ratings",
        ["app", "time"],
        sqlite_where=unread,
        postgresql_where=unread,
    )
    op.add_column("monitor_states", sa.Column("levels", sa.JSON()))
    op.add_column("incidents", sa.Column("new_traffic", sa.JSON()))
    op.add_column("incidents", sa.Column("answers", sa.JSON()))
