"""What every table and query is built from, so that one schema serves SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from oodguard._trace.records import Period, as_utc

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only in a column declared as plain INTEGER, which has 64 bits.
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# Old builds of SQLite take 999 parameters in a statement.
_KEYS_A_PAGE = 500


class UtcTime(sa.TypeDecorator[datetime]):
    """An aware time in UTC, although SQLite keeps no zone and PostgreSQL answers in its own."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and as_utc(value)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and as_utc(value)


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has the `on_conflict_...` methods."""
    return _upsert(connection.dialect.name, table)


def add_up(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Inserts each row, or adds its numbers to those of the row that has its primary key."""
    if rows:
        connection.execute(_adding(connection.dialect.name, table), rows)


@cache  # Every batch needs several, and to build one takes longer than to run it.
def _adding(dialect: str, table: sa.Table) -> sa.Insert:
    insert = _upsert(dialect, table)
    sums = {c.name: c + insert.excluded[c.name] for c in table.c if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def _upsert(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def within(time: sa.ColumnElement[datetime], period: Period) -> sa.ColumnElement[bool]:
    return sa.and_(
        time >= period.since if period.since else sa.true(),
        time < period.until if period.until else sa.true(),
    )


def pages(keys: Iterable[Any]) -> Iterator[list[Any]]:
    """Lists short enough for an IN clause. Sorted, so that writers lock rows in one order."""
    ordered = sorted(keys)
    return (ordered[at : at + _KEYS_A_PAGE] for at in range(0, len(ordered), _KEYS_A_PAGE))
