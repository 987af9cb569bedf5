"""The live traces that a sample left out. The mark stays once they are scored."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from oodguard._core.store.schema import Key, metadata, upsert
from oodguard._ingest.sessions.linking import LONGEST_SESSION
from oodguard._ingest.store import traces

table = sa.Table(
    "deferred",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
)


class Earlier(NamedTuple):
    """A session's calls before a given one, counted up to `LONGEST_SESSION`."""

    calls: int = 0
    deferred: int = 0

    @property
    def is_endless(self) -> bool:
        return self.calls >= LONGEST_SESSION


def add(connection: sa.Connection, keys: Collection[int]) -> None:
    """A queue that was rebuilt after damage holds some that are marked already."""
    if keys:
        insert = upsert(connection, table).on_conflict_do_nothing()
        connection.execute(insert, [{"trace": key} for key in keys])


def has(key: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return sa.exists().where(table.c.trace == key)


def earlier_calls(connection: sa.Connection, app: str, keys: Collection[int]) -> dict[str, Earlier]:
    """For each session that has any, before the first of its traces among these."""
    if connection.dialect.name == "postgresql":
        # It takes every session for a long one, and so would compile the query at each call.
        connection.exec_driver_sql("SET LOCAL jit = off")
    stored = traces.table.c
    firsts = sa.select(stored.session, sa.func.min(stored.key).label("key"))
    first = firsts.where(stored.key.in_(keys)).group_by(stored.session).subquery()
    before = traces.of_a_session(app, first.c.session).where(stored.key < first.c.key)
    calls = before.limit(LONGEST_SESSION).correlate(first).subquery()
    # One look for each call. Given a join, PostgreSQL may read the whole table.
    mark = sa.select(table.c.trace).where(table.c.trace == calls.c.key).scalar_subquery()
    counts = (sa.select(sa.func.count(each)).select_from(calls) for each in (calls.c.key, mark))
    rows = connection.execute(sa.select(first.c.session, *(c.scalar_subquery() for c in counts)))
    return {session: Earlier(count, left_out) for session, count, left_out in rows if count}
