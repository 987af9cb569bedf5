"""What stored assessments and review items have taken from a baseline: neighbours and topics."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from oodguard._core.store.schema import pages
from oodguard._core.vectors import Vectors
from oodguard._review.store import queue
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import quotes

PAGE = 2_000
_scored = assessments.table.c


def after(connection: sa.Connection, app: str, position: int) -> Sequence[sa.Row[Any]]:
    """The next page of an app's scored stream."""
    columns = [_scored[name] for name in ("trace", "position", "baseline", "topic", "neighbors")]
    query = sa.select(*columns).where(_scored.app == app, _scored.position > position)
    return connection.execute(query.order_by(_scored.position).limit(PAGE)).all()


def count_quoting(rows: Sequence[sa.Row[Any]], members: Collection[str]) -> int:
    return sum(member in members for row in rows for member, _, _ in row.neighbors)


def revise(
    connection: sa.Connection,
    rows: Sequence[sa.Row[Any]],
    members: Collection[str],
    centers: Vectors | None,
) -> None:
    """Takes those members out of the rows' neighbours, and gives each row its nearest topic."""
    topics = [row.topic for row in rows]
    if rows and centers is not None:
        vectors = assessments.vectors(connection, [row.trace for row in rows])
        topics = np.argmax(vectors @ centers.T, axis=1).tolist() if vectors.size else topics
    changes = [
        {"key": row.trace, "topic": topic, "neighbors": kept}
        for row, topic in zip(rows, topics, strict=True)
        if (kept := [each for each in row.neighbors if each[0] not in members]) != row.neighbors
        or topic != row.topic
    ]
    if changes:
        update = assessments.table.update().where(_scored.trace == sa.bindparam("key"))
        connection.execute(update, changes)
    delete_quotes(connection, {n[1] for row in rows for n in row.neighbors if n[0] in members})


def revise_items(
    connection: sa.Connection, app: str, version: int, keywords: Sequence[Sequence[str]]
) -> None:
    """Gives review items their assessments' topics, with those topics' keywords."""
    query = sa.select(_scored.trace, _scored.topic).join_from(
        queue.table, assessments.table, _scored.trace == queue.table.c.trace
    )
    query = query.where(queue.table.c.app == app, _scored.baseline == version)
    for key, topic in connection.execute(query).all():
        queue.update(
            connection, [key], topic=topic, keywords=[*keywords[topic]] if keywords else []
        )


def quote_digests(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(quotes.c.digest)))


def delete_quotes(connection: sa.Connection, digests: Collection[str]) -> None:
    for page in pages(digests):
        connection.execute(quotes.delete().where(quotes.c.digest.in_(page)))
