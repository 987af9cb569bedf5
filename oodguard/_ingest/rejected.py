"""Keeping the rows that could not be read, and trying them again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._ingest.files.json_lines import parse_line
from oodguard._ingest.intake import RowCounts, store_rows
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.rows.ids import RowIds
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.reader import RowReader
from oodguard._ingest.store import rejected
from oodguard._ingest.store.rejected import Rejected
from oodguard._trace.records import Trace

# Few, since one rejected row may take megabytes.
_PAGE = 200


def every_rejected(workspace: Workspace, app: str) -> Iterator[Rejected]:
    for page in _pages(workspace, app):
        yield from page.values()


def clear_rejected(workspace: Workspace, app: str) -> int:
    with workspace.database.write() as connection:
        return rejected.clear(connection, app)


def retry_rejected(workspace: Workspace, app: str, field_map: list[str] | None = None) -> RowCounts:
    """Reads each kept row again. One that is still bad stays, with today's reason."""
    reader = RowReader(FieldMap.parse(field_map))
    # The ids that `ingest` would give, so that ingesting the file with this map adds nothing.
    ids_in = lru_cache(maxsize=64)(RowIds)
    counts = RowCounts()
    for page in _pages(workspace, app):
        rows: list[Trace | Rejected] = []
        done = []
        for key, kept in page.items():
            traces, reason = _read_again(reader, kept)
            rows += map(ids_in(kept.log or kept.id).named, traces)
            if reason is None:
                done.append(key)
            else:
                rows.append(replace(kept, reason=storable_text(reason)))
        with workspace.database.write() as connection:
            counts += store_rows(workspace, connection, app, rows)
            rejected.remove(connection, done)
    return counts


def _read_again(reader: RowReader, kept: Rejected) -> tuple[list[Trace], str | None]:
    records = parse_line(kept.text, kept.line)
    if not records or any(not isinstance(record.value, dict | list) for record in records):
        return [], kept.reason
    read = [row for record in records for row in reader.rows(record, kept.source)]
    read += reader.unpaired.leftovers()
    reason = next((row.reason for row in read if isinstance(row, BadRow)), None)
    return [row for row in read if isinstance(row, Trace)], reason


def _pages(workspace: Workspace, app: str) -> Iterator[dict[int, Rejected]]:
    last = 0
    while True:
        with workspace.database.read() as connection:
            page = rejected.page(connection, app, last, _PAGE)
        if not page:
            return
        yield page
        last = max(page)
