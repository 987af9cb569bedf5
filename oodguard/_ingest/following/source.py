"""The `follow` source: a log file or a folder of them, read as it grows."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from gzip import GzipFile
from pathlib import Path
from typing import IO

from oodguard._ingest.files.container_lines import Pieces, cri_record
from oodguard._ingest.files.json_lines import parse_line
from oodguard._ingest.files.source import file_batches
from oodguard._ingest.following.cursor import (
    HEAD_BYTES,
    SETTLED_SECONDS,
    Cursor,
    age,
    head_of,
    lines_after,
    live_name,
    open_log,
    signature,
)
from oodguard._ingest.following.tracker import IN_MOTION, Tracker
from oodguard._ingest.protocols import BadRow, Batch
from oodguard._ingest.rows.ids import MadeId, RereadId, RowIds, digest
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.reader import RowReader
from oodguard._ingest.rows.record import LONGEST_ROW, Record
from oodguard._trace.errors import InputError, UnavailableError
from oodguard._trace.records import Trace

# Within the second in which an idle source owes the worker a batch.
POLL_SECONDS = 0.5

IngestedAs = Callable[[Path, FieldMap], str | None]
"""The key under which `ingest` has read a file, if it has."""

ABANDONED_SECONDS = 30.0
"""How long a rotated file's half-written line is waited for, since its writer may reopen late."""

_Name = Callable[[Trace, tuple[int, int]], Trace]
"""Gives an id to a trace that has none, which is at that offset and that place in its line."""


class FollowSource:
    def __init__(
        self,
        path: str,
        pattern: str | None = None,
        map: dict[str, str] | None = None,  # noqa: A002
        from_start: bool = True,
    ) -> None:
        self._path = Path(path).expanduser()
        self._pattern = pattern
        self._field_map = FieldMap.of(map)
        self._from_start = from_start

    def read(
        self, position: str | None = None, ingested_as: IngestedAs = lambda path, field_map: None
    ) -> Iterator[Batch]:
        tracker = Tracker(self._path, self._pattern, position)
        reader = RowReader(self._field_map)
        try:
            if position is None and not self._from_start:
                for _ in self._look(tracker, reader, ingested_as):
                    pass
            while True:
                yield from self._look(tracker, reader, ingested_as)
                if not tracker.is_busy:
                    yield Batch()
                time.sleep(POLL_SECONDS)
        except OSError as error:
            raise UnavailableError(
                f"Cannot read {error.filename or self._path}: {error.strerror}."
            ) from None

    def _look(
        self, tracker: Tracker, reader: RowReader, ingested_as: IngestedAs
    ) -> Iterator[Batch]:
        changed = tracker.changed_files()
        # The keys of new files are committed before any row that is named after them.
        yield Batch(position=tracker.position)
        failure = None
        for path, inode, cursor in changed:
            try:
                with suppress(*IN_MOTION):
                    ingested = None if cursor.offset else ingested_as(path, self._field_map)
                    for rows in new_rows(path, inode, cursor, reader, ingested):
                        # A restart must read again the requests that still wait for replies.
                        position = None if reader.unpaired.waiting else tracker.position
                        yield Batch(rows=rows, notes=reader.new_notes(str(path)), position=position)
            except OSError as error:  # The other files are still read.
                failure = error
        if changed:
            yield Batch(rows=list(reader.unpaired.leftovers()), position=tracker.position)
        if failure:
            raise failure


def new_rows(
    path: Path, inode: int, cursor: Cursor, reader: RowReader, ingested: str | None
) -> Iterator[list[Trace | BadRow]]:
    """`ingested` is the key of a log that `ingest` has read. Its rows get the same ids here."""
    with open_log(path) as (file, status):
        if status.st_ino != inode or not cursor.fits(head_of(file)):
            return  # It was rotated since the folder was listed.
        if _is_json_lines(path, file):
            if ingested:
                yield from _ingested_lines(path, file, status, cursor, reader, ingested)
            else:
                yield from _new_lines(path, file, status, cursor, reader, _by_place(cursor))
        elif age(status) >= SETTLED_SECONDS:
            cursor.key = ingested or cursor.key
            head, size = head_of(file), file.seek(0, os.SEEK_END)
            yield from _whole_file(path, cursor, reader)
            cursor.offset, cursor.read_to = size, signature(status)
            cursor.mark(head)


