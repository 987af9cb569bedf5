"""Keep with each assessment the way of measuring that made it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("assessments", sa.Column("measurement", sa.Integer()))
