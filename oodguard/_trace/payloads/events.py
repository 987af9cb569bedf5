"""The chunks of a stream that are not text: a provider's events, or the application's own."""

import re
from copy import copy
from functools import lru_cache
from typing import Any, Literal

from oodguard._trace.payloads.data import as_text, data_of
from oodguard._trace.payloads.draft import Draft, Passage, Reply
from oodguard._trace.payloads.fields import (
    Fields,
    fields_of,
    first_text,
    from_json,
    is_a,
    is_list,
    text,
)
from oodguard._trace.payloads.messages import BLOCK_TYPES, role_of
from oodguard._trace.payloads.pieces import Pieces, extends
from oodguard._trace.payloads.providers import plain
from oodguard._trace.payloads.reply import WRAPPERS, read_into, read_provided
from oodguard._trace.payloads.returned import read_returned
from oodguard._trace.payloads.split import ANSWER_KEYS, reasoning_in
from oodguard._trace.payloads.tuples import reply_among

Kind = Literal["text", "reasoning", "closing", "error", "aside"]

# An event's name is made of these words. One with any other, such as `tool_output`, is an aside.
_WORDS: dict[Kind, str] = {
    "error": "error failed",
    "reasoning": "reasoning thinking thought think",
    "closing": "done end final finish finished complete completed full result",
    "text": "text token tokens delta chunk content message answer response reply output data "
    "stream streaming partial completion generation new assistant ai llm bot",
}
_KIND_OF = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# The text is under the earliest of these that any event has, so a status `message` is left out.
_NAMES = (
    *("delta", "token", "chunk", "bytes", *ANSWER_KEYS, "content", "text", "parts"),
    *(name for name in WRAPPERS if name != "message"),
    *("data", "raw_data", "value", "message"),
)
_IN_THE_DRAFT = ("content", "text", "parts")
_ENDS = ("[DONE]", "[END]")


class Events:
    def __init__(self) -> None:
        self._draft = draft = Draft()
        draft.answer, draft.reasoning, draft.written_reasoning = Pieces(), Pieces(), Pieces()
        self._named: dict[str, Pieces] = {}
        self._closing: dict[str, str] = {}
        self._records = _Records()
        self.from_provider = self.is_known = False

    def add(self, chunk: object, kind: Kind = "text") -> None:
        try:
            if read_provided(fields := fields_of(chunk), self._draft):
                self.from_provider = self.is_known = True
            elif type(chunk) is tuple:
                self._add_tuple(chunk)
            elif not is_list(chunk):
                self._add_own(chunk, fields, kind)
            elif not self._read_into(chunk):
                self._records.add(chunk)
        except RecursionError:  # It holds itself.
            return

    def _read_into(self, chunk: object) -> bool:
        is_known = read_into(self._draft, chunk)
        self.is_known |= is_known
        return is_known

    def _add_tuple(self, members: tuple[object, ...]) -> None:
        if len(members) == 2 and (name := text(members[0])).lower() in _KIND_OF:
            self.add({"event": name, "data": members[1]})
        elif is_a(member := reply_among(members), str):
            self._add_text("data", member, "text")
        elif member is not None:
            self.add(member)

    def _add_own(self, chunk: object, fields: Fields, around: Kind) -> None:
        stated = first_text(fields, "event", "type", "kind")
        kind = around if _kind(stated) == "text" else _kind(stated)
        name = next((each for each in _NAMES if fields.get(each) is not None), "")
        value = _decoded(fields.get(name)) if name in ("data", "bytes") else fields.get(name)
        if kind == "error" or fields.get("error"):
            self._draft.failed = self.is_known = True
        elif name == "data" and is_a(value, dict) and read_provided(value, self._draft):
            self.from_provider = self.is_known = True  # Whatever its frame is called.
        elif kind == "aside" and stated not in BLOCK_TYPES:
            self._records.add(None if name else chunk, may_be_whole=False)
        elif role_of(fields) not in (None, "assistant") or fields.get("special") is True:
            return
        elif kind in ("text", "aside") and name in ("", *_IN_THE_DRAFT):
            if not self._read_into(chunk):
                self._draft.written_reasoning.add(reasoning_in(fields))
                self._records.add(chunk)
        else:
            self._add_named(name, value, fields, kind)

    def _add_named(self, name: str, value: object, fields: Fields, kind: Kind) -> None:
        plain.read_details(fields, self._draft)
        if is_a(value, str) or name in ANSWER_KEYS:
            self._add_text(name, as_text(value), kind)
            if kind == "text" or not self._draft.written_reasoning.text():
                self._draft.written_reasoning.add(reasoning_in(fields))
        elif value is not None and not (kind == "closing" and is_list(value)):
            self.add(value, kind)

    def _add_text(self, name: str, piece: str | None, kind: Kind) -> None:
        if piece is None or piece in _ENDS:
            return
        self.is_known = True
        if kind == "reasoning":
            self._draft.reasoning.add(piece)
        elif kind == "closing":
            self._closing[name] = piece
        else:
            (self._named.get(name) or self._named.setdefault(name, Pieces())).add(piece)

    def reply(self, model: str | None, said: str = "") -> Reply:
        """`said` is the plain text that came between the events."""
        draft = copy(self._draft)
        written = draft.written_reasoning
        parts = [draft.answer, draft.reasoning, written, *self._named.values()]
        whole = not self.from_provider and (
            any(is_a(each, Pieces) and each.are_totals() for each in parts)
            or (is_a(written, Pieces) and written.repeats())
        )
        named = {name: _text_of(each, whole) for name, each in self._named.items()}
        named["content"] = provided = _text_of(draft.answer, whole)
        # A closing event repeats the text, or only says goodbye.
        closing = first_text(self._closing, *(x for x in _NAMES if x not in ("data", "message")))
        answer = (self.from_provider and provided) or said or first_text(named, *_NAMES) or closing
        if not (answer or self.is_known) and (record := self._records.whole()):
            return read_returned(record, model)
        draft.answer = _holding(answer)
        draft.reasoning = _holding(_text_of(draft.reasoning, whole))
        draft.written_reasoning = _holding(_text_of(written, whole))
        reply = draft.reply(model)
        # A provider's own stream says how it finished, and may hold events that are of no use.
        has_answered = reply.answer or reply.tool_calls or reply.finish_reason or draft.failed
        has_begun = reply.reasoning or reply.id or draft.in_commentary
        is_read = has_answered or (has_begun and not self._records.count)
        return reply if is_read else reply._replace(answer=None)


