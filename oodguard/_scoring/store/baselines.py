"""Stored baselines."""

import hashlib
import sqlite3
from dataclasses import asdict, dataclass, fields
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.schema import UtcTime, metadata

table = sa.Table(
    "baselines",
    metadata,
    sa.Column("app", sa.Text, sa.ForeignKey(apps.table.c.name), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("provisional", sa.Boolean, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("flag_rate", sa.Double, nullable=False),
    sa.Column("embedder", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("archive", sa.LargeBinary, nullable=False),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class BaselineInfo:
    """What can be said of a baseline without loading it."""

    app: str
    version: int
    created_at: datetime
    provisional: bool
    """Made by the worker from under a week of traffic, and still growing."""
    source: str
    size: int
    """0 for one that `forget` has erased. Its row stays, so that its version is not reused."""
    flag_rate: float
    """The share of usual traffic that it promises to flag at most."""
    embedder: str
    digest: str
    """Of the archive, so that a process can tell whether its loaded copy is current."""


_INFO = sa.select(*(table.c[each.name] for each in fields(BaselineInfo)))


def digest_of(archive: bytes) -> str:
    return hashlib.sha256(archive).hexdigest()


def add(connection: sa.Connection, info: BaselineInfo, archive: bytes) -> None:
    driver = connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        connection.execute(table.insert(), asdict(info) | {"archive": archive})
        return
    # SQLite would hold two more copies of a parameter, and an archive may have 500 MiB.
    insert = table.insert().values(**asdict(info), archive=sa.func.zeroblob(len(archive)))
    with driver.blobopen(table.name, "archive", connection.execute(insert).lastrowid) as blob:
        blob.write(archive)


def replace(connection: sa.Connection, old: BaselineInfo, new: BaselineInfo, data: bytes) -> bool:
    """False if it has changed since `old` was read."""
    same = (table.c[name] == getattr(old, name) for name in ("app", "version", "digest"))
    update = table.update().where(*same).values(asdict(new) | {"archive": data})
    return connection.execute(update).rowcount == 1


def settle(connection: sa.Connection, app: str, version: int) -> None:
    update = table.update().where(table.c.app == app, table.c.version == version)
    connection.execute(update.values(provisional=False))


def latest_version(connection: sa.Connection, app: str) -> int:
    """0 where the app has no baseline."""
    return connection.scalar(sa.select(sa.func.max(table.c.version)).where(table.c.app == app)) or 0


def every(connection: sa.Connection, app: str) -> list[BaselineInfo]:
    rows = connection.execute(_INFO.where(table.c.app == app).order_by(table.c.version))
    return [BaselineInfo(**row) for row in rows.mappings()]


_ONE = _INFO.where(table.c.app == sa.bindparam("app"), table.c.version == sa.bindparam("version"))
_ACTIVE = _INFO.join(apps.table).where(
    table.c.app == sa.bindparam("app"), table.c.version == apps.table.c.baseline
)


def find(connection: sa.Connection, app: str, version: int | None = None) -> BaselineInfo | None:
    """That version, or the active one."""
    if version is not None and not 0 < version < 2**31:  # It would overflow the column.
        return None
    query = _ACTIVE if version is None else _ONE
    row = connection.execute(query, {"app": app, "version": version}).mappings().first()
    return BaselineInfo(**row) if row else None


def archive(connection: sa.Connection, app: str, version: int) -> bytes:
    query = sa.select(table.c.archive).where(table.c.app == app, table.c.version == version)
    data: bytes = connection.execute(query).scalar_one()
    return data
