"""Appends records to the spool, and decides when a segment has had enough."""

import os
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
        self._room = self._limit = 0
        self._full_until = 0.0

    def append(self, entry: Entry) -> None:
        """Returns once the kernel has the record. Raises OSError where it does not."""
        segment = self._segment
        try:
            if segment and (segment.is_v2 or not wire.needs_v2(entry[2])) and segment.lock():
                try:
                    if self._appended(segment, entry):
                        return
                finally:
                    segment.unlock()
        except OSError:
            self.close()  # It may end in half a line now.
        self._start(entry)

    def _appended(self, segment: segments.OpenSegment, entry: Entry) -> bool:
        """False where the segment has had enough."""
        # Kept only if the line is written, or later lines would build on one that is not there.
        packer, self._packer = self._packer, None
        if not (packer and segment.appended):
            packer = packing.Packer()
        packed = (entry[0], entry[1], packer.pack(entry[2])) if segment.is_v2 else entry
        line = wire.encode(packed, segment.appended)
        size = segment.size + len(line)
        if size > self._limit and size > self._longest(segment, packer) + _reserve(entry):
            return False
        if packer.items > packing.MOST_ITEMS:
            return False
        segment.append(line)
        self._packer = packer
        return True

    def _longest(self, segment: segments.OpenSegment, packer: packing.Packer) -> int:
        # Each segment has to restate the conversations that are under way. So it goes on until its
        # calls, at two messages each, have added as much as that.
        is_young = 2 * segment.appended < packer.restated
        most = wire.LARGEST_RECORD if is_young else _SEGMENT_BYTES + packer.longest_system
        return min(most, wire.LARGEST_RECORD, self._room)

    def close(self) -> None:
        if self._segment:
            self._segment.close()
            self._segment = self._packer = None

    def _start(self, entry: Entry) -> None:
        reserve = _reserve(entry)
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
        old = self._segment
        is_v2 = wire.needs_v2(entry[2]) or bool(old and old.is_v2)
        # Windows removes a segment after its lock has gone, by when it could have a new line.
        is_slow = bool(old and old.was_emptied) and os.name != "nt"
        self.close()
        self._segment = segments.start_segment(self._folder, line, is_v2=is_v2, is_kept=is_slow)
        self._packer, self._room = packer, room
        self._limit = min(_SEGMENT_BYTES, room)


def _reserve(entry: Entry) -> int:
    return _RESERVE_BYTES if entry[0] == "drops" else 0
