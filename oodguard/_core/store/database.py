"""Opening the database, and its two kinds of transaction."""

import logging
import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DatabaseError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from oodguard._core.store import damage, heartbeats, migrate
from oodguard._core.store.write_turns import WriteTurns
from oodguard._trace.errors import DamagedError, InputError, MissingExtraError, UnavailableError

log = logging.getLogger(__name__)

WAIT_SECONDS = 15
"""The longest wait for a lock or a connection, after which the caller gets a retryable error."""

_STALLED_SECONDS = 60
"""PostgreSQL ends a write that has stood still this long, so a frozen process frees its locks."""

# For work that can be tried again, and behind which writers queue while it waits.
_BRIEF_MILLISECONDS = 50
# A row can often be changed in place on a full disk. This much needs new pages.
_TRIAL_BYTES = 2**16
# Anyone may ask for /readyz, and must not be able to keep the disk busy.
_BETWEEN_TRIALS_SECONDS = 1
_READ_ONLY, _FORBIDDEN, _LOCKED = "25006", "42501", "55P03"  # PostgreSQL's codes.

# The worker has about 25 threads that use one, mostly for a moment. The three processes of `serve`
# so stay within PostgreSQL's default of 100 connections.
_POOL = {"pool_size": 10, "max_overflow": 15}

# A peer that vanishes sends nothing, and TCP would by default wait for it for two hours.
_KEEPALIVES = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
_POSTGRES_DEFAULTS = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": 60_000, **_KEEPALIVES}


class Database:
    """Migrates itself when opened, and refuses a database from a newer release."""

    def __init__(self, place: str | Path) -> None:
        """`place` is a URL, or a SQLite file, whose path may hold what a URL cannot."""
        url = (
            _parse(place)
            if isinstance(place, str)
            else sa.URL.create("sqlite", database=str(place))
        )
        self.engine = self._snapshots = _create_engine(url)
        if not self.file:
            self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._next_trial, self._damage_noted = 0.0, False
        self._refusal: str | None = None
        self._turns = WriteTurns()
        _forget_connections_after_fork(self.engine)
        while self._is_outdated():
            try:
                with self.write() as connection:
                    migrate.take_a_step(connection)
            except UnavailableError as error:
                if not _is_lock(error.__cause__):
                    raise
                log.warning("Waiting for another process, which has %s locked.", self.location)

    @property
    def location(self) -> str:
        """Where the database is, with no password."""
        url = self.engine.url
        if url.get_backend_name() == "sqlite":
            return str(url.database)
        return url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    @property
    def file(self) -> Path | None:
        return Path(self.location) if self.engine.dialect.name == "sqlite" else None

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Sees one snapshot, so a trace's shared texts are there for as long as its row is."""
        with self._transaction(sqlite_begin="BEGIN", snapshot=True) as connection:
            yield connection
            if self.engine.dialect.name == "sqlite":
                connection.rollback()  # It cannot commit once it has passed over damage.

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Commits at the end of the block. Keep it short: SQLite has one writer at a time."""
        # A transaction that asks for the lock only after reading would fail at once, not wait.
        with self._turn(), self._transaction(sqlite_begin="BEGIN IMMEDIATE") as connection:
            if connection.dialect.name == "postgresql":
                # Not for reads, which block no one and may be feeding a slow pipe.
                connection.exec_driver_sql(
                    f"SET LOCAL idle_in_transaction_session_timeout = '{_STALLED_SECONDS}s'"
                )
            yield connection

    @contextmanager
    def write_moving_rows(self) -> Iterator[sa.Connection]:
        """A write in which SQLite can delete a row and put it back, and its dependents stay."""
        with self._transaction(sqlite_begin=None) as connection:
            if self.file:
                connection.detach()  # So that nobody else gets it as it is left.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def wipe_free_space(self) -> None:
        """SQLite leaves deleted rows in free pages and in its log. This rewrites both."""
        if self.engine.dialect.name != "sqlite":
            return
        with self._transaction(sqlite_begin=None) as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise UnavailableError(
                    f"The rows are deleted, but a long read keeps old pages in {self.location}. "
                    "Run this again when the export or backup has ended."
                )

    def empty_log(self) -> None:
        """Takes old copies of pages out of SQLite's log, unless that means waiting for a reader."""
        if self.engine.dialect.name != "sqlite":
            return
        with self._impatient() as connection:  # Writers wait for as long as the checkpoint does.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def why_unwritable(self) -> str | None:
        """Tries a write. A database that is only busy keeps its last answer."""
        with self.read():  # One that is away raises.
            if time.monotonic() < self._next_trial:
                return self._refusal
        try:
            with self._impatient() as connection:
                if self.file:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                heartbeats.try_writing(connection, _TRIAL_BYTES)
            self._refusal = None
        except UnavailableError as error:
            if not _was_answered(error.__cause__):
                raise
            if not _is_lock(error.__cause__):
                self._refusal = _cause_of(error.__cause__)
        self._next_trial = time.monotonic() + _BETWEEN_TRIALS_SECONDS
        return self._refusal

    def bytes_used_and_reusable(self) -> tuple[int, int]:
        """Of SQLite's file, in which deleted rows leave pages for new ones."""
        with self.read() as connection:
            size, pages, free = (
                connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("page_size", "page_count", "freelist_count")
            )
        return size * (pages - free), size * free

    def note_damage(self) -> DamagedError:
        """Leaves word in the file for other processes, and returns the error that tells of it."""
        if not self.file:
            return DamagedError(
                f"The database at {self.location} is damaged. Its server's log names the table or "
                "index: rebuild that, or restore a backup."
            )
        error = DamagedError(
            f"{self.location} is damaged or is not a database. Stop oodguard, save what can be "
            "read with `oodguard database backup FILE`, move the database and its -wal and -shm "
            "files away, and run `oodguard database restore FILE`, or restore an earlier backup."
        )
        if not self._damage_noted:
            self._damage_noted = True
            word = heartbeats.Heartbeat(heartbeats.DAMAGE, datetime.now(UTC), str(error))
            with suppress(UnavailableError), self.write() as connection:
                heartbeats.record(connection, word)
        return error

    def close(self) -> None:
        self.engine.dispose()

    def _is_outdated(self) -> bool:
        with self.read() as connection:
            return migrate.is_outdated(connection, self.location)

    def _turn(self) -> AbstractContextManager[None]:
        return self._turns.turn(WAIT_SECONDS) if self.file else nullcontext()

    @contextmanager
    def _transaction(
        self, sqlite_begin: str | None, *, snapshot: bool = False
    ) -> Iterator[sa.Connection]:
        try:
            with (self._snapshots if snapshot else self.engine).begin() as connection:
                if sqlite_begin and connection.dialect.name == "sqlite":
                    connection.exec_driver_sql(sqlite_begin)
                yield connection
        except damage.GarbledError:
            raise self.note_damage() from None
        except (DatabaseError, InterfaceError, PoolTimeoutError) as error:
            if isinstance(error, DatabaseError) and damage.is_damage(error):
                raise self.note_damage() from None  # The cause may quote a user's text.
            if not _is_outage(error):
                raise
            self._next_trial = 0
            raise UnavailableError(
                f"The database at {self.location} is not available: {_cause_of(error)}. "
                "Check that it is running and has free disk space, then try again."
            ) from error

    @contextmanager
    def _impatient(self) -> Iterator[sa.Connection]:
        """A connection that hardly waits for a lock. On SQLite no transaction has begun."""
        with self._transaction(sqlite_begin=None) as connection:
            if not self.file:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_BRIEF_MILLISECONDS}")
                yield connection
                return
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BRIEF_MILLISECONDS}")
            try:
                yield connection
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")


