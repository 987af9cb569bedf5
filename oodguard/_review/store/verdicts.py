"""The history of verdicts. One that is taken back is marked, never removed.

A verdict on a session is kept with one of its calls, and so is erased and expires with it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, fields
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert
from oodguard._ingest.store import traces
from oodguard._trace.verdicts import Verdict

table = sa.Table(
    "verdicts",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("app", sa.Text),
    sa.Column("trace_id", sa.Text, nullable=False),
    # Null until the trace is there: a verdict may arrive first.
    sa.Column("trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE")),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("correct", sa.Boolean),
    sa.Column("in_scope", sa.Boolean),
    sa.Column("undone_at", UtcTime),
    sa.Column("answer", sa.Text),
    sa.Column("reasoning", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("session", sa.Text),
    sa.UniqueConstraint("trace_id", "id"),
    sa.Index(None, "trace", "trace_id"),
    sa.Index(None, "source", "author", "key"),
    sqlite_autoincrement=True,
)

_VERDICTS = sa.select(*(table.c[each.name] for each in fields(Verdict))).order_by(
    table.c.time, table.c.key
)
_ANY_EARLY = sa.select(table.c.key).where(table.c.trace.is_(None)).limit(1)


def add(connection: sa.Connection, verdict: Verdict, trace: int | None) -> bool:
    """Returns False, and stores nothing, if the trace already has a verdict with that id."""
    insert = upsert(connection, table).on_conflict_do_nothing().returning(table.c.key)
    return connection.scalar(insert, asdict(verdict) | {"trace": trace}) is not None


def history(connection: sa.Connection, trace_id: str, app: str | None = None) -> list[Verdict]:
    """The verdicts on every trace with that id, oldest first."""
    return _read(connection, table.c.trace_id == trace_id, _may_be_of(app))


def before_session(connection: sa.Connection, session_id: str, app: str | None) -> list[Verdict]:
    """Those that wait for a session with that id, oldest first."""
    early = table.c.trace.is_(None) & (table.c.trace_id == "")
    return _read(connection, early, table.c.session == session_id, _may_be_of(app))


def on_sessions(connection: sa.Connection, calls: Collection[int]) -> dict[int, list[Verdict]]:
    """By call, the verdicts on its whole session that it keeps, oldest first."""
    query = _VERDICTS.add_columns(table.c.trace).where(table.c.session.is_not(None))
    found = defaultdict(list)
    for page in pages(calls):
        for row in connection.execute(query.where(table.c.trace.in_(page))).mappings():
            said = dict(row)
            found[said.pop("trace")].append(Verdict(**said))
    return found


def on_trace(connection: sa.Connection, trace: int, session: Sequence[int] = ()) -> list[Verdict]:
    """Oldest first. Given the calls of its session, with the verdicts on all of that."""
    whole = table.c.trace.in_(session) & table.c.session.is_not(None)
    return _read(
        connection, (table.c.trace == trace) | whole if session else table.c.trace == trace
    )


def attach_early(
    connection: sa.Connection, app: str, by: Literal["trace_id", "session"], keys: Mapping[str, int]
) -> set[int]:
    """Gives traces the verdicts that came before them. Returns those that got any."""
    if not keys or connection.scalar(_ANY_EARLY) is None:
        return set()
    early = table.c.trace.is_(None) & _may_be_of(app)
    if by == "session":
        early &= table.c.trace_id == ""  # So that the index is used.
    found: set[str] = set()
    for page in pages(keys):
        found.update(connection.scalars(sa.select(table.c[by]).where(early, table.c[by].in_(page))))
    for name in sorted(found):
        update = table.update().where(early, table.c[by] == name)
        connection.execute(update.values(trace=keys[name]))
    return {keys[name] for name in found}


def last_reviewed(connection: sa.Connection, author: str) -> int | None:
    """The trace of the author's newest review that still stands."""
    query = sa.select(table.c.trace).where(
        table.c.source == "review", table.c.author == author, table.c.undone_at.is_(None)
    )
    trace: int | None = connection.scalar(query.order_by(table.c.key.desc()).limit(1))
    return trace


def mark_undone(connection: sa.Connection, verdict: Verdict, now: datetime) -> int:
    """Returns the trace that it was given on."""
    update = table.update().where(table.c.trace_id == verdict.trace_id, table.c.id == verdict.id)
    done = connection.execute(update.values(undone_at=now).returning(table.c.trace))
    return int(done.scalar_one())


def _read(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Verdict]:
    return [Verdict(**row) for row in connection.execute(_VERDICTS.where(*where)).mappings()]


def _may_be_of(app: str | None) -> sa.ColumnElement[bool]:
    return table.c.app.is_(None) | (table.c.app == app) if app else sa.true()
