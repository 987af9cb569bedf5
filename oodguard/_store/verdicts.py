"""Verdicts: what a person or the application says of a trace. Rows are only ever added."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime

import sqlalchemy as sa

from oodguard._store.schema import Key, UtcTime, metadata, upsert

table = sa.Table(
    "verdicts",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("app", sa.Text),
    # No foreign key: a verdict may arrive before its trace.
    sa.Column("trace_id", sa.Text, nullable=False),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("correct", sa.Boolean),
    sa.Column("in_scope", sa.Boolean),
    sa.Column("answer", sa.Text),
    sa.Column("note", sa.Text),
    sa.UniqueConstraint("trace_id", "id"),
    sqlite_autoincrement=True,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    id: str | None = None
    """Chosen by the sender, so that a retry is known for one."""
    app: str | None = None
    """None where the sender did not say: the trace's id alone then finds it."""
    trace_id: str
    time: datetime
    author: str
    source: str = "feedback"
    """How it came."""
    correct: bool | None = None
    in_scope: bool | None = None
    answer: str | None = None
    """What the answer should have been."""
    note: str | None = None


def add(connection: sa.Connection, given: Sequence[Verdict]) -> int:
    """Returns how many were new."""
    if not given:
        return 0
    insert = upsert(connection, table).on_conflict_do_nothing().returning(table.c.key)
    return len(connection.execute(insert, [asdict(verdict) for verdict in given]).all())


def history(connection: sa.Connection, trace_id: str, app: str | None = None) -> list[Verdict]:
    """The verdicts on a trace, oldest first."""
    query = sa.select(*(table.c[each.name] for each in fields(Verdict)))
    query = query.where(table.c.trace_id == trace_id).order_by(table.c.time, table.c.key)
    if app:
        query = query.where(table.c.app.is_(None) | (table.c.app == app))
    return [Verdict(**row) for row in connection.execute(query).mappings()]