def _is_outage(error: Exception) -> bool:
    if isinstance(error, OperationalError) or not isinstance(error, DatabaseError):
        return True
    code = getattr(error.orig, "sqlstate", None)
    return error.connection_invalidated or code in (_READ_ONLY, _FORBIDDEN)


def _was_answered(error: BaseException | None) -> bool:
    """Whether the database itself said no, as against a connection that broke or never came."""
    if not isinstance(error, DatabaseError) or error.connection_invalidated:
        return False
    return isinstance(error.orig, sqlite3.Error) or bool(getattr(error.orig, "sqlstate", None))


def _is_lock(error: BaseException | None) -> bool:
    cause = getattr(error, "orig", None)
    busy = getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return busy or getattr(cause, "sqlstate", None) == _LOCKED


def _cause_of(error: BaseException | None) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InputError(
        "database_url must look like postgresql://user:password@host/name or sqlite:///path.db"
    )


def _create_engine(url: sa.URL) -> sa.Engine:
    # Parameters are users' text, which must stay out of error messages and so out of logs.
    options = {"hide_parameters": True, "pool_timeout": WAIT_SECONDS, **_POOL}
    if url.get_backend_name() == "sqlite":
        _create_private_file(Path(str(url.database)))
        engine = sa.create_engine(url, connect_args={"timeout": WAIT_SECONDS}, **options)
        sa.event.listen(engine, "connect", _prepare_sqlite)
        return engine
    unstated = {name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query}
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, connect_args=unstated, **options)
    except ImportError:
        raise MissingExtraError("PostgreSQL", "postgres") from None
    sa.event.listen(engine, "connect", _prepare_postgres)
    return engine


def _create_private_file(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise InputError(
            f"Cannot create {path}: {error.strerror}. Set OODGUARD_HOME to a writable folder."
        ) from None


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # Database begins transactions itself.
    # For a new file. Rows have about 1 kB, so a page of 4 kB is left with an eighth of it empty.
    connection.execute("PRAGMA page_size = 8192")
    connection.execute("PRAGMA foreign_keys = ON")
    # Deleted text is overwritten with zeros. Only some builds of SQLite do that by default.
    connection.execute("PRAGMA secure_delete = ON")
    # Entering WAL mode ignores the busy timeout, and processes may open a new file together.
    give_up = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.05)


def _prepare_postgres(connection: DBAPIConnection, _record: object) -> None:
    keepalives = "".join(f"; SET tcp_{name} = {value}" for name, value in _KEEPALIVES.items())
    connection.cursor().execute(f"SET lock_timeout = '{WAIT_SECONDS}s'{keepalives}")
    connection.commit()


def _forget_connections_after_fork(engine: sa.Engine) -> None:
    """A connection used on both sides of a fork corrupts its stream or its file locks."""
    reference = weakref.ref(engine)

    def forget() -> None:
        if (alive := reference()) is not None:
            alive.dispose(close=False)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forget)
