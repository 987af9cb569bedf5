"""The spool's files, and how a reader takes one.

One lock settles everything. A writer holds it for each append. A reader holds it from reading a
segment until it has stored and removed it, whether or not the writer still lives. A writer that
finds its segment locked or gone starts another, so it never waits.

To make a file takes several times as long as the rest of a call. So a writer whose calls are slower
than its reader names its segment as one to keep. That is only emptied, and then written again.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from oodguard._sdk import damage, locks, packing, wire
from oodguard._sdk.wire import Record

SUFFIX = ".v1.jsonl"
_V2_SUFFIX = ".v2.jsonl"
_KEPT = ".kept"
# An empty one is left this long, and then taken for a dead writer's. Most people answer sooner.
_KEPT_SECONDS = 300
_FIRST_SIZE = re.compile(r"-[0-9a-f]{8}-([1-9]\d{0,8})\.")
# A short question with a few paragraphs of reasoning, for a segment whose name states no size.
_USUAL_SIZE = 1000

# A record that a reader puts back has its reply split, and may have grown.
_LONGEST_LINE = 2 * wire.LARGEST_RECORD
# A long history is one line, which the default buffer would take many system calls to read.
_READ_BYTES = 2**18

# Long enough to outwait an append, and too short to outwait another reader.
_LOCK_TRIES = 25
_LOCK_PAUSE = 0.002

# A writer looks this often whether someone has removed the folder from under it.
_TRUST_SECONDS = 0.01


def folder_for(home: Path, url: str = "") -> Path:
    """Each destination has its own folder, so that no prompt goes to a server it was not for."""
    if not url:
        return home / "spool" / "local"
    host = re.sub(r"[^A-Za-z0-9.]+", "_", url.rpartition("@")[2].rpartition("//")[2])[:60]
    return home / "spool" / f"{host}-{sha256(os.fsencode(url)).hexdigest()[:8]}"


def folders(home: Path) -> list[Path]:
    return sorted(path for path in home.glob("spool/*") if path.is_dir())


def waiting(folder: Path) -> list[Path]:
    """Oldest first. Files of another format version are left for the oodguard that knows it."""
    try:
        paths = [path for path in folder.iterdir() if path.name.endswith((SUFFIX, _V2_SUFFIX))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(path for path in paths if not (_KEPT in path.name and _is_spare(path)))


def _is_spare(path: Path) -> bool:
    try:
        found = path.stat()
    except FileNotFoundError:
        return True
    return not found.st_size and abs(time.time() - found.st_mtime) < _KEPT_SECONDS


def stats(folder: Path) -> Iterator[os.stat_result]:
    for path in waiting(folder):
        with suppress(FileNotFoundError):
            yield path.stat()


@dataclass(frozen=True, slots=True)
class SpoolBacklog:
    folder: Path
    files: int
    bytes: int
    oldest: datetime


def backlog(home: Path) -> list[SpoolBacklog]:
    """What waits in each folder that is not empty."""
    return [
        SpoolBacklog(
            folder,
            files=len(found),
            bytes=sum(each.st_size for each in found),
            oldest=datetime.fromtimestamp(min(each.st_mtime for each in found), UTC),
        )
        for folder in folders(home)
        if (found := [each for each in stats(folder) if each.st_size])
    ]


class OpenSegment:
    """A new segment, as its one writer sees it."""

    def __init__(self, folder: Path, first_size: int, is_v2: bool, is_kept: bool) -> None:
        # The first record's size is all there is to go by if the whole file is damaged.
        name = f"{time.time_ns():016x}-{os.urandom(4).hex()}-{first_size}{_KEPT * is_kept}"
        path = folder / (name + (_V2_SUFFIX if is_v2 else SUFFIX))
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL
        self.path, self.is_v2, self.is_kept = path, is_v2, is_kept
        self.was_emptied = False
        self._descriptor = locks.open_private(path, flags)
        self._inode = os.fstat(self._descriptor).st_ino
        self._trusted_until = 0.0
        self.unlock = partial(locks.unlock, self._descriptor)
        self.size = self.appended = 0

    def lock(self) -> bool:
        """False, and not locked, where a reader holds the segment or has removed it."""
        if not locks.try_lock(self._descriptor):
            return False
        is_ours = False
        try:
            end = os.lseek(self._descriptor, 0, os.SEEK_END)
            if end == 0 < self.size:  # A reader empties the segment that it takes.
                self.was_emptied = True
                if self.is_kept:
                    self._trusted_until = self.size = self.appended = 0
            is_ours = end == self.size and (
                time.monotonic() < self._trusted_until or self._still_there()
            )
        finally:
            if not is_ours:
                self.unlock()
        return is_ours

    def append(self, lines: bytes) -> None:
        """Under the lock."""
        written = os.write(self._descriptor, lines)
        while written < len(lines):
            written += os.write(self._descriptor, lines[written:])
        self.size += written
        self.appended += 1

    def _still_there(self) -> bool:
        found = os.fstat(self._descriptor)
        is_there = found.st_ino == self._inode and found.st_nlink > 0
        # A reader may remove an empty one, whose size would not show that.
        self._trusted_until = time.monotonic() + _TRUST_SECONDS if is_there and self.size else 0
        return is_there

    def close(self) -> None:
        with suppress(OSError):
            # A daemon may have closed every file, and given this one's number to another.
            if os.fstat(self._descriptor).st_ino == self._inode:
                if self.is_kept and not os.fstat(self._descriptor).st_size:
                    _remove_quietly(self.path)
                locks.close(self._descriptor)
                return
        locks.disown(self._descriptor)


def start_segment(
    folder: Path, lines: bytes, *, is_v2: bool = False, is_kept: bool = False
) -> OpenSegment:
    for private in (folder.parent.parent, folder.parent, folder):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A reader may take a segment in the instant before its first line.
    for _ in range(_LOCK_TRIES):
        with ExitStack() as on_failure:
            segment = OpenSegment(folder, lines.find(b"\n") + 1, is_v2, is_kept)
            on_failure.callback(_remove_quietly, segment.path)
            on_failure.callback(segment.close)
            if segment.lock():
                segment.append(lines)
                segment.unlock()
                on_failure.pop_all()
                return segment
    raise BlockingIOError(f"No new file in {folder} could be locked")


class Segment:
    """A segment that this reader alone holds."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self.emptied = False

    @cached_property
    def lines(self) -> list[bytes]:
        with open(self._descriptor, "rb", buffering=_READ_BYTES, closefd=False) as file:
            return list(_lines(file))

    def read(self) -> list[Record]:
        stated = _FIRST_SIZE.search(name := self._path.name)
        usual_size = int(stated[1]) if stated else _USUAL_SIZE
        return list(_unpacked(damage.read_records(self.lines, name, usual_size)))

    def keep_only(self, records: Sequence[Record]) -> None:
        """Killed midway, this leaves records in two files; their ids make them repeats."""
        if records:
            packer = packing.Packer()  # Afresh, as a record that goes may be what others build on.
            lines = b"".join(wire.encode((r.kind, r.app, packer.pack(r.body))) for r in records)
            is_v2 = self._path.name.endswith(_V2_SUFFIX) or bool(packer.items)
            start_segment(self._path.parent, lines, is_v2=is_v2).close()
        # One that is written again must not come before those that were put back.
        stays = _KEPT in self._path.name and not records and os.fstat(self._descriptor).st_size
        # Emptied as well as removed: its writer may hold it open, and with it the text.
        os.ftruncate(self._descriptor, 0)
        if not stays:
            self.emptied = True
            with suppress(PermissionError):  # Windows removes no open file.
                self._path.unlink(missing_ok=True)


