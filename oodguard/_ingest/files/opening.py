"""Opening a file or standard input as bytes and as text, whatever it is called."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from oodguard._ingest.rows.record import ALWAYS_INFLATED, LONGEST_ROW, MOST_INFLATION, longest_row
from oodguard._trace.errors import InputError

STDIN = "-"
GZIP_MAGIC = b"\x1f\x8b"

# The kind, encoding and header are told from this much, which holds many rows of a usual log.
_HEAD_BYTES = 2**18
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive or a workbook. Unzip it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"BZh9": "compressed with bzip2. Pipe it in: bzcat FILE | oodguard ingest -",
    b"\xfd7zXZ": "compressed with xz. Pipe it in: xzcat FILE | oodguard ingest -",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstdcat FILE | oodguard ingest -",
    b"SQLite format": "a database. Export its rows as CSV or JSON Lines",
    b"%PDF": "a PDF, not a log",
    b"\x89PNG": "an image, not a log",
}
# Unicode and Windows' code pages. Given every encoding that it knows, chardet errs more often.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("ascii", "cp1250", "cp1251", "cp1252", "cp1253", "cp1255", "cp1256"),
    *("cp932", "gb18030", "cp949", "big5hkscs"),
)


class Peeked(io.RawIOBase):
    """A stream whose head can be looked at before it is read, as a pipe's cannot."""

    def __init__(self, stream: Any, inflated_from: "Peeked | None" = None) -> None:
        self._stream = stream
        self._inflated_from = inflated_from
        self._consumed = 0
        self._failure: Exception | None = None
        self.head = b""
        try:
            while len(self.head) < _HEAD_BYTES and (more := stream.read1(_HEAD_BYTES)):
                self.head += more
        except EOFError as error:  # What came before the cut is still good.
            if not self.head:
                raise
            self._failure = error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.head[self._consumed : self._consumed + len(buffer)]
        if not data and self._failure:
            raise self._failure
        data = data or self._stream.read1(len(buffer))
        buffer[: len(data)] = data
        self._consumed += len(data)
        packed = self._inflated_from
        if packed and self._consumed > max(ALWAYS_INFLATED, MOST_INFLATION * packed._consumed):
            raise InputError(
                f"it inflates more than {MOST_INFLATION} times, which is the limit. "
                "If it really is a log, unpack it first."
            )
        return len(data)


@contextmanager
def open_bytes(path: str) -> Iterator[Peeked]:
    """The content, inflated if it is gzip. Failures to read it become `InputError`."""
    try:
        with ExitStack() as stack:
            source = sys.stdin.buffer if path == STDIN else stack.enter_context(_open(path))
            stream = Peeked(source)
            if stream.head.startswith(GZIP_MAGIC):
                stream = Peeked(gzip.GzipFile(fileobj=stream), inflated_from=stream)
            for magic, kind in _OTHER_KINDS.items():
                if stream.head.startswith(magic):
                    raise InputError(f"it is {kind}.")
            yield stream
    except EOFError:
        raise InputError("its gzip data is cut short. Copy it again, or wait for it.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"its gzip data is damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"{(error.strerror or str(error)).lower()}.") from None


def _open(path: str) -> IO[bytes]:
    if Path(path).is_dir():
        raise InputError(f"it is a folder. Name the files in it, as in {Path(path) / '*.jsonl'}")
    return Path(path).open("rb")


def encoding_of(head: bytes) -> str:
    found = chardet.detect(
        head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    name = found["encoding"]
    return "utf-8" if name is None or name == "ascii" else name  # An ASCII head says nothing yet.


def open_text(stream: Peeked, encoding: str) -> IO[str]:
    return io.TextIOWrapper(io.BufferedReader(stream, 2**16), encoding, "replace")


def bounded_lines(text: IO[str]) -> Iterator[str]:
    """Lines, of which one over the limit comes cut to just over it."""
    while line := text.readline(LONGEST_ROW + 1):
        limit = longest_row(line)
        if len(line) > LONGEST_ROW and not line.endswith("\n"):
            line += text.readline(limit - LONGEST_ROW)
        rest = line
        while len(line) > limit and rest and not rest.endswith("\n"):
            rest = text.readline(2**20)
        yield line
