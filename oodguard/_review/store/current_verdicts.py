"""Each judged trace's current verdict, kept beside the history so that readers need no rules."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, within
from oodguard._ingest.store import traces
from oodguard._review.rules.precedence import CurrentVerdict
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period, Trace

table = sa.Table(
    "current_verdicts",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("correct", sa.Boolean),
    sa.Column("in_scope", sa.Boolean),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("volunteered", sa.Boolean, nullable=False),
    sa.Column("answer", sa.Text),
    sa.Column("reasoning", sa.Text),
    sa.Column("whole_session", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "app", "source", "trace"),
)

_NAMES = [each.name for each in fields(CurrentVerdict)]
COLUMNS = [table.c[name].label(f"verdict_{name}") for name in _NAMES]


@dataclass(frozen=True, slots=True)
class Judged:
    key: int
    trace: Trace
    verdict: CurrentVerdict


def add(connection: sa.Connection, app: str, by_key: Mapping[int, CurrentVerdict]) -> None:
    rows = [
        {"trace": key, "app": app} | {name: getattr(verdict, name) for name in _NAMES}
        for key, verdict in by_key.items()
    ]
    if rows:
        connection.execute(table.insert(), rows)


def remove(connection: sa.Connection, key: int) -> None:
    connection.execute(table.delete().where(table.c.trace == key))


def by_keys(connection: sa.Connection, keys: Collection[int]) -> dict[int, CurrentVerdict]:
    query = sa.select(table.c.trace, *COLUMNS).where(table.c.trace.in_(list(keys)))
    return {row.trace: from_row(row) for row in connection.execute(query)}


def stream(connection: sa.Connection, app: str, period: Period) -> Iterator[Judged]:
    """The judged traces, scored or not, in order of time and in flat memory."""
    query = sa.select(*traces.COLUMNS, *COLUMNS).join_from(table, traces.table)
    query = query.where(traces.table.c.app == app, within(traces.table.c.time, period))
    for stored, row in traces.whole(connection, traces.in_time_order(connection, query)):
        yield Judged(stored.key, stored.trace, from_row(row))


def newest_scored(connection: sa.Connection, app: str, source: str, limit: int) -> list[int]:
    """The keys of scored traces that the source has called right or wrong."""
    query = sa.select(table.c.trace).where(
        table.c.app == app,
        table.c.source == source,
        table.c.correct.is_not(None),
        sa.exists().where(assessments.table.c.trace == table.c.trace),
    )
    return list(connection.scalars(query.order_by(table.c.trace.desc()).limit(limit)))


def is_judged(key: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """Whether the trace is known to be right or wrong."""
    return sa.exists().where(table.c.trace == key, table.c.correct.is_not(None))


def from_row(row: sa.Row[Any]) -> CurrentVerdict:
    """Reads a row that ends with `COLUMNS`."""
    return CurrentVerdict(**dict(zip(_NAMES, row[-len(_NAMES) :], strict=True)))
