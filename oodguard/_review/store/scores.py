"""The scores that came apart from their traces: by feedback, or from a judge.

A trace has one of each name, whose value is also in the trace's own `scores`. One of a session is
kept with one of its calls, and so is erased and expires with it.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert
from oodguard._ingest.store import traces

table = sa.Table(
    "scores",
    metadata,
    sa.Column("key", Key, primary_key=True),
    # Null until the trace is there: a score may arrive first.
    sa.Column("trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE")),
    sa.Column("app", sa.Text),
    sa.Column("trace_id", sa.Text, nullable=False),
    sa.Column("session", sa.Text),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("value", sa.Double),
    sa.Column("reason", sa.Text),
    sa.Column("problem", sa.Text),
    sa.Column("judge", sa.Text),
    sa.Column("chance", sa.Double),
    sa.UniqueConstraint("trace", "name"),
    sa.Index(None, "trace", "trace_id"),
    sa.Index(None, "session"),
    sa.Index(None, "judge", "app", "time"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredScore:
    trace: int | None = None
    app: str | None
    trace_id: str = ""
    session: str | None = None
    """Set where it is of the whole session, whose id is here as `storable_id` gives it."""
    time: datetime
    name: str
    value: float | None
    """None where a judge did not know, or there was a `problem`."""
    reason: str | None = None
    problem: str | None = None
    judge: str | None = None
    """The version of the judge that gave it. None for feedback."""
    chance: float | None = None
    """With which a judge's sample drew it. None where it was judged only for the review queue."""


_FIELDS = [each.name for each in fields(StoredScore)]
_COLUMNS = [table.c[name] for name in _FIELDS]
_SCORES = sa.select(*_COLUMNS).order_by(table.c.time, table.c.key)
_WAITS = table.c.trace.is_(None)
_ANY_WAITS = sa.select(sa.exists().where(_WAITS))
_ON_TRACES = _SCORES.where(table.c.trace.in_(sa.bindparam("these", expanding=True)))


def put(connection: sa.Connection, scores: Sequence[StoredScore]) -> None:
    """Each takes the place of its trace's score of that name."""
    if scores:
        insert = upsert(connection, table)
        given = {name: insert.excluded[name] for name in _FIELDS}
        replacing = insert.on_conflict_do_update(index_elements=["trace", "name"], set_=given)
        connection.execute(replacing, [*map(asdict, scores)])


def on_traces(connection: sa.Connection, keys: Collection[int]) -> list[StoredScore]:
    found = (connection.execute(_ON_TRACES, {"these": page}) for page in pages(keys))
    return [StoredScore(**row) for rows in found for row in rows.mappings()]


def last_on_session(connection: sa.Connection, app: str, session: str, name: str) -> int | None:
    """The newest call that keeps a score of that name for a session with that id."""
    query = sa.select(sa.func.max(table.c.trace)).where(table.c.session == session)
    key: int | None = connection.scalar(query.where(table.c.app == app, table.c.name == name))
    return key


def waiting_like(connection: sa.Connection, score: StoredScore) -> list[StoredScore]:
    """Those that wait for the same trace or session, oldest first."""
    same = (table.c[name] == getattr(score, name) for name in ("app", "trace_id", "session"))
    rows = connection.execute(_SCORES.where(_WAITS, *same))
    return [StoredScore(**row) for row in rows.mappings()]


def any_waits(connection: sa.Connection) -> bool:
    return bool(connection.scalar(_ANY_WAITS))


def take_waiting(
    connection: sa.Connection, app: str, by: str, ids: Collection[str]
) -> list[StoredScore]:
    """Removes those that wait for these, and gives them in order. `by` is trace_id or session."""
    may_be_ours = table.c.app.is_(None) | (table.c.app == app)
    taking = table.delete().where(_WAITS, may_be_ours).returning(*_COLUMNS, table.c.key)
    found = (connection.execute(taking.where(table.c[by].in_(page))) for page in pages(ids))
    rows = sorted((row for page in found for row in page), key=lambda row: row.key)
    return [StoredScore(**dict(zip(_FIELDS, row, strict=False))) for row in rows]
