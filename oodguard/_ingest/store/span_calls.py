"""The stored calls of one OpenTelemetry trace, for a root span that arrives after them."""

from collections.abc import Collection

import sqlalchemy as sa

from oodguard._core.storable import storable_text
from oodguard._core.store.schema import pages
from oodguard._ingest.otlp.spans import Root
from oodguard._ingest.store.traces import table
from oodguard._trace.history import MADE_SESSION

# Its ending shows that a call stated no session. It may since have been linked to another's.
_UNSTATED = table.c.session.startswith(MADE_SESSION) | (table.c.ending >= 0)


def lacking_owner(connection: sa.Connection, root: Root) -> dict[int, str]:
    """By key, the app of each call that the root has something to tell."""
    lacking: list[sa.ColumnElement[bool]] = [table.c.user.is_(None)] if root.user else []
    if root.session:
        lacking.append(_UNSTATED & (table.c.session != storable_text(root.session)))
    in_trace = table.c.id.between(f"{root.trace_id}-{'0' * 16}", f"{root.trace_id}-{'f' * 16}")
    query = sa.select(table.c.key, table.c.app).where(in_trace, sa.or_(*lacking))
    return dict(connection.execute(query).all())


def name_owner(connection: sa.Connection, keys: Collection[int], root: Root) -> None:
    """The caller holds `parts.lock`."""
    stated = (("session", root.session, _UNSTATED), ("user", root.user, table.c.user.is_(None)))
    for page in pages(keys):
        for column, value, is_lacking in stated:
            if value:
                update = table.update().where(table.c.key.in_(page), is_lacking)
                connection.execute(update.values({column: storable_text(value)}))
