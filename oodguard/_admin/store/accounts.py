"""Local accounts for the dashboard, and the sessions of all who have signed in."""

from dataclasses import asdict, dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

table = sa.Table(
    "accounts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("password_hash", sa.Text),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("locked_until", UtcTime),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("issuer", sa.Text),
    sa.Column("identities", sa.JSON, nullable=False),
    sa.Column("expires_at", UtcTime, nullable=False),
)

_kept = table.c.password_hash.is_not(None)


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    role: str
    password_hash: str | None
    """None once it is removed. The row stays, so that the dashboard goes on asking for a login."""
    created_at: datetime
    failures: int = 0
    locked_until: datetime | None = None


@dataclass(frozen=True, slots=True)
class Session:
    digest: str
    name: str
    issuer: str | None
    """None for a local account."""
    identities: list[str]
    """What the issuer vouched for, in the forms that an allow-list holds."""
    expires_at: datetime


def add(connection: sa.Connection, account: Account) -> bool:
    """False if the name is in use."""
    insert = upsert(connection, table).values(asdict(account))
    revive = insert.on_conflict_do_update(
        index_elements=["name"], set_=asdict(account), where=~_kept
    )
    return connection.scalar(revive.returning(table.c.name)) is not None


def update(connection: sa.Connection, account: Account) -> None:
    connection.execute(table.update().where(table.c.name == account.name).values(asdict(account)))


def find(connection: sa.Connection, name: str, *, lock: bool = False) -> Account | None:
    query = table.select().where(table.c.name == name, _kept)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return Account(*row) if row else None


def every(connection: sa.Connection) -> list[Account]:
    query = table.select().where(_kept).order_by(table.c.name)
    return [Account(*row) for row in connection.execute(query)]


def any_made(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(table.c.name).limit(1)) is not None


def start_session(connection: sa.Connection, session: Session, now: datetime) -> None:
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
    connection.execute(sessions.insert(), asdict(session))


def find_session(connection: sa.Connection, digest: str, now: datetime) -> Session | None:
    query = sessions.select().where(sessions.c.digest == digest, sessions.c.expires_at > now)
    row = connection.execute(query).first()
    return Session(*row) if row else None


def end_session(connection: sa.Connection, digest: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.digest == digest))


def end_sessions_of(connection: sa.Connection, account: str) -> None:
    local = sessions.c.issuer.is_(None)
    connection.execute(sessions.delete().where(sessions.c.name == account, local))
