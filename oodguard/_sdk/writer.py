"""Appends to one folder of the spool, within its cap."""

import time
from pathlib import Path

from oodguard._sdk import environment, segments, wire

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


class Writer:
    """Not safe to share among threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._segment: segments.OpenSegment | None = None
        self._limit = 0
        self._full_until = 0.0

    def append(self, line: bytes, use_reserve: bool) -> None:
        """Returns once the kernel has the line. Raises OSError where it does not."""
        reserve = _RESERVE_BYTES if use_reserve else 0
        if segment := self._segment:
            try:
                fits = segment.size + len(line) <= self._limit + reserve
                if fits and segment.append(wire.numbered(line, segment.appended)):
                    return
            except OSError:
                self.close()  # It may end in half a line now.
        room = self._room(len(line), reserve)
        self.close()
        self._segment = segments.start_segment(self._folder, line)
        self._limit = min(_SEGMENT_BYTES, room)

    def close(self) -> None:
        if self._segment:
            self._segment.close()
            self._segment = None

    def _room(self, needed: int, reserve: int) -> int:
        if reserve or time.monotonic() >= self._full_until:
            used = sum(max(each.st_size, _BLOCK_BYTES) for each in segments.stats(self._folder))
            room = environment.spool_bytes() - used
            if needed <= room + reserve:
                return room
            if room < _BLOCK_BYTES:  # Measuring the folder at every call would slow the service.
                self._full_until = time.monotonic() + _RETRY_SECONDS
        raise SpoolFullError
