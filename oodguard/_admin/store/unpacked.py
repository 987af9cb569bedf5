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
_traces, _scored = traces.table.c, assessments.table.c


def last_key(connection: sa.Connection) -> int | None:
    found: int | None = connection.scalar(table.select())
    return found


def claim_page(connection: sa.Connection) -> dict[str, list[int]]:
    """The next keys by app, which count as done when this commits. None if another worker is on."""
    last = connection.scalar(table.select().with_for_update(skip_locked=True))
    if last is None:
        return {}
    query = sa.select(_traces.key, _traces.app, traces.SIZE).where(_traces.key <= last)
    rows = connection.execute(query.order_by(_traces.key.desc()).limit(PAGE)).all()
    page = next(batches(rows, PAGE, lambda row: row.trace_size), [])
    connection.execute(table.update().values(last_key=page[-1].key - 1) if page else table.delete())
    by_app = defaultdict(list)
    for key, app, _ in page:
        by_app[app].append(key)
    return by_app


def pack(connection: sa.Connection, app: str, keys: Collection[int]) -> None:
    """The caller holds `erasure.lock`."""
    traces.rewrite(connection, app, {key: {} for key in keys})
    assessments.amend(connection, keys, lambda _, detail: detail)
    query = sa.select(_scored.trace.label("key"), _scored.vector).where(_scored.trace.in_(keys))
    if rows := [row._asdict() for row in connection.execute(query)]:
        same = _scored.trace == sa.bindparam("key")
        connection.execute(assessments.table.update().where(same), rows)


def close_up(connection: sa.Connection, first: int, last: int) -> None:
    """Frees the room that these rows no longer need. It takes `Database.write_moving_rows`.

    SQLite leaves a row that has shrunk in its page, where no new row will ever come. PostgreSQL has
    moved it already.
    """
    if connection.dialect.name != "sqlite":
        return
    for name, key in ("traces", "key"), ("assessments", "trace"):
        these = f"FROM {name} WHERE {key} BETWEEN {first:d} AND {last:d}"
        rows = connection.exec_driver_sql(f"SELECT * {these} ORDER BY {key}").all()
        connection.exec_driver_sql(f"DELETE {these}")
        if rows:
            insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})"
            connection.exec_driver_sql(insert, [*map(tuple, rows)])
