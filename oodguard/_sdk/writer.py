"""Appends records to the spool, and decides when a segment has had enough."""

import time
from pathlib import Path

from oodguard._sdk import environment, packing, segments, wire
from oodguard._sdk.wire import Entry

# A reader takes a segment whole, so this bounds its memory and what a crash makes it repeat.
_SEGMENT_BYTES = 2**20
# The least that a file takes on a usual disk, so that many small files count against the cap.
_BLOCK_BYTES = 4096
# A full spool is measured again this often: soon after a reader makes room, but not at each call.
_RETRY_SECONDS = 0.5
# Counts of drops may pass the cap by this much: they matter most when it has been reached.
_RESERVE_BYTES = 64 * 1024


class SpoolFullError(OSError):
    pass


class TooLargeError(ValueError):
    pass


class Writer:
    """Not safe to share among threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._segment: segments.OpenSegment | None = None
        self._packer: packing.Packer | None = None
        """What the segment holds of each conversation."""
        self._room = 0
        self._full_until = 0.0

    def append(self, entry: Entry) -> None:
        """Returns once the kernel has the record. Raises OSError where it does not."""
        kind, app, body = entry
        reserve = _RESERVE_BYTES if kind == "drops" else 0
        is_plain = wire.SINCE_V2.isdisjoint(body)
        # Kept only if the line is written, or later lines would build on one that is not there.
        packer, self._packer = self._packer, None
        if (segment := self._segment) and (is_plain or segment.is_v2):
            if not is_plain:
                packer = packer or packing.Packer()
                body = packer.pack(body)
            line = wire.encode((kind, app, body), segment.appended)
            size = segment.size + len(line)
            try:
                fits = size <= _SEGMENT_BYTES or _may_grow(segment, packer, size)
                fits = fits and not (packer and packer.items > packing.MOST_ITEMS)
                if fits and size <= self._room + reserve and segment.append(line):
                    self._packer = packer
                    return
            except OSError:
                self.close()  # It may end in half a line now.
        self._start(entry, reserve, is_v2=not is_plain or bool(segment and segment.is_v2))

    def close(self) -> None:
        if self._segment:
            self._segment.close()
            self._segment = self._packer = None

    def _start(self, entry: Entry, reserve: int, *, is_v2: bool) -> None:
        if not reserve and time.monotonic() < self._full_until:
            raise SpoolFullError
        packer = packing.Packer()
        line = wire.encode((entry[0], entry[1], packer.pack(entry[2])))
        if len(line) > wire.LARGEST_RECORD:
            raise TooLargeError
        used = sum(max(each.st_size, _BLOCK_BYTES) for each in segments.stats(self._folder))
        room = environment.spool_bytes() - used
        if len(line) > room + reserve:
            if room < _BLOCK_BYTES:  # Measuring the folder at every call would slow the service.
                self._full_until = time.monotonic() + _RETRY_SECONDS
            raise SpoolFullError
        self.close()
        self._segment = segments.start_segment(self._folder, line, is_v2=is_v2)
        self._packer, self._room = packer if packer.items else None, room


def _may_grow(segment: segments.OpenSegment, packer: packing.Packer | None, size: int) -> bool:
    """Each segment has to restate the conversations that are under way, so it goes on until its
    calls, at two messages each, have added as much as that."""
    return (
        packer is not None
        and 2 * segment.appended < packer.restated
        and size <= wire.LARGEST_RECORD
    )
