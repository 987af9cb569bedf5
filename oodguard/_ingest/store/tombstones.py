"""What has been forgotten, as keyed hashes."""

import secrets
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, pages, upsert

table = sa.Table(
    "tombstones",
    metadata,
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    sa.Column("until", UtcTime, nullable=False),
)

# One row, which also keys traces' identities. It is here so that every machine and backup has it.
hash_key = sa.Table(
    "tombstone_key",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("secret", sa.LargeBinary, nullable=False),
    sa.Column("erasures", sa.BigInteger, nullable=False),
)

_SECRET = sa.select(hash_key.c.secret)
_SECRET_IF_USED = _SECRET.where(table.select().exists())


def secret(connection: sa.Connection) -> bytes | None:
    """None while there is no tombstone."""
    key: bytes | None = connection.scalar(_SECRET_IF_USED)
    return key


def ensure_secret(connection: sa.Connection) -> bytes:
    key: bytes | None = connection.scalar(_SECRET)
    if key is None:
        insert = upsert(connection, hash_key).on_conflict_do_nothing()
        connection.execute(insert, {"id": 1, "secret": secrets.token_bytes(32), "erasures": 0})
    return key or connection.execute(_SECRET).scalar_one()


def lock(connection: sa.Connection) -> bytes:
    """The key, once every writer that has looked at the tombstones without ours has committed."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE {hash_key.name} IN ACCESS EXCLUSIVE MODE")
    return ensure_secret(connection)


def erasures(connection: sa.Connection) -> int:
    """How many have been counted. In a write, it holds until the transaction ends.

    Work that copies text reads this before the text, and stores its copy only if it is unchanged.
    """
    return connection.scalar(sa.select(hash_key.c.erasures)) or 0


def count_erasure(connection: sa.Connection) -> None:
    lock(connection)
    connection.execute(hash_key.update().values(erasures=hash_key.c.erasures + 1))


def add(connection: sa.Connection, digests: Collection[bytes], until: datetime) -> None:
    insert = upsert(connection, table)
    later = insert.on_conflict_do_update(
        index_elements=["digest"],
        set_={"until": insert.excluded.until},
        where=table.c.until < insert.excluded.until,
    )
    connection.execute(later, [{"digest": digest, "until": until} for digest in digests])


def find(connection: sa.Connection, digests: Collection[bytes]) -> dict[bytes, datetime]:
    found = {}
    for page in pages(digests):
        query = table.select().where(table.c.digest.in_(page))
        found.update({row.digest: row.until for row in connection.execute(query)})
    return found
