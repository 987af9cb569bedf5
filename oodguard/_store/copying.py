"""Copying every table from one database to another, of either kind."""

import sqlalchemy as sa

from oodguard._records import Advance
from oodguard._store import baselines, heartbeats, leases, responses
from oodguard._store.catalog import all_tables

# They tell of the processes that ran on a database, not of its data.
_NOT_COPIED = (heartbeats.table, leases.table, responses.table)
_PAGE = 500


def _tables() -> list[sa.Table]:
    return [table for table in all_tables().sorted_tables if table not in _NOT_COPIED]


def is_empty(connection: sa.Connection) -> bool:
    # Even an export of nothing is logged. Entries have random ids, so two logs merge.
    tables = (table for table in _tables() if table.name != "audit_log")
    return not any(connection.scalar(sa.select(table.select().exists())) for table in tables)


def copy_all(
    source: sa.Connection, target: sa.Connection, advance: Advance | None
) -> dict[str, int]:
    """From one snapshot, in flat memory. `source` must not have run a query yet."""
    if source.dialect.name == "postgresql":
        source.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    return {table.name: _copy(table, source, target, advance) for table in _tables()}


def _copy(
    table: sa.Table, source: sa.Connection, target: sa.Connection, advance: Advance | None
) -> int:
    page = 1 if table is baselines.table else _PAGE  # One archive can take hundreds of megabytes.
    copied = 0
    with source.execute(table.select().execution_options(yield_per=page)) as result:
        for rows in result.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
            copied += len(rows)
            if advance:
                advance(len(rows))
    key = table.autoincrement_column
    if copied and key is not None and target.dialect.name == "postgresql":
        # Rows came with their keys, so the sequence has not moved and would hand them out again.
        sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
    return copied
