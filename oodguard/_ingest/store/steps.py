"""What is remembered of spans and logs, for the rest of their traces that later exports bring."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.storable import storable_id
from oodguard._core.store.schema import UtcTime, metadata, pages, upsert
from oodguard._ingest.otlp.layers import FARTHEST
from oodguard._ingest.otlp.steps import Content, Evaluation, Key, Layer, Step, from_json, to_json
from oodguard._ingest.store import parts

table = sa.Table(
    "span_steps",
    metadata,
    sa.Column("trace_id", sa.Text, primary_key=True),
    sa.Column("span_id", sa.Text, primary_key=True),
    sa.Column("piece", sa.Text, primary_key=True),
    sa.Column("received_at", UtcTime, nullable=False, index=True),
    sa.Column("step", sa.Text, nullable=False),
    # Logs hold whole histories, so they are read only for their own span.
    sa.Column("is_content", sa.Boolean, nullable=False),
    # When it is to be stored as it is, if what it waits for has not come.
    sa.Column("due_at", UtcTime, index=True),
    # By these a model span is found from another trace.
    sa.Column("asked", sa.Text),
    sa.Column("response_id", sa.Text),
    sa.Column("ended", sa.BigInteger, nullable=False),
    sa.Index(None, "asked", "ended"),
    sa.Index(None, "response_id", "ended"),
)

# An SDK's batch twice over. It bounds the cost of a load test, whose prompts are all the same.
_MOST_ALIKE = 1_024
_SELECT = sa.select(table.c.step)
_KEY = ["trace_id", "span_id", "piece"]


def lock(connection: sa.Connection) -> None:
    """Or a span and its logs that came together would each miss the other. Take it first."""
    parts.lock(connection, " spans")  # No app has this name.


def put(
    connection: sa.Connection, steps: Iterable[tuple[Step, datetime | None]], now: datetime
) -> None:
    """Each with when it is due. One that is there already is replaced, and is kept no longer."""
    rows = [
        {"trace_id": step.trace_id, "span_id": step.span_id, "piece": step.piece}
        | {"received_at": now, "due_at": due, "step": to_json(step), "ended": step.end}
        | {"is_content": isinstance(step, Content)}
        | _marks(step)
        for step, due in steps
    ]
    if rows:
        insert = upsert(connection, table)
        changed = {n: insert.excluded[n] for n in ("step", "due_at", "asked", "response_id")}
        connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=changed), rows)


def _marks(step: Step) -> dict[str, str | None]:
    if not isinstance(step, Layer):
        return {"asked": None, "response_id": None}
    return {
        "asked": step.asked or None,
        "response_id": step.response_id and storable_id(step.response_id),
    }


def of_traces(connection: sa.Connection, trace_ids: Collection[str]) -> list[Step]:
    """But for their logs."""
    wanted = (table.c.trace_id.in_(ids) & ~table.c.is_content for ids in pages(trace_ids))
    return [*_read(connection, wanted)]


def logs_of(connection: sa.Connection, keys: Collection[Key]) -> list[Step]:
    wanted = (
        table.c.trace_id.in_({trace for trace, _ in page})
        & table.c.span_id.in_({span for _, span in page})
        & table.c.is_content
        for page in pages(keys)
    )
    return [*_read(connection, wanted)]


def alike(connection: sa.Connection, spans: Sequence[Layer | Evaluation]) -> list[Step]:
    """The model spans of about their time that share a prompt or a reply's id with one of these."""
    since = min((span.start for span in spans), default=0) - FARTHEST
    asked = {span.asked for span in spans if isinstance(span, Layer) and span.asked}
    named = {storable_id(span.response_id) for span in spans if span.response_id}
    latest = _SELECT.where(table.c.ended >= since).order_by(table.c.ended.desc())
    queries = (
        latest.where(column.in_(page)).limit(_MOST_ALIKE + len(spans))
        for column, values in ((table.c.asked, asked), (table.c.response_id, named))
        for page in pages(values)
    )
    return [from_json(step) for query in queries for step in connection.scalars(query)]


def due(connection: sa.Connection, now: datetime, most: int) -> list[Step]:
    query = _SELECT.where(table.c.due_at <= now).order_by(table.c.due_at).limit(most)
    return [*map(from_json, connection.scalars(query))]


def _read(connection: sa.Connection, wanted: Iterable[sa.ColumnElement[bool]]) -> Iterator[Step]:
    for condition in wanted:
        yield from map(from_json, connection.scalars(_SELECT.where(condition)))


def discard(connection: sa.Connection, steps: Iterable[Step]) -> None:
    rows = [{name: getattr(step, name) for name in _KEY} for step in steps]
    if rows:
        same = (table.c[name] == sa.bindparam(name) for name in _KEY)
        connection.execute(table.delete().where(*same), rows)


def has_any(connection: sa.Connection, before: datetime, now: datetime) -> bool:
    """Whether one was received before the one time, or is due at the other."""
    found = (
        sa.exists().where(each) for each in (table.c.received_at < before, table.c.due_at <= now)
    )
    return any(connection.scalar(sa.select(each)) for each in found)


def remove(connection: sa.Connection, before: datetime | None = None) -> int:
    old = table.c.received_at < before if before else sa.true()
    return connection.execute(table.delete().where(old)).rowcount
