"""The messages, tools, passages and chunks of text that traces share, each stored once for an app.

A part counts its uses by traces and by other parts, and goes in the transaction that ends its last.
Whoever takes one up holds the app's `lock`, and whoever lets go holds it alone, so a part cannot go
while it is being taken up.

Writers that share the lock never wait for one another here, although all may have the same system
prompt. One of them at a time changes the table. The others note their uses in `uncounted`, and keep
a text that is not yet a part in their own rows.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa

from oodguard._core.parts import Joined, Part, children, join, join_texts
from oodguard._core.storable import digest as plain_digest
from oodguard._core.store.packed import PackedText
from oodguard._core.store.schema import metadata, pages, upsert
from oodguard._ingest.store import tombstones
from oodguard._trace.memo import Recent

table = sa.Table(
    "parts",
    metadata,
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("uses", sa.BigInteger, nullable=False),
    sa.Column("item", PackedText),
    sa.Column("children", sa.LargeBinary),
)
uncounted = sa.Table(
    "uncounted_uses",
    metadata,
    sa.Column("digest", sa.LargeBinary, nullable=False, index=True),
    sa.Column("uses", sa.BigInteger, nullable=False),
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
    if connection.dialect.name != "postgresql":
        return
    if shared:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_lock_number(app))))
    else:  # The right to change too, since the writer before may let go of that one later.
        both = _lock_number(app), _right_to_change(app)
        connection.execute(sa.select(*map(sa.func.pg_advisory_xact_lock, both)))


def usable(connection: sa.Connection, app: str, roots: Collection[bytes]) -> Collection[bytes]:
    """Those that this transaction can `add`."""
    if _may_change(connection, app):
        return roots
    query = sa.select(table.c.digest).where(_THESE)
    return {x for page in pages(roots) for x in connection.scalars(query, {"digests": page})}


def add(
    connection: sa.Connection, app: str, roots: Iterable[bytes], parts: Mapping[bytes, Part]
) -> None:
    """Counts a use of each root. Only the children of a part that is new are looked at."""
    if not (taken := Counter(roots)):
        return
    if not _may_change(connection, app):
        connection.execute(uncounted.insert(), [{"digest": x, "uses": n} for x, n in taken.items()])
        return
    if connection.dialect.name == "postgresql":
        _catch_up(connection, taken)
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

    _descend(taken.elements(), new_among)


def release(connection: sa.Connection, roots: Iterable[bytes]) -> None:
    """Ends a use of each root, and deletes what nothing uses any more."""

    def deleted_among(uses: Counter[bytes]) -> list[Part]:
        _catch_up(connection, uses)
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

    connection.execute(uncounted.delete())
    connection.execute(table.update().values(uses=0))
    for page in roots:
        _descend(page, first_used_among)
    connection.execute(table.delete().where(table.c.uses == 0))


def lists(connection: sa.Connection, roots: Iterable[bytes]) -> dict[bytes, Joined]:
    """In a write on PostgreSQL, without `lock`, that of a trace just deleted may not be whole."""
    return join(roots, partial(_fetch, connection), _cache)


def texts(connection: sa.Connection, roots: Iterable[bytes]) -> dict[bytes, str]:
    return join_texts(roots, partial(_fetch, connection), _cache)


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


def _lock_number(name: str) -> sa.BindParameter[int]:
    return sa.literal(int.from_bytes(plain_digest(name)[:8], signed=True), sa.BigInteger)


def _right_to_change(app: str) -> sa.BindParameter[int]:
    return _lock_number(f" parts of {app}")


def _may_change(connection: sa.Connection, app: str) -> bool:
    """Without waiting. Once it is true it stays so, and it is for one who holds `lock` alone."""
    if connection.dialect.name != "postgresql":
        return True
    take = sa.func.pg_try_advisory_xact_lock(_right_to_change(app))
    return bool(connection.scalar(sa.select(take)))


def _catch_up(connection: sa.Connection, digests: Collection[bytes]) -> None:
    noted = uncounted.delete().returning(uncounted.c.digest, uncounted.c.uses)
    uses = Counter[bytes]()
    for page in pages(digests):
        for digest, more in connection.execute(noted.where(uncounted.c.digest.in_(page))):
            uses[digest] += more
    if uses:
        connection.execute(_COUNT, [{"name": name, "change": n} for name, n in uses.items()])


def _fetch(connection: sa.Connection, digests: Collection[bytes]) -> dict[bytes, Part]:
    rows = (row for page in pages(digests) for row in connection.execute(_READ, {"digests": page}))
    return {digest: item or below for digest, item, below in rows}


def _descend(roots: Iterable[bytes], step: Callable[[Counter[bytes]], Iterable[Part]]) -> None:
    """Hands `step` the roots, and then the children of the parts that it returns, by levels."""
    uses = Counter(roots)
    while uses:
        uses = Counter(child for part in step(uses) if part for child in children(part))
