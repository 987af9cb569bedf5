"""The `follow` source: a log file or a folder of them, read as it grows."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from oodguard._trace.errors import UnavailableError
from oodguard.connectors import Batch
from oodguard_connectors._following.reading import new_rows
from oodguard_connectors._following.tracker import IN_MOTION, Tracker
from oodguard_connectors._rows.names import FieldMap
from oodguard_connectors._rows.reader import RowReader

POLL_SECONDS = 0.5

IngestedAs = Callable[[Path, FieldMap], str | None]
"""The key under which `ingest` has read a file, if it has."""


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
                        yield Batch(rows=rows, notes=reader.notes(str(path)), position=position)
            except OSError as error:  # The other files are still read.
                failure = error
        if changed:
            yield Batch(rows=list(reader.unpaired.leftovers()), position=tracker.position)
        if failure:
            raise failure
