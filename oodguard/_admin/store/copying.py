"""Copying every table from one database to another, of either kind."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from oodguard._admin.store import responses
from oodguard._core.store import apps, heartbeats, leases
from oodguard._core.store.damage import Row, Salvage
from oodguard._core.store.schema import metadata
from oodguard._ingest.store import parts, pending, traces
from oodguard._scoring.store import assessments, baselines
from oodguard._trace.records import Advance

# They tell of the processes that ran on a database, not of its data.
_NOT_COPIED = (heartbeats.table, leases.table, responses.table)
_PAGE = 500
# One archive can take hundreds of megabytes, and one text several.
_SHORT_PAGES = {baselines.table: 1, traces.table: traces.FETCHED, parts.table: traces.FETCHED}


def all_tables() -> sa.MetaData:
    root = Path(__file__).parents[2]
    for path in [*root.rglob("store.py"), *root.rglob("store/[!_]*.py")]:
        importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
    return metadata


def _tables() -> list[sa.Table]:
    return [table for table in all_tables().sorted_tables if table not in _NOT_COPIED]


def is_empty(connection: sa.Connection) -> bool:
    # Even an export of nothing is logged. Entries have random ids, so two logs merge.
    tables = (table for table in _tables() if table.name != "audit_log")
    return not any(connection.scalar(sa.select(table.select().exists())) for table in tables)


@dataclass(frozen=True, slots=True)
class Copied:
    rows: dict[str, int]
    lost: dict[str, int | None]
    """By table, the rows that were damaged or belonged to one that was. None if uncounted."""


def copy_all(source: sa.Connection, target: sa.Connection, advance: Advance | None) -> Copied:
    """In flat memory. `source` is a `read`, and so one snapshot."""
    done = Copied({}, {})
    for table in _tables():
        _copy(table, source, target, advance, done)
    if apps.table.name in done.lost:
        _restore_positions(target)
    if pending.table.name in done.lost:
        _queue_unscored(target)
    if done.lost.keys() & {traces.table.name, parts.table.name}:
        # Else `forget` would leave the messages that a lost trace is counted as using.
        parts.count_again(target, traces.every_root(target))
    return done


def _copy(
    table: sa.Table,
    source: sa.Connection,
    target: sa.Connection,
    advance: Advance | None,
    done: Copied,
) -> None:
    page = _SHORT_PAGES.get(table, _PAGE)
    salvage = Salvage(source, table, page) if source.dialect.name == "sqlite" else None
    read = copied = 0
    for rows in salvage or _pages(source, table, page):
        if apps.table.name in done.lost:
            _stand_in_for_apps(target, table, rows)
        read, copied = read + len(rows), copied + _insert(target, table, rows)
        if advance:
            advance(len(rows))
    had = salvage.count() if salvage else read
    done.rows[table.name] = copied
    if had is None or max(had, read) > copied:
        done.lost[table.name] = had and max(had, read) - copied
    key = table.autoincrement_column
    if copied and key is not None and target.dialect.name == "postgresql":
        # Rows came with their keys, so the sequence has not moved and would hand them out again.
        sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))


def _pages(source: sa.Connection, table: sa.Table, size: int) -> Iterator[list[Row]]:
    with source.execute(table.select().execution_options(yield_per=size)) as result:
        for rows in result.mappings().partitions():
            yield [dict(row) for row in rows]


def _insert(target: sa.Connection, table: sa.Table, rows: list[Row]) -> int:
    """Leaves out the rows that are garbled, or that belong to one that could not be read."""
    if not rows:
        return 0
    try:
        with target.begin_nested():
            target.execute(table.insert(), rows)
    except IntegrityError:
        return sum(_insert(target, table, [row]) for row in rows) if rows[1:] else 0
    return len(rows)


def _stand_in_for_apps(target: sa.Connection, table: sa.Table, rows: list[Row]) -> None:
    """An app's own row holds little, and all its traces would be lost with it."""
    if any(key.references(apps.table) for key in table.foreign_keys):
        for name in {row["app"] for row in rows}:
            apps.ensure(target, name, datetime.now(UTC))


def _restore_positions(target: sa.Connection) -> None:
    scored = assessments.table.c
    last = sa.select(sa.func.max(scored.position)).where(scored.app == apps.table.c.name)
    stand_ins = apps.table.update().where(apps.table.c.position == 0)
    target.execute(stand_ins.values(position=sa.func.coalesce(last.scalar_subquery(), 0)))


def _queue_unscored(target: sa.Connection) -> None:
    key = traces.table.c.key
    known = (sa.exists().where(each.table.c.trace == key) for each in (assessments, pending))
    unscored = sa.select(key, traces.table.c.app, sa.literal(0)).where(~sa.or_(*known))
    target.execute(pending.table.insert().from_select(["trace", "app", "claims"], unscored))
