"""Tool and retriever spans, kept for the model calls that later exports will bring."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, pages, upsert
from oodguard._ingest.otlp.joining import Step

table = sa.Table(
    "span_steps",
    metadata,
    sa.Column("trace_id", sa.Text, primary_key=True),
    sa.Column("span_id", sa.Text, primary_key=True),
    sa.Column("received_at", UtcTime, nullable=False, index=True),
    sa.Column("step", sa.Text, nullable=False),
)


def put(connection: sa.Connection, steps: Sequence[Step], now: datetime) -> None:
    """One that is there already is replaced, and waits no longer for that."""
    rows = [
        {"trace_id": step.trace_id, "span_id": step.span_id, "received_at": now}
        | {"step": json.dumps(asdict(step))}
        # In one order, so that two requests cannot deadlock.
        for step in sorted(steps, key=lambda step: (step.trace_id, step.span_id))
    ]
    if rows:
        insert, key = upsert(connection, table), ["trace_id", "span_id"]
        changed = {"step": insert.excluded.step}
        connection.execute(insert.on_conflict_do_update(index_elements=key, set_=changed), rows)


def of_traces(connection: sa.Connection, trace_ids: Collection[str]) -> list[Step]:
    queries = (sa.select(table.c.step).where(table.c.trace_id.in_(ids)) for ids in pages(trace_ids))
    found = (json.loads(step) for query in queries for step in connection.scalars(query))
    return [Step(**step | {"passages": tuple(step["passages"])}) for step in found]


def has_any(connection: sa.Connection, before: datetime) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(table.c.received_at < before))))


def remove(connection: sa.Connection, before: datetime | None = None) -> int:
    old = table.c.received_at < before if before else sa.true()
    return connection.execute(table.delete().where(old)).rowcount
