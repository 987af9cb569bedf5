"""Keep second opinions, and let them and judges pause as probes do, each on its own."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "opinions",
        sa.Column("trace", KEY, nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("opinion", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("trace", name="pk_opinions"),
        sa.ForeignKeyConstraint(
            ["trace"], ["traces.key"], name="fk_opinions_trace", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_opinions_app_asked_at", "opinions", ["app", "asked_at"])
    op.create_table(
        "pauses",
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("duty", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("app", "duty", name="pk_pauses"),
    )
    op.execute(
        "INSERT INTO pauses SELECT name, 'probes', probe_problem, probes_rest_until "
        "FROM apps WHERE probe_problem IS NOT NULL"
    )
    op.drop_column("apps", "probe_problem")
    op.drop_column("apps", "probes_rest_until")
