"""Keep each assessment's suspicion."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("assessments", sa.Column("suspicion", sa.Double()))
