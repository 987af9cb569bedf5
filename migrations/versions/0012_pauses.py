"""Let second opinions and judges pause as probes do, each on its own."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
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