class _Records:
    """Chunks with no usual name in them: the states of one object, or tokens under another name."""

    def __init__(self) -> None:
        self.count = 0
        self._last: Any = None
        self._is_one_object, self._is_a_reply = True, False
        self._tokens: dict[str, Pieces] | None = {}

    def add(self, chunk: object, *, may_be_whole: bool = True) -> None:
        """One that states a `type` is an event, unless it turns out to grow."""
        self.count += 1
        if not (self._is_one_object or self._tokens):
            return
        data = data_of(chunk)
        self._is_one_object &= data is not None and extends(self._last, data)
        self._is_a_reply |= may_be_whole or self._last not in (None, data)
        self._last = data
        texts = [x for x in data.items() if isinstance(x[1], str)] if isinstance(data, dict) else []
        if len(texts) > 1 or (self._tokens and texts and texts[0][0] not in self._tokens):
            self._tokens = None
        elif texts and self._tokens is not None:
            self._tokens.setdefault(texts[0][0], Pieces()).add(texts[0][1])

    def whole(self) -> object:
        if self._is_one_object and self._is_a_reply:
            return self._last
        for pieces in (self._tokens or {}).values():
            # Tokens carry the spaces between them, and the names in a list of things do not.
            if any(each != each.strip() for each in pieces.sent()):
                return pieces.text()
        return None


@lru_cache(maxsize=256)
def _kind(name: str) -> Kind:
    kinds = {_KIND_OF.get(word.lower(), "aside") for word in _WORD.findall(name)}
    order: tuple[Kind, ...] = ("aside", "error", "reasoning", "closing")
    if {"reasoning", "closing"} <= kinds:
        return "aside"
    return next((each for each in order if each in kinds), "text")


def _decoded(data: object) -> object:
    """What a frame carries. As a token, `[1]` or `{}` is text."""
    if is_a(data, bytes):
        data = data.decode(errors="replace")
    parsed = from_json(data, strings=True)
    is_a_token = parsed == {} or (is_a(parsed, list) and not any(is_a(x, dict) for x in parsed))
    return data if is_a(data, str) and is_a_token else parsed


def _text_of(passage: Passage, whole: bool) -> str:
    return passage.text(beside_totals=whole) if is_a(passage, Pieces) else passage.text()


def _holding(said: str) -> Passage:
    passage = Passage()
    passage.add(said)
    return passage
