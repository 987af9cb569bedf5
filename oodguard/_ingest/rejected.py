"""Keeping the rows that could not be read, and trying them again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache

from sqlalchemy import Connection

from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import admit
from oodguard._ingest.redaction import redactor
from oodguard._ingest.store import rejected
from oodguard._ingest.store.rejected import Rejected
from oodguard._ingest.tombstones import living_rejected
from oodguard._trace.payloads.media import without_media
from oodguard._trace.records import Trace
from oodguard.connectors import BadRow
from oodguard_connectors._files.json_lines import parse_line
from oodguard_connectors._rows.identity import RowIds, digest
from oodguard_connectors._rows.limits import LONGEST_ROW
from oodguard_connectors._rows.names import FieldMap
from oodguard_connectors._rows.reader import RowReader

_PAGE = 200


@dataclass(frozen=True, slots=True)
class RowCounts:
    added: int = 0
    repeated: int = 0
    rejected: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.added + other.added, self.repeated + other.repeated, self.rejected + other.rejected
        )


def as_rejected(row: BadRow) -> Rejected:
    text = without_media(row.text)
    return Rejected(
        id=digest(row.source, row.line, row.text),
        time=datetime.now(UTC),
        source=storable_text(row.source),
        line=row.line,
        reason=storable_text(row.reason[:2000]),
        text=storable_text(text if len(text) <= LONGEST_ROW else text[:1000]),
    )


def store_rows(
    workspace: Workspace,
    connection: Connection,
    app: str,
    rows: Iterable[Trace | BadRow | Rejected],
    *,
    backfill: bool = False,
) -> RowCounts:
    """Stores the traces and keeps the bad rows, each once, in the caller's transaction."""
    traces, bad = [], []
    for row in rows:
        if isinstance(row, Trace):
            traces.append(row)
        else:
            bad.append(as_rejected(row) if isinstance(row, BadRow) else row)
    admitted = admit(workspace, connection, app, traces, backfill=backfill)
    living = living_rejected(connection, bad)
    rejected.keep(connection, app, [_as_kept(workspace, row) for row in living])
    return RowCounts(admitted.added, admitted.repeated, len(bad))


def _as_kept(workspace: Workspace, row: Rejected) -> Rejected:
    if not workspace.settings.privacy.keep_text:
        # A reason may quote the value at fault.
        return replace(row, text="", reason="Its text and reason are not kept: privacy.keep_text.")
    text, reason = redactor(workspace).together(row.text, row.reason)
    return replace(row, text=text or "", reason=reason or "")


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
    tally = RowCounts()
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
            tally += store_rows(workspace, connection, app, rows)
            rejected.remove(connection, done)
    return tally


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
