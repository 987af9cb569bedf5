"""Make room for compressed texts and results. The worker moves old rows there, while it runs."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("traces", sa.Column("size", sa.BigInteger()))
    op.add_column("traces", sa.Column("shares", sa.LargeBinary()))
    op.add_column("traces", sa.Column("texts", sa.LargeBinary()))
    op.add_column("assessments", sa.Column("detail", sa.LargeBinary()))
    op.add_column("assessments", sa.Column("styles", sa.LargeBinary()))
    op.drop_index("ix_assessments_app_flagged_time", "assessments")
    op.create_index(
        "ix_assessments_flagged",
        "assessments",
        ["app", "time", "trace"],
        sqlite_where=sa.text("flagged = 1"),
        postgresql_where=sa.text("flagged"),
    )
    op.add_column("quotes", sa.Column("member", sa.Text()))
    op.create_table(
        "uncounted_uses",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("uses", sa.BigInteger(), nullable=False),
        sa.Index("ix_uncounted_uses_digest", "digest"),
    )
    op.create_table("unpacked", sa.Column("last_key", sa.BigInteger(), nullable=False))
    op.execute('INSERT INTO unpacked SELECT "key" FROM traces ORDER BY "key" DESC LIMIT 1')
