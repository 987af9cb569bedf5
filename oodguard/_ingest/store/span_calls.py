"""The stored calls that came from spans, for what arrives after them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from oodguard._core.storable import storable_text
from oodguard._core.store.schema import Key, metadata, pages, upsert
from oodguard._ingest.otlp.steps import Frame
from oodguard._ingest.store import pending, traces
from oodguard._ingest.store.traces import table
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.records import Trace

revised = sa.Table(
    "revised",
    metadata,
    sa.Column("trace", Key, sa.ForeignKey(table.c.key, ondelete="CASCADE"), primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
)
"""Those that were added to after they were scored, until they are scored again."""

# Its ending shows that a call stated no session. It may since have been linked to another's.
_UNSTATED = table.c.session.startswith(MADE_SESSION) | (table.c.ending >= 0)
_LACKING_OWNER = sa.select(table.c.key, table.c.app).where(
    table.c.id.between(sa.bindparam("first"), sa.bindparam("last")),
    (table.c.user.is_(None) & sa.cast(sa.bindparam("user"), sa.Text).is_not(None))
    | (_UNSTATED & (table.c.session != sa.bindparam("session"))),
)


class Known(NamedTuple):
    key: int
    identity: bytes
    received_at: datetime
    trace: Trace
    states_session: bool


def by_ids(connection: sa.Connection, app: str, ids: Collection[str]) -> dict[str | None, Known]:
    """The newest with each id."""
    more = (table.c.identity, table.c.received_at, table.c.ending)
    query: sa.Select[Any] = sa.select(*traces.COLUMNS, *more)
    # The app is checked here: in the query, SQLite may prefer its index to the id's.
    found = (connection.execute(query.where(table.c.id.in_(page))).all() for page in pages(ids))
    rows = sorted((row for page in found for row in page if row.app == app), key=lambda r: r.key)
    return {
        row.id: Known(row.key, row.identity, row.received_at, each.trace, (row.ending or -1) < 0)
        for each, row in traces.whole(connection, rows)
    }


def lacking_owner(connection: sa.Connection, root: Frame) -> dict[int, str]:
    """By key, the app of each call that the root has something to tell."""
    given = {"user": root.user, "session": root.session and storable_text(root.session)}
    ends = {"first": f"{root.trace_id}-{'0' * 16}", "last": f"{root.trace_id}-{'f' * 16}"}
    return dict(connection.execute(_LACKING_OWNER, given | ends).all())


def name_owner(connection: sa.Connection, keys: Collection[int], root: Frame) -> None:
    """The caller holds `parts.lock`."""
    stated = (("session", root.session, _UNSTATED), ("user", root.user, table.c.user.is_(None)))
    for page in pages(keys):
        for column, value, is_lacking in stated:
            if value:
                update = table.update().where(table.c.key.in_(page), is_lacking)
                connection.execute(update.values({column: storable_text(value)}))


def mark_revised(connection: sa.Connection, app: str, keys: Iterable[int]) -> None:
    if rows := [{"trace": key, "app": app} for key in keys]:
        connection.execute(upsert(connection, revised).on_conflict_do_nothing(), rows)


def next_revised(connection: sa.Connection, most: int) -> tuple[str, list[int]] | None:
    """Some of one app's, but none that a worker may still be scoring as it was."""
    queued = sa.exists().where(pending.table.c.trace == revised.c.trace)
    rows = connection.execute(revised.select().where(~queued).limit(most)).all()
    return (rows[0].app, [row.trace for row in rows if row.app == rows[0].app]) if rows else None


def unmark_revised(connection: sa.Connection, keys: Collection[int]) -> None:
    connection.execute(revised.delete().where(revised.c.trace.in_(keys)))
