"""Keep a call's scores, and how sure the model was of its tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("traces", sa.Column("logprob_mean", sa.Double()))
    op.add_column("traces", sa.Column("logprob_least", sa.Double()))
    op.add_column("traces", sa.Column("scores", sa.JSON(none_as_null=True)))