def _is_json_lines(path: Path, file: IO[bytes]) -> bool:
    file.seek(0)
    first = file.readline(HEAD_BYTES).strip()
    suffix = Path(live_name(path.name)).suffix.lower()
    if suffix == ".json":
        return first.startswith(b"{") and (first.endswith(b"}") or len(first) == HEAD_BYTES)
    is_utf16 = first.startswith((b"\xff\xfe", b"\xfe\xff"))
    return suffix not in (".csv", ".tsv", ".parquet") and not is_utf16


def _ingested_lines(
    path: Path, file: IO[bytes], status: os.stat_result, cursor: Cursor, reader: RowReader, key: str
) -> Iterator[list[Trace | BadRow]]:
    """Such ids count from the first line, so the cursor moves only once the end is reached."""
    ahead, ids = replace(cursor), RowIds(key, RereadId)
    yield from _new_lines(path, file, status, ahead, reader, lambda trace, place: ids.named(trace))
    cursor.offset, cursor.line = ahead.offset, ahead.line
    cursor.head, cursor.read_to = ahead.head, ahead.read_to


def _new_lines(
    path: Path,
    file: IO[bytes],
    status: os.stat_result,
    cursor: Cursor,
    reader: RowReader,
    name: _Name,
) -> Iterator[list[Trace | BadRow]]:
    is_rotated = path.name != cursor.name or path.name != live_name(path.name)
    is_abandoned = is_rotated and age(status) >= ABANDONED_SECONDS
    head = head_of(file)
    # The cursor stays before a line that a container's runtime has cut, until its end has come.
    offset, number, pieces = cursor.offset, cursor.line, Pieces()
    held: list[Record] = []

    def release() -> list[Trace | BadRow]:
        read = (
            row for each in (*held, *pieces.leftovers()) for row in reader.rows(each, str(path))
        )
        rows = [
            name(row, (cursor.offset, n)) if isinstance(row, Trace) else row
            for n, row in enumerate(read)
        ]
        held.clear()
        cursor.offset, cursor.line = offset, number
        return rows

    while True:
        lines = lines_after(file, offset)
        # Rewinding gzip is slow, and it is never truncated in place.
        head_before, head = head, head if isinstance(file, GzipFile) else head_of(file)
        if not (head.startswith(head_before) and cursor.fits(head)):
            return  # Truncated meanwhile: these lines may be a mix, but its copy has them.
        if not (lines or pieces):
            cursor.read_to = signature(status)
            return
        rows = release() if is_abandoned and not lines else []
        for line, end in lines:
            records = parse_line(text := reader.field_map.decoded(line), number + 1)
            if not (line.endswith(b"\n") or is_abandoned or _is_whole(text, records)):
                break
            held += pieces.whole(records)
            offset, number = end, number + line.endswith(b"\n")
            if not pieces or offset - cursor.offset > LONGEST_ROW:
                rows += release()
        cursor.mark(head)
        yield rows
        if not lines or offset != lines[-1][1]:
            return
        # What is written from now on waits for the next look, so that other files get their turn.
        if not is_rotated and cursor.offset > status.st_size:
            return


def _is_whole(line: str, records: list[Record]) -> bool:
    """An object shows its own end, but a line of Kubernetes' is read as one wherever it is torn."""
    return bool(records) and isinstance(records[-1].value, dict) and not cri_record(line, None)


def _by_place(cursor: Cursor) -> _Name:
    """What a file holds when it is first seen may be a copy. What is added to it later is new."""
    kind = MadeId if cursor.offset else RereadId
    return lambda row, place: row if row.id else replace(row, id=kind(digest(cursor.key, *place)))


def _whole_file(path: Path, cursor: Cursor, reader: RowReader) -> Iterator[list[Trace | BadRow]]:
    ids = RowIds(cursor.key, RereadId)
    try:
        for batch in file_batches(str(path), reader.field_map, reader.unpaired):
            for note in batch.notes:
                reader.notes.add(note.removeprefix(f"{path}: "))
            yield [ids.named(row) if isinstance(row, Trace) else row for row in batch.rows]
    except InputError as error:
        yield [BadRow(source=str(path), line=None, reason=str(error), text="")]