@contextmanager
def claim(path: Path) -> Iterator[Segment | None]:
    """None where another reader holds the segment, or has removed it."""
    try:
        descriptor = locks.open_private(path, os.O_RDWR)
    except FileNotFoundError:
        yield None
        return
    segment = Segment(path, descriptor)
    try:
        if not _lock_soon(descriptor):
            yield None
            return
        try:
            yield segment if os.fstat(descriptor).st_nlink else None
        finally:
            locks.unlock(descriptor)
    finally:
        locks.close(descriptor)
        if segment.emptied and os.name == "nt":
            _remove_quietly(path)


def _unpacked(records: list[Record]) -> Iterator[Record]:
    unpacker = packing.Unpacker()
    for record in records:
        try:
            is_packed = packing.is_packed(record.body)
            yield record._replace(body=unpacker.unpack(record.body)) if is_packed else record
        except ValueError:
            yield wire.unreadable(record.body["id"], record.app)


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """One that no writer can have made comes cut short, and so is unreadable."""
    while line := file.readline(_LONGEST_LINE):
        end = line
        while end and not end.endswith(b"\n"):
            end = file.readline(2**20)
        yield line + b"\n" if end and end is not line else line


def _remove_quietly(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _lock_soon(descriptor: int) -> bool:
    for _ in range(_LOCK_TRIES):
        if locks.try_lock(descriptor):
            return True
        time.sleep(_LOCK_PAUSE)
    return False
