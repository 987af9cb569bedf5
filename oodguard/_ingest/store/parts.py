"""The messages, tools and passages that traces share, each stored once for an app.

A part counts its uses by traces and by other parts, and goes in the transaction that ends its last.
Whoever changes a count holds the app's `lock`, so a part cannot go while it is being taken up.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa

from oodguard._core.parts import Joined, Part, children, join
from oodguard._core.storable import digest as plain_digest
from oodguard._core.store.schema import metadata, pages, upsert
from oodguard._ingest.store import tombstones
from oodguard._trace.memo import Recent

table = sa.Table(
    "parts",
    metadata,
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("uses", sa.BigInteger, nullable=False),
    sa.Column("item", sa.Text),
    sa.Column("children", sa.LargeBinary),
)

_THESE = table.c.digest.in_(sa.bindparam("digests", expanding=True))
_READ = sa.select(table.c.digest, table.c.item, table.c.children).where(_THESE)
_COUNT = table.update().where(table.c.digest == sa.bindparam("name"))
_COUNT = _COUNT.values(uses=table.c.uses + sa.bindparam("change"))
# A digest stands for its content in every database, so nothing here can go out of date.
_cache = Recent[Joined]()


def app_key(connection: sa.Connection, app: str) -> bytes:
    """Keys the digests of an app's text. Needs a write transaction."""
    return hashlib.blake2b(app.encode(), key=tombstones.ensure_secret(connection)).digest()


def lock(connection: sa.Connection, app: str, *, shared: bool = False) -> None:
    """Until the transaction ends. Take it before `apps.lock`. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        take = sa.func.pg_advisory_xact_lock_shared if shared else sa.func.pg_advisory_xact_lock
        number = int.from_bytes(plain_digest(app)[:8], signed=True)
        connection.execute(sa.select(take(sa.literal(number, sa.BigInteger))))


def add(connection: sa.Connection, roots: Iterable[bytes], parts: Mapping[bytes, Part]) -> None:
    """Counts a use of each root. Only the children of a part that is new are looked at."""
    insert = upsert(connection, table)
    statement = insert.on_conflict_do_update(
        index_elements=["digest"], set_={"uses": table.c.uses + insert.excluded.uses}
    ).returning(table.c.digest, table.c.uses)

    def row(digest: bytes, uses: int) -> dict[str, Any]:
        part = parts[digest]
        item, below = (part, None) if isinstance(part, str) else (None, part)
        return {"digest": digest, "uses": uses, "item": item, "children": below}

    def new_among(uses: Counter[bytes]) -> list[Part]:
        counted = connection.execute(statement, [row(*each) for each in uses.items()])
        return [parts[digest] for digest, total in counted if total == uses[digest]]

    _descend(roots, new_among)


def release(connection: sa.Connection, roots: Iterable[bytes]) -> None:
    """Ends a use of each root, and deletes what nothing uses any more."""

    def deleted_among(uses: Counter[bytes]) -> list[Part]:
        connection.execute(_COUNT, [{"name": name, "change": -n} for name, n in uses.items()])
        unused = table.delete().where(_THESE, table.c.uses <= 0).returning(table.c.children)
        return [x for page in pages(uses) for x in connection.scalars(unused, {"digests": page})]

    _descend(roots, deleted_among)


def count_again(connection: sa.Connection, roots: Iterable[Iterable[bytes]]) -> None:
    """From every trace's roots, a page at a time. For a copy that has lost rows to damage."""

    def first_used_among(uses: Counter[bytes]) -> list[Part]:
        unused = sa.select(table.c.children).where(_THESE, table.c.uses == 0)
        first = [x for page in pages(uses) for x in connection.scalars(unused, {"digests": page})]
        connection.execute(_COUNT, [{"name": name, "change": n} for name, n in uses.items()])
        return first

    connection.execute(table.update().values(uses=0))
    for page in roots:
        _descend(page, first_used_among)
    connection.execute(table.delete().where(table.c.uses == 0))


def lists(connection: sa.Connection, roots: Iterable[bytes]) -> dict[bytes, Joined]:
    """On PostgreSQL, that of a trace that has just been deleted may not be whole."""
    return join(roots, partial(_fetch, connection), _cache)


def holding(
    connection: sa.Connection, roots: Iterable[bytes], is_wanted: Callable[[Any], bool]
) -> set[bytes]:
    """The roots whose lists have a wanted item. One that they share is one object, asked once."""
    found = {root: joined.items for root, joined in lists(connection, roots).items()}
    distinct: dict[int, Any] = {}
    for items in found.values():
        distinct.update(zip(map(id, items), items, strict=True))
    wanted = {place for place, item in distinct.items() if is_wanted(item)}
    return {root for root, items in found.items() if not wanted.isdisjoint(map(id, items))}


def _fetch(connection: sa.Connection, digests: Collection[bytes]) -> dict[bytes, Part]:
    rows = (row for page in pages(digests) for row in connection.execute(_READ, {"digests": page}))
    return {digest: item or below for digest, item, below in rows}


def _descend(roots: Iterable[bytes], step: Callable[[Counter[bytes]], Iterable[Part]]) -> None:
    """Hands `step` the roots, and then the children of the parts that it returns, by levels."""
    uses = Counter(roots)
    while uses:
        uses = Counter(child for part in step(uses) if part for child in children(part))
