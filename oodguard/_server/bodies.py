"""Holding and decoding a request's body, in bounded time and memory."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from oodguard._trace.errors import UnavailableError

# The most by which a compressed body can overshoot its limit before that is seen.
CHUNK_BYTES = 2**20
# Far deeper than any real payload, and well inside Python's limit on recursion.
MAX_DEPTH = 200
# A parsed value takes tens of bytes however short its text, so size alone does not bound memory.
MAX_VALUES = 2_000_000
# Clients send one. Empty members inflate to nothing, so the limit on size would never end them.
_MAX_GZIP_MEMBERS = 100

ESCAPES = (b"\\\\", b'\\"')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
STEPS = np.zeros(256, np.int8)
STEPS[list(b"[{")] = 1
STEPS[list(b"]}")] = -1


def too_large(limit: int) -> HTTPException:
    return HTTPException(
        413,
        f"The body is over {limit:,} bytes, as sent or once inflated. "
        "Send smaller batches, or raise server.max_body_bytes.",
    )


def at_most(chunks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise too_large(limit)
        yield chunk


def inflating(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The body without its Content-Encoding, made only as it is asked for."""
    if encoding in ("", "identity"):
        yield from chunks
        return
    chunks = filter(None, chunks)
    sent = next(chunks, b"")
    if sent and encoding not in ("gzip", "x-gzip", "deflate"):
        raise HTTPException(415, "Use the Content-Encoding gzip or deflate, or none.")
    with suppress(zlib.error, EOFError):
        for _ in range(_MAX_GZIP_MEMBERS + 1):
            if not sent:
                return
            stream = zlib.decompressobj(zlib.MAX_WBITS | (0 if encoding == "deflate" else 16))
            while not stream.eof:
                if not (inflated := stream.decompress(sent, CHUNK_BYTES)) and not sent:
                    raise EOFError
                yield inflated
                sent = stream.unconsumed_tail or (b"" if stream.eof else next(chunks, b""))
            sent = stream.unused_data or next(chunks, b"")
    raise HTTPException(400, f"The body is not whole {encoding} data, as Content-Encoding says.")


def parse_json(body: bytes) -> Any:
    try:
        # Lenient, so that one bad byte or endless number in one row does not sink its batch.
        text = body.decode("utf-8-sig", errors="replace")
        return json.loads(text, strict=False, parse_int=_integer)
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from None


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 100 else digits


def check_json(body: bytes) -> None:
    """Measures JSON without building it: parsed, `[],` takes twenty times its size."""
    for escape in ESCAPES:
        body = body.replace(escape, b"")
    marks = np.frombuffer(body.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    structure = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    steps = STEPS[structure]
    _check_count(np.count_nonzero(steps >= 0))
    if steps[steps != 0][: 2 * MAX_VALUES].cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
        raise HTTPException(400, f"The JSON is nested over {MAX_DEPTH} levels deep. Flatten it.")


def check_protobuf(body: bytes) -> None:
    """Bounds the fields without decoding them: an empty span takes two bytes, and then hundreds.

    A field of under 32 bytes has its length in a byte below 32, and such bytes are rare in text.
    """
    _check_count(np.count_nonzero(np.frombuffer(body, np.uint8) < 32))


def _check_count(values: int | np.intp) -> None:
    if values > MAX_VALUES:
        raise HTTPException(413, f"The body has over {MAX_VALUES:,} values. Send smaller batches.")


@dataclass(frozen=True, slots=True)
class Upload:
    file: SpooledTemporaryFile[bytes]
    encoding: str
    folder: str | None
    """Where scratch files go. None is the system's place for them."""

    def add_on_disk(self, chunk: bytes) -> None:
        self.file.rollover()
        self.file.write(chunk)

    def inflated(self) -> Iterator[bytes]:
        self.file.seek(0)
        return inflating(iter(partial(self.file.read, CHUNK_BYTES), b""), self.encoding)


@contextmanager
def on_scratch_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"A large export needs scratch space in the data folder: {error.strerror}."
        ) from None
