"""Create the first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "apps",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("baseline", sa.Integer()),
        sa.Column("previous_baseline", sa.Integer()),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_apps"),
    )
    op.create_table(
        "deploys",
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.PrimaryKeyConstraint("app", "time", "version", name="pk_deploys"),
    )
    op.create_table(
        "drops",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", "app", "reason", name="pk_drops"),
    )
    op.create_table(
        "heartbeats",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("name", name="pk_heartbeats"),
    )
    op.create_table(
        "outbox",
        sa.Column("key", KEY, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("due_at", TIME),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("alert", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_outbox"),
        sa.UniqueConstraint("subject", "channel", "event", name="uq_outbox_subject_channel_event"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_outbox_due_at", "outbox", ["due_at"])
    op.create_table(
        "quotes",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("prompt", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_quotes"),
    )
    op.create_table(
        "responses",
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.Column("last_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("route", "status", name="pk_responses"),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scopes", sa.JSON(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME),
        sa.PrimaryKeyConstraint("digest", name="pk_tokens"),
    )
    op.create_index(
        "ix_tokens_name",
        "tokens",
        ["name"],
        unique=True,
        sqlite_where=sa.text("revoked_at IS NULL"),
        postgresql_where=sa.text("revoked_at IS NULL"),
    )
    op.create_table(
        "totals",
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("hour", TIME, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("app", "hour", "name", name="pk_totals"),
    )
    op.create_table(
        "verdicts",
        sa.Column("key", KEY, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("app", sa.Text()),
        sa.Column("trace_id", sa.Text(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("correct", sa.Boolean()),
        sa.Column("in_scope", sa.Boolean()),
        sa.Column("answer", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.PrimaryKeyConstraint("key", name="pk_verdicts"),
        sa.UniqueConstraint("trace_id", "id", name="uq_verdicts_trace_id_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "baselines",
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("provisional", sa.Boolean(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("flag_rate", sa.Double(), nullable=False),
        sa.Column("embedder", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("archive", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["app"], ["apps.name"], name="fk_baselines_app"),
        sa.PrimaryKeyConstraint("app", "version", name="pk_baselines"),
    )
    op.create_table(
        "traces",
        sa.Column("key", KEY, nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("received_at", TIME, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("mode", sa.Text()),
        sa.Column("persona", sa.Text()),
        sa.Column("session", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("finish_reason", sa.Text()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reasoning_kind", sa.Text(), nullable=False),
        sa.Column("reasoning_tokens", sa.BigInteger()),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("correct", sa.Boolean()),
        sa.Column("tags", sa.JSON(none_as_null=True)),
        sa.Column("prompt", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text()),
        sa.Column("expected", sa.Text()),
        sa.Column("tool_calls", sa.JSON(none_as_null=True)),
        sa.Column("context", sa.Text()),
        sa.Column("system", sa.Text()),
        sa.Column("reasoning", sa.Text()),
        sa.ForeignKeyConstraint(["app"], ["apps.name"], name="fk_traces_app"),
        sa.PrimaryKeyConstraint("key", name="pk_traces"),
        sa.UniqueConstraint("identity", name="uq_traces_identity"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_traces_app_received_at", "traces", ["app", "received_at"])
    op.create_index("ix_traces_app_time_key", "traces", ["app", "time", "key"])
    op.create_index("ix_traces_id", "traces", ["id"])
    op.create_table(
        "assessments",
        sa.Column("trace", KEY, nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("baseline", sa.Integer(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("p_value", sa.Double(), nullable=False),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("failed_check", sa.Boolean(), nullable=False),
        sa.Column("risk", sa.Double()),
        sa.Column("topic", sa.Integer(), nullable=False),
        sa.Column("draw", sa.Double(), nullable=False),
        sa.Column("axes", sa.JSON(), nullable=False),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("shift", sa.JSON(none_as_null=True)),
        sa.Column("neighbors", sa.JSON(), nullable=False),
        sa.Column("features", sa.JSON(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["trace"], ["traces.key"], name="fk_assessments_trace", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("trace", name="pk_assessments"),
        sa.UniqueConstraint("app", "position", name="uq_assessments_app_position"),
    )
    op.create_index("ix_assessments_app_draw", "assessments", ["app", "draw"])
    op.create_index("ix_assessments_app_flagged_time", "assessments", ["app", "flagged", "time"])
    op.create_index("ix_assessments_app_time_draw", "assessments", ["app", "time", "draw"])
    op.create_table(
        "pending",
        sa.Column("trace", KEY, nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("claimed_at", TIME),
        sa.Column("claims", sa.Integer(), nullable=False),
        sa.Column("set_aside_for", sa.Text()),
        sa.ForeignKeyConstraint(
            ["trace"], ["traces.key"], name="fk_pending_trace", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("trace", name="pk_pending"),
    )
    op.create_index("ix_pending_app_trace", "pending", ["app", "trace"])
