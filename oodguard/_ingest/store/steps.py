"""What is remembered of spans and logs, for the rest of their traces that later exports bring."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.storable import storable_id, storable_text
from oodguard._core.store.schema import UtcTime, metadata, pages, upsert
from oodguard._ingest.otlp.layers import FARTHEST
from oodguard._ingest.otlp.steps import (
    Content,
    Evaluation,
    Frame,
    Key,
    Layer,
    Step,
    from_json,
    to_json,
)

table = sa.Table(
    "span_steps",
    metadata,
    sa.Column("trace_id", sa.Text, primary_key=True),
    sa.Column("span_id", sa.Text, primary_key=True),
    sa.Column("piece", sa.Text, primary_key=True),
    sa.Column("received_at", UtcTime, nullable=False, index=True),
    sa.Column("step", sa.Text, nullable=False),
    # Logs hold whole histories, so one that names no secret is read only for its own span.
    sa.Column("is_content", sa.Boolean, nullable=False),
    # When it is to be stored as it is, if what it waits for has not come.
    sa.Column("due_at", UtcTime, index=True),
    # By these a model span is found from another trace.
    sa.Column("asked", sa.Text),
    sa.Column("response_id", sa.Text),
    sa.Column("ended", sa.BigInteger, nullable=False),
    sa.Column("app", sa.Text),
    # For `forget`, which is too rare to be worth an index.
    sa.Column("session", sa.Text),
    sa.Column("user", sa.Text),
    sa.Index(None, "asked", "ended"),
    sa.Index(None, "response_id", "ended"),
)
locks = sa.Table("span_locks", metadata, sa.Column("trace_id", sa.Text, primary_key=True))
"""Empty, but inside a transaction: see `locked`."""

# An SDK's batch twice over. It bounds the cost of a load test, whose prompts are all the same.
_MOST_ALIKE = 1_024
_SELECT = sa.select(table.c.step)
_KEY = ["trace_id", "span_id", "piece"]
_CHANGING = ("step", "due_at", "asked", "response_id", "app", "session", "user")
_THESE: sa.BindParameter[str] = sa.bindparam("these", expanding=True)
_IN_TRACES = table.c.trace_id.in_(_THESE)
_APPS = sa.select(table.c.app).distinct().where(_IN_TRACES)
_LATEST = (
    _SELECT.where(table.c.ended >= sa.bindparam("since"))
    .order_by(table.c.ended.desc())
    .limit(sa.bindparam("most"))
)
_IN_APPS = table.c.app.in_(sa.bindparam("apps", expanding=True))
_ASKED_ALIKE = _LATEST.where(table.c.asked.in_(_THESE), _IN_APPS)
_NAMED_ALIKE = _LATEST.where(table.c.response_id.in_(_THESE))


@contextmanager
def locked(connection: sa.Connection, trace_ids: Collection[str]) -> Iterator[None]:
    """Or a span and its logs that came together would each miss the other. Take it first.

    A writer waits for whoever has inserted the same key. Advisory locks would run out, since an
    export holds hundreds of traces. SQLite has one writer anyway.
    """
    if connection.dialect.name != "postgresql":
        yield
        return
    ids = sa.literal(sorted(filter(None, trace_ids)), sa.ARRAY(sa.Text))
    connection.execute(locks.insert().from_select(["trace_id"], sa.select(sa.func.unnest(ids))))
    yield
    connection.execute(locks.delete().where(locks.c.trace_id == sa.any_(ids)))


def put(
    connection: sa.Connection, steps: Iterable[tuple[Step, datetime | None]], now: datetime
) -> None:
    """Each with when it is due. One that is there already is replaced, and is kept no longer."""
    if rows := [_row(step, due, now) for step, due in steps]:
        insert = upsert(connection, table)
        changed = {name: insert.excluded[name] for name in _CHANGING}
        connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=changed), rows)


def _row(step: Step, due: datetime | None, now: datetime) -> dict[str, object]:
    reply = step.response_id if isinstance(step, Layer | Evaluation) else None
    return {
        "trace_id": step.trace_id,
        "span_id": step.span_id,
        "piece": step.piece,
        "received_at": now,
        "step": to_json(step),
        "is_content": isinstance(step, Content) and not step.secrets,
        "due_at": due,
        "asked": step.asked or None if isinstance(step, Layer) else None,
        "response_id": reply and storable_id(reply),
        "ended": step.end,
        "app": None if isinstance(step, Frame) else step.app,
        "session": step.session and storable_text(step.session),
        "user": step.user and storable_text(step.user),
    }


def apps_in(connection: sa.Connection, trace_ids: Collection[str]) -> set[str | None]:
    """Of their steps, a frame's being None. Empty if they have no steps."""
    found = (connection.scalars(_APPS, {"these": page}) for page in _pages(trace_ids))
    return {app for page in found for app in page}


