"""Keep the whole call: its history, tools, passages and cost, and what links it to a session."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "parts",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("uses", sa.BigInteger(), nullable=False),
        sa.Column("item", sa.LargeBinary()),
        sa.Column("children", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("digest", name="pk_parts"),
    )
    op.add_column("traces", sa.Column("cost", sa.Double()))
    for name in ("history", "tools", "passages", "ending_context", "follows_context"):
        op.add_column("traces", sa.Column(name, sa.LargeBinary()))
    for name in ("response_id", "previous_response_id"):
        op.add_column("traces", sa.Column(name, sa.Text()))
    for name in ("ending", "follows"):
        op.add_column("traces", sa.Column(name, sa.BigInteger()))
    linking = ("response_id", "previous_response_id", "ending", "follows")
    indexed = {name: f"{name} IS NOT NULL" for name in linking}
    for name, condition in (indexed | {"session": "length(session) <= 500"}).items():
        where = sa.text(condition)
        op.create_index(
            f"ix_traces_{name}", "traces", [name, "key"], sqlite_where=where, postgresql_where=where
        )
