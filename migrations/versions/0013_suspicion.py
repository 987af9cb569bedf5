"""Keep each assessment's suspicion, with its reasons."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("assessments", sa.Column("suspicion", sa.Double()))
    op.add_column("assessments", sa.Column("suspicion_reasons", sa.JSON()))
