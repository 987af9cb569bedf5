"""What stored assessments and review items have taken from a baseline: neighbours and topics."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from oodguard._core.store.schema import pages
from oodguard._core.vectors import Vectors
from oodguard._review.store import queue
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import quotes
from oodguard._scoring.store.packing import Detail

PAGE = 2_000
_scored = assessments.table.c


class Quoting(NamedTuple):
    trace: int
    position: int
    baseline: int
    topic: int
    neighbors: dict[str, str | None]
    """By the digest of each quote, its member's id. None where that has gone with the quote."""

    def quotes_of(self, members: Collection[str]) -> set[str]:
        return {x for x, member in self.neighbors.items() if member is None or member in members}


def after(connection: sa.Connection, app: str, position: int) -> list[Quoting]:
    """The next page of an app's scored stream."""
    columns = [_scored[name] for name in ("trace", "position", "baseline", "topic")]
    query = sa.select(*columns, *assessments.DETAIL)
    query = query.where(_scored.app == app, _scored.position > position)
    rows = connection.execute(query.order_by(_scored.position).limit(PAGE)).all()
    details = [*map(Detail.of, rows)]
    ids = {digest: each[0] for digest, each in assessments.quoted_in(connection, details).items()}
    neighbors = ({x: member or ids.get(x) for member, x, _ in each.neighbors} for each in details)
    return [
        Quoting(row.trace, row.position, row.baseline, row.topic, its)
        for row, its in zip(rows, neighbors, strict=True)
    ]


def count_quoting(rows: Sequence[Quoting], members: Collection[str]) -> int:
    return sum(len(row.quotes_of(members)) for row in rows)


def revise(
    connection: sa.Connection,
    rows: Sequence[Quoting],
    members: Collection[str],
    centers: Vectors | None,
) -> None:
    """Takes those members out of the rows' neighbours, and gives each row its nearest topic."""
    topics = [row.topic for row in rows]
    if rows and centers is not None:
        vectors = assessments.vectors(connection, [row.trace for row in rows])
        topics = np.argmax(vectors @ centers.T, axis=1).tolist() if vectors.size else topics
    pairs = zip(rows, topics, strict=True)
    if moved := [{"key": row.trace, "topic": topic} for row, topic in pairs if topic != row.topic]:
        update = assessments.table.update().where(_scored.trace == sa.bindparam("key"))
        connection.execute(update, moved)
    going = {row.trace: digests for row in rows if (digests := row.quotes_of(members))}

    def without_them(key: int, detail: Detail) -> Detail:
        return detail._replace(neighbors=[n for n in detail.neighbors if n[1] not in going[key]])

    assessments.amend(connection, going, without_them)
    delete_quotes(connection, set[str]().union(*going.values()))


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


def delete_quotes_saying(connection: sa.Connection, prompts: Collection[str]) -> None:
    for page in pages(prompts):
        connection.execute(quotes.delete().where(quotes.c.prompt.in_(page)))
