"""Cutting the spans out of an OTLP export as it streams by, in protobuf or in JSON.

Only the envelope is read: `resource_spans`, each with a `resource` and `scope_spans`, which hold
a `scope` and `spans`. That of logs differs only in its names. Whatever is not such an envelope
raises ValueError.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oodguard._ingest.otlp.wire import Signal
from oodguard._server.bodies import ESCAPES, STEPS, check_json

Keep = Callable[[Iterator[bytes]], None]
"""Takes the next span, a part at a time."""

# A few to a span, in the 20,000 spans that an export may have.
_MOST_ENVELOPES = 200_000
_RESOURCE_SPANS, _RESOURCE, _SCOPE_SPANS, _SCOPE, _SPANS = 1, 1, 2, 1, 2
_LENGTH_DELIMITED = 2
# The bracket that opens a span: {"resourceSpans": [{"scopeSpans": [{"spans": [{
_SPAN_DEPTH = 7
_SPANS_KEY = re.compile(rb'"(?:spans|logRecords)"\s*:\s*\Z')
_IS_MARK = STEPS.astype(bool)
_IS_MARK[ord('"')] = True


class Origin(NamedTuple):
    """The process and the library that a span is from, as they were encoded."""

    resource: bytes
    scope: bytes


def cut_protobuf(_: Signal, chunks: Iterable[bytes], keep: Keep, limit: int) -> list[Origin]:
    """Returns each span's origin. `limit` is for all that is not a span."""
    reader = _Reader(chunks, limit)
    origins: list[Origin] = []
    for group_size in reader.fields(None, _RESOURCE_SPANS):
        resource, scopes = b"", []
        for number, size in reader.every_field(group_size):
            if number == _SCOPE_SPANS:
                scopes.append(_cut_scope(reader, size, keep))
            elif number == _RESOURCE:
                resource = reader.envelope(size)
            else:
                reader.envelope(size)
        for scope, spans in scopes:
            origins += [Origin(resource, scope)] * spans
    return origins


def _cut_scope(reader: "_Reader", size: int, keep: Keep) -> tuple[bytes, int]:
    scope, spans = b"", 0
    for number, inner in reader.every_field(size):
        if number == _SPANS:
            keep(reader.parts(inner))
            spans += 1
        elif number == _SCOPE:
            scope = reader.envelope(inner)
        else:
            reader.envelope(inner)
    return scope, spans


def join_protobuf(_: Signal, groups: Iterable[tuple[Origin, list[bytes]]]) -> bytes:
    """An export of these origins, each with its spans."""

    def group(origin: Origin, spans: list[bytes]) -> bytes:
        scope = _field(
            _SCOPE_SPANS, _field(_SCOPE, origin.scope), *(_field(_SPANS, s) for s in spans)
        )
        return _field(_RESOURCE_SPANS, _field(_RESOURCE, origin.resource), scope)

    return b"".join(group(*each) for each in groups)


def cut_json(signal: Signal, chunks: Iterable[bytes], keep: Keep, limit: int) -> list[Origin]:
    """As `cut_protobuf`. A resource may stand after its spans, so the envelope is read last."""
    envelope, spans, in_spans = bytearray(), 0, False
    parts = _parts_by_depth(chunks)
    for number, (part, bracket) in enumerate(parts):
        envelope += part
        if len(envelope) > limit or number > _MOST_ENVELOPES:
            raise ValueError("there is too much around the spans")
        if bracket == _SPAN_DEPTH - 1:
            in_spans = _SPANS_KEY.search(envelope[-100:]) is not None
        elif bracket == _SPAN_DEPTH and in_spans:
            keep(_until_closed(parts))
            envelope += b"[]"
            spans += 1
    origins = _origins_in(bytes(envelope), signal)
    if len(origins) != spans:
        raise ValueError("some spans are not where spans belong")
    return origins


def join_json(signal: Signal, groups: Iterable[tuple[Origin, list[bytes]]]) -> bytes:
    group = f'{{"resource":%b,"{signal.scopes}":[{{"scope":%b,"{signal.records}":[%b]}}]}}'.encode()
    joined = b",".join(group % (*origin, b",".join(spans)) for origin, spans in groups)
    return b'{"%b":[%b]}' % (signal.resources.encode(), joined)


