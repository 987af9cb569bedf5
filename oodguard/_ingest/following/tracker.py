"""Which files there are to follow, and how far each has been read, across rotations."""

import json
import os
import zlib
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import asdict, replace
from fnmatch import fnmatch
from gzip import BadGzipFile
from pathlib import Path
from stat import S_ISREG

from oodguard._ingest.following.cursor import (
    HEAD_BYTES,
    SETTLED_SECONDS,
    Cursor,
    age,
    head_of,
    is_rotation,
    live_name,
    open_log,
    signature,
)
from oodguard._trace.errors import UnavailableError

# A file that is being moved or compressed just now. It is looked at again in a moment.
IN_MOTION = (FileNotFoundError, EOFError, BadGzipFile, zlib.error)

_VERSION = 1
_USUAL_PATTERNS = ("*.jsonl", "*.ndjson", "*.log", "*.json", "*.csv", "*.tsv", "*.parquet")
# A file that has gone may come back compressed. Each one remembered lengthens the stored position.
_GONE_REMEMBERED = 20
# A fresh, short file beside a known log may be a copy of it that is still being written.
_COPY_SECONDS = 1


class Tracker:
    def __init__(self, path: Path, pattern: str | None, position: str | None) -> None:
        self._path = path
        self._patterns = (pattern,) if pattern else _USUAL_PATTERNS
        saved = json.loads(position) if position else {}
        files = saved["files"] if saved.get("version") == _VERSION else {}
        self._cursors = {inode: Cursor(**cursor) for inode, cursor in files.items()}
        self._present: dict[str, tuple[Path, os.stat_result]] = {}

    @property
    def position(self) -> str:
        files = {inode: asdict(cursor) for inode, cursor in self._cursors.items()}
        return json.dumps({"version": _VERSION, "files": files})

    def changed_files(self) -> list[tuple[Path, int, Cursor]]:
        """With their inodes, oldest first, so that a rotated file comes before the live one."""
        listed = sorted(self._list(), key=lambda each: each[1].st_mtime_ns)
        present = {str(status.st_ino): (path, status) for path, status in listed}
        for inode, (path, status) in present.items():
            if (cursor := self._cursors.get(inode)) and _is_replaced(cursor, path, status):
                self._cursors[f"{inode} {cursor.key}"] = self._cursors.pop(inode)
        vanished = [c for inode, c in self._cursors.items() if inode not in present and not c.gone]
        for inode, (path, status) in present.items():
            if inode not in self._cursors and (cursor := self._cursor_for(path, status, vanished)):
                self._cursors[inode] = cursor
        self._forget_all_but(present.keys())
        self._present = present
        return [(path, status.st_ino, cursor) for path, status, cursor in self._unread() if cursor]

    @property
    def is_busy(self) -> bool:
        """Whether a file is not yet read to its end, but may be in a moment."""
        return any(age(status) < SETTLED_SECONDS + 1 for _, status, _ in self._unread())

    def _unread(self) -> Iterator[tuple[Path, os.stat_result, Cursor | None]]:
        for inode, (path, status) in self._present.items():
            cursor = self._cursors.get(inode)
            if cursor is None or cursor.read_to != signature(status):
                yield path, status, cursor

    def _list(self) -> Iterator[tuple[Path, os.stat_result]]:
        is_folder = self._path.is_dir()
        folder = self._path if is_folder else self._path.parent
        if not (self._path.exists() or (self._cursors and folder.exists())):
            raise UnavailableError(f"{self._path} does not exist yet. Check the connector's path.")
        for path in list(folder.iterdir()):
            with suppress(FileNotFoundError):
                status = path.stat()
                known = self._cursors.get(str(status.st_ino))
                wanted = self._is_wanted(path.name) if is_folder else self._is_ours(path.name)
                # A log renamed to anything at all still has its last lines to give.
                moved = known and not known.gone and known.offset
                if S_ISREG(status.st_mode) and (wanted or (moved and _fits(known, path))):
                    yield path, status

    def _is_wanted(self, name: str) -> bool:
        names = (name, live_name(name))
        return name[0] != "." and any(fnmatch(n, each) for n in names for each in self._patterns)

    def _is_ours(self, name: str) -> bool:
        return name == self._path.name or is_rotation(name, of=self._path.name)

    def _cursor_for(
        self, path: Path, status: os.stat_result, vanished: list[Cursor]
    ) -> Cursor | None:
        """A copy of a log goes on from where the log was read to. None while it cannot be told."""
        originals = [c for c in self._cursors.values() if is_rotation(path.name, of=c.name)]
        rewritten = [c for c in vanished if c.name == path.name and c.offset <= status.st_size]
        try:
            with open_log(path) as (file, _):
                head = head_of(file)
        except IN_MOTION:
            return None
        except OSError:
            head = b""  # Reading it will say what is wrong.
        if fitting := [c for c in (*originals, *rewritten) if c.offset and c.fits(head)]:
            return replace(max(fitting, key=lambda c: c.offset), read_to=None)
        is_fresh = age(status) < _COPY_SECONDS
        return None if originals and is_fresh and status.st_size < HEAD_BYTES else Cursor(path.name)

    def _forget_all_but(self, present: Set[str]) -> None:
        for inode, cursor in list(self._cursors.items()):
            if inode not in present and not cursor.gone:
                self._cursors[inode] = self._cursors.pop(inode)  # The latest to go is kept longest.
            cursor.gone = inode not in present
        gone = [inode for inode, cursor in self._cursors.items() if cursor.gone]
        for inode in gone[:-_GONE_REMEMBERED]:
            del self._cursors[inode]


def _is_replaced(cursor: Cursor, path: Path, status: os.stat_result) -> bool:
    """Truncated, or deleted and its inode given to another file."""
    if cursor.read_to == signature(status):
        return False
    with suppress(OSError, *IN_MOTION), open_log(path) as (file, opened):
        # A copy or a compressed file may fairly be shorter than what was read of the log.
        is_live = path.name == cursor.name and path.suffix != ".gz"
        shrank = is_live and opened.st_size < cursor.offset
        return opened.st_ino == status.st_ino and (shrank or not cursor.fits(head_of(file)))
    return False


def _fits(cursor: Cursor | None, path: Path) -> bool:
    with suppress(OSError, *IN_MOTION), open_log(path) as (file, _):
        return cursor is not None and cursor.fits(head_of(file))
    return False
