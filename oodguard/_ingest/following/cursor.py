"""A place in a followed file, and how to tell the same log under a name that rotation gave it."""

import gzip
import hashlib
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

from oodguard._core.batches import BATCH_BYTES
from oodguard._ingest.files.opening import GZIP_MAGIC
from oodguard._ingest.rows.record import BATCH_ROWS, LONGEST_ROW, longest_row

# Stored positions hold a digest of this much, so another value would have every log read again.
HEAD_BYTES = 2**16
SETTLED_SECONDS = 2.0
"""How long a file that can only be read whole must have been left alone."""

_STAMP = r"[._-]\d[\d._:T-]{0,40}"
_ROTATED = re.compile(rf"(?:{_STAMP}|\.old)?(?:\.gz)?$")


@dataclass(slots=True)
class Cursor:
    name: str
    """The file's, when it was first seen."""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Names the log, wherever its lines are moved or copied to."""
    offset: int = 0
    line: int = 0
    head: str = ""
    """A digest of the start of what has been read. An inode alone is no proof: they are reused."""
    read_to: list[int] | None = None
    """The file's size and modification time when it was last read to its end."""
    gone: bool = False

    def mark(self, head: bytes) -> None:
        self.head = _digest(head[: self.offset])

    def fits(self, head: bytes) -> bool:
        return self.offset == 0 or self.head == _digest(head[: self.offset])


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def signature(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


def age(status: os.stat_result) -> float:
    return abs(time.time() - status.st_mtime)


def head_of(file: IO[bytes]) -> bytes:
    if not isinstance(file, gzip.GzipFile):
        file.seek(0, os.SEEK_END)  # This drops the buffer, which may be from before a truncation.
    file.seek(0)
    return file.read(HEAD_BYTES)


@contextmanager
def open_log(path: Path) -> Iterator[tuple[IO[bytes], os.stat_result]]:
    """Inflated, if rotation has compressed it, and with the status of the very file opened."""
    with path.open("rb") as file:
        packed = file.peek(2).startswith(GZIP_MAGIC)
        content = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file
        yield content, os.fstat(file.fileno())


def lines_after(file: IO[bytes], offset: int) -> list[tuple[bytes, int]]:
    """A batch's worth, each with the offset of its end. The last may lack its newline."""
    file.seek(offset)
    lines: list[tuple[bytes, int]] = []
    while len(lines) < BATCH_ROWS and file.tell() - offset < BATCH_BYTES:
        line = file.readline(LONGEST_ROW + 1)
        limit = longest_row(line)
        if len(line) > LONGEST_ROW and not line.endswith(b"\n"):
            line += file.readline(limit - LONGEST_ROW)
        rest = line
        while len(line) > limit and rest and not rest.endswith(b"\n"):
            rest = file.readline(2**20)
        if line:
            lines.append((line + b"\n" if rest and rest is not line else line, file.tell()))
        if not rest.endswith(b"\n"):
            break
    return lines


def live_name(name: str) -> str:
    """
    >>> live_name("app.log.2.gz"), live_name("app.log-20260131"), live_name("app.log")
    ('app.log', 'app.log', 'app.log')
    """
    return _ROTATED.sub("", name, count=1)


def is_rotation(name: str, of: str) -> bool:
    """
    >>> [is_rotation(name, of="app.log") for name in ("app.log.1", "app-2026-01.log", "apple.log")]
    [True, True, False]
    """
    live = live_name(of)
    stem, dot, extension = live.rpartition(".")
    stamped_stem = f"{re.escape(stem)}{_STAMP}{re.escape(dot + extension)}"
    return name != live and (
        live_name(name) == live or bool(re.fullmatch(stamped_stem, live_name(name)))
    )
