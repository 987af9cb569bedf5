"""Keep the whole call: its history, tools, passages and cost, and the provider's ids."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name in ("history", "tools", "passages"):
        op.add_column("traces", sa.Column(name, sa.JSON(none_as_null=True)))
    op.add_column("traces", sa.Column("cost", sa.Double()))
    for name in ("response_id", "previous_response_id"):
        op.add_column("traces", sa.Column(name, sa.Text()))