def of_traces(
    connection: sa.Connection, trace_ids: Collection[str], *, logs: bool = False
) -> list[Step]:
    """Unless `logs`, with only those of their logs that name a secret."""
    query = _SELECT.where(_IN_TRACES, sa.true() if logs else ~table.c.is_content)
    found = (connection.scalars(query, {"these": page}) for page in _pages(trace_ids))
    return [from_json(step) for page in found for step in page]


def _pages(trace_ids: Collection[str]) -> Iterator[list[str]]:
    """Evaluations that name no span have no trace, and nothing to do with one another."""
    return pages(filter(None, trace_ids))


def logs_of(connection: sa.Connection, keys: Collection[Key]) -> list[Step]:
    wanted = (
        table.c.trace_id.in_({trace for trace, _ in page})
        & table.c.span_id.in_({span for _, span in page})
        & (table.c.piece != "")
        for page in pages(keys)
    )
    found = (from_json(step) for each in wanted for step in connection.scalars(_SELECT.where(each)))
    return [step for step in found if isinstance(step, Content)]


def alike(connection: sa.Connection, spans: Sequence[Layer | Evaluation]) -> list[Step]:
    """Those of about their time that share a prompt in its app, or a reply's id, with these."""
    since = min((span.start for span in spans), default=0) - FARTHEST
    asked = {span.asked for span in spans if isinstance(span, Layer) and span.asked}
    named = {storable_id(span.response_id) for span in spans if span.response_id}
    given = {"since": since, "most": _MOST_ALIKE + len(spans), "apps": [*{s.app for s in spans}]}
    found = (
        connection.scalars(query, given | {"these": page})
        for query, values in ((_ASKED_ALIKE, asked), (_NAMED_ALIKE, named))
        for page in pages(values)
    )
    return [from_json(step) for page in found for step in page]


def traces_naming(
    connection: sa.Connection,
    users: Collection[str],
    sessions: Collection[str],
    ids: Collection[str],
) -> set[str]:
    """`ids` are of calls or of replies. The id of a call from a span starts with its trace's."""
    named = (
        (table.c.user, users),
        (table.c.session, sessions),
        (table.c.response_id, ids),
        (table.c.trace_id, {each.partition("-")[0] for each in ids}),
    )
    query = sa.select(table.c.trace_id).distinct()
    queries = (query.where(column.in_(page)) for column, values in named for page in pages(values))
    return {trace_id for each in queries for trace_id in connection.scalars(each)}


def discard_evaluations(connection: sa.Connection, response_ids: Collection[str]) -> None:
    """Those that belong to no trace."""
    for page in pages(response_ids):
        connection.execute(
            table.delete().where(table.c.trace_id == "", table.c.response_id.in_(page))
        )


def due(connection: sa.Connection, now: datetime, most: int) -> list[Step]:
    query = _SELECT.where(table.c.due_at <= now).order_by(table.c.due_at).limit(most)
    return [*map(from_json, connection.scalars(query))]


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


def remove(connection: sa.Connection, before: datetime) -> int:
    """It passes over those that an export is changing, and so waits for nobody."""
    key = [table.c[name] for name in _KEY]
    old = sa.select(*key).where(table.c.received_at < before).with_for_update(skip_locked=True)
    return connection.execute(table.delete().where(sa.tuple_(*key).in_(old))).rowcount
