"""The rows that 0.1.0 stored, which are read as they are until they have been packed."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from oodguard._core.batches import batches
from oodguard._core.store.schema import metadata
from oodguard._ingest.store import traces
from oodguard._scoring.store import assessments

# One row while any is left: none has a key above this. They are packed from there downwards.
table = sa.Table("unpacked", metadata, sa.Column("last_key", sa.BigInteger, nullable=False))

# Each page is one transaction, for which ingest may have to wait.
PAGE = 500
_traces = traces.table.c


def last_key(connection: sa.Connection) -> int | None:
    found: int | None = connection.scalar(table.select())
    return found


def page_up_to(connection: sa.Connection, last: int) -> dict[str, list[int]]:
    """The highest keys, by app."""
    query = sa.select(_traces.key, _traces.app, traces.SIZE).where(_traces.key <= last)
    rows = connection.execute(query.order_by(_traces.key.desc()).limit(PAGE)).all()
    by_app = defaultdict(list)
    for key, app, _ in next(batches(rows, PAGE, lambda row: row.trace_size), []):
        by_app[app].append(key)
    return by_app


def pack(connection: sa.Connection, app: str, keys: Collection[int]) -> None:
    """The caller holds `erasure.lock`."""
    traces.rewrite(connection, app, {key: {} for key in keys})
    assessments.amend(connection, keys, lambda _, detail: detail)
    assessments.amend_vectors(connection, keys, lambda vector: vector)


def finish(connection: sa.Connection, first: int | None, last: int) -> None:
    """The page of these keys is packed; with no `first`, all are. In `write_moving_rows`."""
    done = table.delete() if first is None else table.update().values(last_key=first - 1)
    is_ours = connection.execute(done.where(table.c.last_key == last)).rowcount
    if is_ours and first is not None and connection.dialect.name == "sqlite":
        _close_up(connection, first, last)


def _close_up(connection: sa.Connection, first: int, last: int) -> None:
    """SQLite leaves a row that has shrunk in its page, where no new row will ever come."""
    for name, key in ("traces", "key"), ("assessments", "trace"):
        these = f"FROM {name} WHERE {key} BETWEEN {first:d} AND {last:d}"
        rows = connection.exec_driver_sql(f"SELECT * {these} ORDER BY {key}").all()
        connection.exec_driver_sql(f"DELETE {these}")
        if rows:
            insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})"
            connection.exec_driver_sql(insert, [*map(tuple, rows)])
