"""Bringing a database up to this release's schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from oodguard._sdk.environment import bundled
from oodguard._trace.errors import InputError
from oodguard._version import __version__

_VERSION_TABLE = "oodguard_schema"
_POSTGRES_LOCK = int.from_bytes(b"oodguard")


def revisions() -> list[str]:
    """Oldest first. Read from the file names, since importing Alembic slows every command."""
    scripts = (bundled("migrations") / "versions").glob("[0-9]*.py")
    return sorted(script.name.partition("_")[0] for script in scripts)


def is_outdated(connection: sa.Connection, location: str) -> bool:
    current, known = _current(connection), revisions()
    if current is not None and current not in known:
        raise InputError(
            f"The database at {location} was written by a newer release of oodguard (its schema "
            f"is {current}; oodguard {__version__} knows up to {known[-1]}). Upgrade oodguard, "
            "or point OODGUARD_HOME at another folder. Nothing was changed."
        )
    return current != known[-1]


def take_a_step(connection: sa.Connection) -> None:
    """In the caller's write transaction, so that it happens whole, and only once.

    A new database is built in one step. An old one takes one for each revision, so that a process
    which is stopped keeps what it has done.
    """
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
    config = Config(attributes={"connection": connection, "version_table": _VERSION_TABLE})
    config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
    current = _current(connection)
    later = (revision for revision in revisions() if current and revision > current)
    command.upgrade(config, next(later, "head"))


def _current(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION_TABLE):
        return None
    found = connection.scalar(sa.select(sa.table(_VERSION_TABLE, sa.column("version_num"))))
    return found and str(found)


def is_oodguard_file(path: Path) -> bool:
    """Looks without touching: opening any other SQLite file as a database would add our tables."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
            return bool(file.execute(f"SELECT * FROM {_VERSION_TABLE}").fetchone())
    except sqlite3.Error:
        return False
