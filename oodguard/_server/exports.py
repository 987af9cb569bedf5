"""An OTLP export that is too large to hold, as a series of small ones.

An exporter batches by count and not by size, and throws away a batch that is refused. So one photo
too many must not cost the other 511 spans.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from starlette.exceptions import HTTPException

from oodguard._core.settings.server import ServerSettings
from oodguard._ingest.otlp.wire import Signal
from oodguard._ingest.tracing import Pieces
from oodguard._server import span_cutting
from oodguard._server.bodies import Upload, at_most, check_json, check_protobuf, on_scratch_disk
from oodguard._server.span_cutting import Origin

# Decoded, a piece takes several times its size, and each is one transaction.
_PIECE_BYTES = 4 * 2**20


@contextmanager
def open_export(
    upload: Upload, server: ServerSettings, signal: Signal, *, protobuf: bool
) -> Iterator[Pieces]:
    check = check_protobuf if protobuf else check_json
    try:
        whole = b"".join(at_most(upload.inflated(), server.max_body_bytes))
        check(whole)
    except HTTPException as error:
        if error.status_code != 413:
            raise
        # Its traceback would keep all that had been read.
        whole, refusal = b"", HTTPException(413, error.detail)
    else:
        yield Pieces([whole], signal, protobuf)
        return
    with on_scratch_disk(), TemporaryFile(dir=upload.folder) as file:
        pieces = _Pieces(file, server, signal, protobuf)
        try:
            pieces.cut(upload)
        except ValueError:
            raise refusal from None
        yield Pieces(pieces, signal, protobuf, pieces.too_large)


class _Kept(NamedTuple):
    origin: Origin
    size: int


def _size(origin: Origin) -> int:
    return sum(map(len, origin))


class _Pieces:
    """The spans wait in a file, and can be gone through more than once."""

    def __init__(
        self, file: IO[bytes], server: ServerSettings, signal: Signal, protobuf: bool
    ) -> None:
        self._signal = signal
        self._file = file
        self._server = server
        self._check = check_protobuf if protobuf else check_json
        self._cut = span_cutting.cut_protobuf if protobuf else span_cutting.cut_json
        self._join = span_cutting.join_protobuf if protobuf else span_cutting.join_json
        self._outcomes: list[int | str] = []
        """For each span, its size in the file, or else its digest."""
        self._kept: list[_Kept] = []
        self.too_large: dict[str, bytes] = {}

    def cut(self, upload: Upload) -> None:
        chunks = at_most(upload.inflated(), self._server.max_export_bytes)
        origins = self._cut(self._signal, chunks, self._keep, self._server.max_body_bytes)
        if not origins:
            raise ValueError("there are no spans")
        # One stands beside many spans, and is decoded with each piece.
        if max(map(_size, origins)) > _PIECE_BYTES // 4:
            raise ValueError("a resource is too large")
        bare = {origin: self._join(self._signal, [(origin, [])]) for origin in set(origins)}
        for origin, outcome in zip(origins, self._outcomes, strict=True):
            if isinstance(outcome, int):
                self._kept.append(_Kept(origin, outcome))
            else:
                self.too_large[outcome] = bare[origin]

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        piece: list[_Kept] = []
        size = 0
        for span in self._kept:
            if piece and size + span.size > _PIECE_BYTES:
                yield self._read(piece)
                piece, size = [], 0
            repeats = piece and piece[-1].origin == span.origin
            size += span.size + (0 if repeats else _size(span.origin))
            piece.append(span)
        yield self._read(piece)

    def _read(self, piece: list[_Kept]) -> bytes:
        groups = groupby(piece, attrgetter("origin"))
        read = ((origin, [self._file.read(s.size) for s in spans]) for origin, spans in groups)
        return self._join(self._signal, read)

    def _keep(self, parts: Iterator[bytes]) -> None:
        if len(self._outcomes) == self._signal.most:
            raise ValueError("there are too many spans")
        span = bytearray()
        for part in parts:
            if len(span) <= self._server.max_span_bytes:
                span += part
        fits = len(span) <= self._server.max_span_bytes and self._is_sound(bytes(span))
        # A span starts with its ids, so a retry gives the same digest and another span does not.
        self._outcomes.append(
            self._file.write(span) if fits else hashlib.sha256(span[: 2**16]).hexdigest()[:32]
        )

    def _is_sound(self, span: bytes) -> bool:
        try:
            self._check(span)
        except HTTPException:
            return False
        return True
