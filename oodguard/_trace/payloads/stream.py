"""Reading a reply that arrives in chunks."""

import codecs
import re
import zlib
from typing import Any

from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.events import Events
from oodguard._trace.payloads.fields import from_json, is_a, text
from oodguard._trace.payloads.frames import frames_in
from oodguard._trace.payloads.media import is_binary
from oodguard._trace.payloads.pieces import WINDOW, Pieces
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.returned import read_returned

_PAGE = re.compile(r"<(?:!doctype html|html)\b", re.IGNORECASE)
_GZIP = b"\x1f"
# Of one chunk. No reply is as long, and a few bytes can inflate to any size.
_MOST_INFLATED = 2**24


class ReplyStream:
    """Collects chunks: text or the text so far, events, or the bytes of an HTTP stream.

    >>> stream = ReplyStream()
    >>> for chunk in ["<thi", "nk>2 + 2</th", "ink>4"]:
    ...     stream.add(chunk)
    >>> stream.reply().reasoning, stream.reply().answer
    ('2 + 2', '4')
    """

    chunk_type: type | None = None
    """Of the last chunk, to name if no reply is found."""
    _events: Events | None = None
    _decoder: "_Decoder | None" = None
    _has_text = False
    size = 0
    """Of the text that it holds."""

    def __init__(self) -> None:
        self._text = Pieces()
        self._sent = self._text.sent()

    def add(self, chunk: object) -> None:
        """Take what matters from a chunk, which is not kept. Unknown chunks are passed over."""
        if type(chunk) is not str:
            if type(chunk) is self.chunk_type and self._events and self._events.took_usual(chunk):
                return
            self.chunk_type = type(chunk)
            if (chunk := self._text_in(chunk)) is None:
                return
        else:
            self.chunk_type = str
        self._has_text = True
        if chunk:
            self._sent.append(chunk)  # For every token, so not through `Pieces.add`.
            self.size += len(chunk)
            if len(self._sent) % WINDOW == 0:
                self.size -= self._text.thin_out()

    def _text_in(self, chunk: Any) -> str | None:
        kind = type(chunk)
        if issubclass(kind, (bytes, bytearray, memoryview)):
            self._decoder = self._decoder or _Decoder()
            return self._decoder.text(bytes(chunk))
        if issubclass(kind, str):
            return text(chunk)
        if chunk is not None:
            self._events = self._events or Events()
            self._events.add(chunk)
        return None

    def reply(self, model: str | None = None) -> Reply:
        """The reply so far. `model` is the one requested, for streams that name none."""
        if self._decoder and self._decoder.is_binary:
            return Reply(model=model)
        if self._events:
            return self._events.reply(model, self._text.text())
        if not self._has_text:
            return Reply(model=model)
        if frames := frames_in(self._sent):
            events = Events()
            for frame in frames:
                events.add(frame)
            reply = events.reply(model)
            # Lines of JSON that are no events, and came a token at a time, are the model's own.
            if reply.answer is not None or not _is_json_in_tokens(self._sent):
                return reply
        return (_read_body if self._decoder else read_reply)(self._text.text(), model)


def _is_json_in_tokens(pieces: list[str]) -> bool:
    return pieces[0].lstrip().startswith("{") and is_a(from_json(pieces[0].split("\n")[0]), str)


def _read_body(body: str, model: str | None) -> Reply:
    if _PAGE.match(body):  # It has more on it than the reply.
        return Reply(model=model)
    return read_returned(from_json(body, strings=True), model)


class _Decoder:
    """A character may be cut in two, and a client's raw bytes may still be compressed."""

    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")()
        self._gzip: zlib._Decompress | None = None
        self._has_begun = self.is_binary = False

    def text(self, data: bytes) -> str:
        if self.is_binary or not data:  # Speech or a download is not held.
            return ""
        if not self._has_begun and data.startswith(_GZIP):
            self._gzip = zlib.decompressobj(zlib.MAX_WBITS | 16)
        self._has_begun = True
        try:
            if self._gzip:
                data = self._gzip.decompress(data, _MOST_INFLATED)
            self.is_binary = is_binary(data) or bool(self._gzip and self._gzip.unconsumed_tail)
            return self._utf8.decode(data)
        except (UnicodeDecodeError, zlib.error):
            self.is_binary = True
            return ""
