"""API tokens. Only a secret's digest is kept, and a revoked token's row stays."""

from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("scopes", sa.JSON, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("revoked_at", UtcTime),
    sa.Index(
        None,
        "name",
        unique=True,
        sqlite_where=sa.text("revoked_at IS NULL"),
        postgresql_where=sa.text("revoked_at IS NULL"),
    ),
)

_active = table.c.revoked_at.is_(None)
_FIELDS = (table.c.name, table.c.scopes, table.c.created_at, table.c.revoked_at)
_BY_DIGEST = sa.select(*_FIELDS).where(table.c.digest == sa.bindparam("digest"), _active)
_ANY = sa.select(table.c.name).limit(1)


@dataclass(frozen=True, slots=True)
class Token:
    name: str
    scopes: list[str]
    created_at: datetime
    revoked_at: datetime | None = None


def add(connection: sa.Connection, token: Token, digest: str) -> bool:
    """False if an active token has the name."""
    insert = upsert(connection, table).values(asdict(token) | {"digest": digest})
    return connection.scalar(insert.on_conflict_do_nothing().returning(table.c.name)) is not None


def find_active(connection: sa.Connection, digest: str) -> Token | None:
    row = connection.execute(_BY_DIGEST, {"digest": digest}).first()
    return Token(*row) if row else None


def every(connection: sa.Connection) -> list[Token]:
    rows = connection.execute(sa.select(*_FIELDS).order_by(table.c.created_at))
    return [Token(*row) for row in rows]


def any_made(connection: sa.Connection) -> bool:
    return connection.scalar(_ANY) is not None


def revoke(connection: sa.Connection, name: str, now: datetime) -> Token | None:
    update = table.update().where(table.c.name == name, _active).values(revoked_at=now)
    row = connection.execute(update.returning(*_FIELDS)).first()
    return Token(*row) if row else None