class _Reader:
    def __init__(self, chunks: Iterable[bytes], limit: int) -> None:
        self._chunks = filter(None, chunks)
        self._chunk, self._at = b"", 0
        self._position = 0
        self._bytes_left, self._fields_left = limit, _MOST_ENVELOPES

    def fields(self, size: int | None, wanted: int) -> Iterator[int]:
        """The size of each such field, which the caller then reads. Others are passed over."""
        for number, inner in self.every_field(size):
            if number == wanted:
                yield inner
            else:
                self.envelope(inner)

    def every_field(self, size: int | None) -> Iterator[tuple[int, int]]:
        """Of a message of that size, or else of all that is left."""
        end = None if size is None else self._position + size
        while self._has_more() if end is None else self._position < end:
            number, kind = divmod(self._varint(), 8)
            inner = self._varint()
            self._fields_left -= 1
            overruns = end is not None and self._position + inner > end
            if kind != _LENGTH_DELIMITED or overruns or self._fields_left < 0:
                raise ValueError("this is no export's envelope")
            yield number, inner

    def envelope(self, size: int) -> bytes:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ValueError("there is too much around the spans")
        return b"".join(self.parts(size))

    def parts(self, size: int) -> Iterator[bytes]:
        while size:
            if not self._has_more():
                raise ValueError("the export is cut short")
            part = self._chunk[self._at : self._at + size]
            self._at += len(part)
            self._position += len(part)
            size -= len(part)
            yield part

    def _has_more(self) -> bool:
        if self._at == len(self._chunk):
            self._chunk, self._at = next(self._chunks, b""), 0
        return bool(self._chunk)

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            [[byte]] = self.parts(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")


def _field(number: int, *content: bytes) -> bytes:
    head, size = bytearray([number << 3 | _LENGTH_DELIMITED]), sum(map(len, content))
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return b"".join([head, bytes([size]), *content])


def _parts_by_depth(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, int]]:
    """The text, parted before what opens at a span's or its list's depth, and after a span's end.

    With each part comes the depth that opens next, or minus the one that it closed, or 0.
    """
    depth, in_string, held = 0, False, b""
    for given in chunks:
        chunk = masked = held + given
        for escape in ESCAPES:
            masked = masked.replace(escape, b"__")
        held = b"\\" if masked.endswith(b"\\") else b""  # What it escapes is in the next chunk.
        letters = np.frombuffer(masked, np.uint8)
        places = np.flatnonzero(_IS_MARK[letters])
        is_quote = letters[places] == ord('"')
        places = places[(np.logical_xor.accumulate(is_quote) == in_string) & ~is_quote]
        in_string ^= bool(np.count_nonzero(is_quote) % 2)
        steps = STEPS[letters[places]]
        brackets = depth + steps.cumsum()
        brackets[steps < 0] = -1 - brackets[steps < 0]
        depth += int(steps.sum())
        wanted = np.isin(brackets, (_SPAN_DEPTH - 1, _SPAN_DEPTH, -_SPAN_DEPTH))
        start = 0
        for place, bracket in zip(places[wanted].tolist(), brackets[wanted].tolist(), strict=True):
            end = place + (bracket < 0)
            yield chunk[start:end], bracket
            start = end
        yield chunk[start : len(chunk) - len(held)], 0


def _until_closed(parts: Iterator[tuple[bytes, int]]) -> Iterator[bytes]:
    for part, bracket in parts:
        yield part
        if bracket == -_SPAN_DEPTH:
            return


def _origins_in(envelope: bytes, signal: Signal) -> list[Origin]:
    check_json(envelope)
    origins: list[Origin] = []
    for group in _listed(json.loads(envelope), signal.resources):
        resource = b""
        for scope in _listed(group, signal.scopes):
            if spans := _listed(scope, signal.records).count([]):
                resource = resource or json.dumps(group.get("resource")).encode()
                origins += [Origin(resource, json.dumps(scope.get("scope")).encode())] * spans
    return origins


def _listed(holder: Any, name: str) -> list[Any]:
    found = holder.get(name) if isinstance(holder, dict) else None
    return found if isinstance(found, list) else []
