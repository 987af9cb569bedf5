"""Reading a reply that arrives in chunks."""

from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import is_a
from oodguard._trace.payloads.media import is_binary
from oodguard._trace.payloads.reply import read_into, read_reply


class ReplyStream:
    """Collects chunks: a provider's events, pieces of text, or the bytes of an HTTP stream.

    >>> stream = ReplyStream()
    >>> for chunk in ["<thi", "nk>2 + 2</th", "ink>4"]:
    ...     stream.add(chunk)
    >>> stream.reply().reasoning, stream.reply().answer
    ('2 + 2', '4')
    """

    __slots__ = ("_bytes", "_draft", "_has_events", "_has_unknown", "_text", "size")

    def __init__(self) -> None:
        self._draft = Draft()
        self._has_events = self._has_unknown = False
        self._text: list[str] = []
        self._bytes: bytearray | None = bytearray()
        self.size = 0
        """Of the text and bytes that it has been given to hold."""

    def add(self, chunk: object) -> None:
        """Take what matters from a chunk, which is not kept. Unknown chunks are passed over."""
        if is_a(chunk, str):
            self._text.append(chunk)
            self.size += len(chunk)
        elif is_a(chunk, bytes):
            if self._bytes is None or is_binary(chunk):  # Speech or a download is not held.
                self._bytes = None
            else:
                self._bytes += chunk
                self.size += len(chunk)
        elif read_into(self._draft, chunk):
            self._has_events = True
        elif chunk is not None:
            self._has_unknown = True

    def reply(self, model: str | None = None) -> Reply:
        """The reply so far. `model` is the one requested, for streams that name none."""
        text = "".join(self._text)
        if not self._has_events:
            return read_reply(text or bytes(self._bytes or b"") or None, model)
        if not self._draft.answer.text():
            self._draft.answer.add(text)
        # A provider's own stream says how it finished, and may hold events that are of no use.
        self._draft.unread |= self._has_unknown and not self._draft.finish_reason
        return self._draft.reply(model)
