"""Telling a damaged database from one that is away, and reading around the damage in SQLite."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DatabaseError

_POSTGRES_CODES = ("XX001", "XX002")  # data_corrupted, index_corrupted
_ROWID = sa.literal_column("rowid", sa.BigInteger)
_STEPS_BETWEEN_LOOKS = 10_000

Row = dict[str, Any]


class GarbledError(ValueError):
    """A stored value cannot be unpacked."""


def is_damage(error: DatabaseError) -> bool:
    cause = error.orig
    if not isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlstate", None) in _POSTGRES_CODES
    # Garbled text is noticed only when Python decodes it.
    return type(cause) is sqlite3.DatabaseError or str(cause).startswith("Could not decode")


@contextmanager
def passing_over(connection: sa.Connection) -> Iterator[None]:
    """Leaves the block if it meets damage. Only SQLite's transaction is still usable then."""
    try:
        yield
    except DatabaseError as error:
        if not (is_damage(error) and connection.dialect.name == "sqlite"):
            raise
    except (ValueError, TypeError):  # A time or a JSON value that is garbled.
        if connection.dialect.name != "sqlite":
            raise


def is_sound(connection: sa.Connection, seconds: float) -> bool | None:
    """Has SQLite read every page. None if that takes too long, or it is another database."""
    driver = connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        return None
    deadline = time.monotonic() + seconds
    driver.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
    try:
        return bool(driver.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
    except sqlite3.OperationalError:
        return None
    except sqlite3.DatabaseError:
        return False
    finally:
        driver.set_progress_handler(None, 0)


class Salvage:
    """The rows of a SQLite table that can be read, a page at a time."""

    def __init__(self, connection: sa.Connection, table: sa.Table, page: int) -> None:
        self._connection, self._table, self._page = connection, table, page

    def __iter__(self) -> Iterator[list[Row]]:
        last, highest = 0, None
        while (rows := self._read(last < _ROWID)) != {}:
            if rows is not None:
                last = max(rows)
                yield list(rows.values())
                continue
            if highest is None:
                highest = self._ask(sa.func.max(_ROWID)) or 0
            # A scan ends at a damaged page, but a look-up passes only those above its own row.
            places = range(last + 1, last + 1 + self._page)
            found = [row for n in places for row in (self._read(_ROWID.in_([n])) or {}).values()]
            last = places[-1]
            yield found
            if not found and last >= highest:
                return

    def count(self) -> int | None:
        """How many rows the table had, if it or one of its indexes can still tell."""
        return self._ask(sa.func.count(_ROWID))

    def _read(self, where: sa.ColumnElement[bool]) -> dict[int, Row] | None:
        query = sa.select(_ROWID, self._table).where(where).order_by(_ROWID).limit(self._page)
        with passing_over(self._connection):
            rows, names = self._connection.execute(query).all(), self._table.c.keys()
            return {row[0]: dict(zip(names, row[1:], strict=True)) for row in rows}
        return None

    def _ask(self, figure: sa.ColumnElement[int]) -> int | None:
        name = self._table.name
        whole = sa.text("SELECT name FROM pragma_index_list(:name) WHERE NOT partial")
        indexes = self._connection.scalars(whole, {"name": name}).all()
        for way in (*(f'INDEXED BY "{index}"' for index in indexes), "NOT INDEXED"):
            with passing_over(self._connection):
                query = sa.select(figure).select_from(sa.text(f'"{name}" {way}'))
                return self._connection.scalar(query)
        return None
