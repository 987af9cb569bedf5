"""The chunks of a stream that are not text: a provider's events, or the application's own."""

import re
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import Literal

from oodguard._trace.payloads.data import as_text, members_of
from oodguard._trace.payloads.draft import Draft, Passage, Reply
from oodguard._trace.payloads.fields import (
    Fields,
    fields_of,
    first_text,
    from_json,
    is_a,
    is_list,
    items,
    text,
)
from oodguard._trace.payloads.messages import BLOCK_TYPES, message_of, role_of
from oodguard._trace.payloads.parsed import sense_of
from oodguard._trace.payloads.pieces import END, Pieces
from oodguard._trace.payloads.providers import openai_chat, plain
from oodguard._trace.payloads.reply import WRAPPERS, read_into, read_provided
from oodguard._trace.payloads.returned import read_returned
from oodguard._trace.payloads.split import ANSWER_KEYS, REASONING_KEYS, reasoning_in, split_reply
from oodguard._trace.payloads.tuples import reply_among
from oodguard._trace.payloads.unnamed import Columns, States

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
    *("data", "raw_data"),
)
_LAST_NAMES = ("value", "message")
# These outrank bare text between the events, which may only tell of progress.
_STATED_NAMES = (*ANSWER_KEYS, "response", "reply")
_IN_THE_DRAFT = ("content", "text", "parts")


class Events:
    def __init__(self) -> None:
        self._draft = draft = Draft()
        draft.answer, draft.reasoning, draft.written_reasoning = Pieces(), Pieces(), Pieces()
        self._named: dict[str, Pieces] = {}
        self._closing: dict[str, str] = {}
        self._last_words = ""
        self._answers, self._unnamed = States(), States()
        self._fields, self._places = Columns(), Columns()
        self._from_provider = self._is_known = self._has_unknown = self._has_asides = False

    def took_usual(self, chunk: object) -> bool:
        """A short cut for most of a provider's chunks, once it has been seen to be theirs."""
        return self._from_provider and openai_chat.read_usual_chunk(chunk, self._draft)

    def add(self, chunk: object, kind: Kind = "text") -> None:
        try:
            if (fields := fields_of(chunk)).get("done") is True:
                self._last_words = first_text(fields, *_NAMES, *_LAST_NAMES).strip()
            if read_provided(fields, self._draft):
                self._from_provider = self._is_known = True
            elif type(chunk) is tuple:
                self._add_tuple(chunk)
            elif is_list(chunk):
                self._add_list(items(chunk))
            else:
                self._add_own(chunk, fields, kind)
        except RecursionError:  # It holds itself.
            return

    def _add_tuple(self, members: tuple[object, ...]) -> None:
        if len(members) == 2 and (name := text(members[0])).lower() in _KIND_OF:
            self.add({"event": name, "data": members[1]})
        elif (member := reply_among(members)) is not None and not is_a(member, str):
            self.add(member)
        elif member and not any(member is each for each in members):  # From a chat so far.
            self._add_text("data", text(member), "text")
        else:
            self._places.add(dict(enumerate(members)))

    def _add_list(self, values: Sequence[object]) -> None:
        if values and is_list(values[-1]) and not message_of(values[-1]):  # Gradio's pairs.
            self._add_tuple(("", values))
        elif all(is_a(each, (str, int, float)) for each in values) or not self._read_into(values):
            self._add_unnamed(values)

    def _read_into(self, chunk: object) -> bool:
        is_known = read_into(self._draft, chunk)
        self._is_known |= is_known
        return is_known

    def _add_own(self, chunk: object, fields: Fields, around: Kind) -> None:
        stated = first_text(fields, "event", "type", "kind")
        kind = around if _kind(stated) == "text" else _kind(stated)
        name = next((each for each in _NAMES + _LAST_NAMES if fields.get(each) is not None), "")
        value = _decoded(fields.get(name)) if name in ("data", "bytes") else fields.get(name)
        if kind == "error" or fields.get("error"):
            self._draft.failed = True
            self._unnamed.add(chunk)
        elif name == "data" and is_a(value, dict) and read_provided(value, self._draft):
            self._from_provider = self._is_known = True  # Whatever its frame is called.
        elif kind == "aside" and stated not in BLOCK_TYPES:
            self._has_asides = True
            self._add_unnamed(None if name else chunk)
        elif role_of(fields) not in (None, "assistant") or fields.get("special") is True:
            return
        elif kind in ("text", "aside") and (not name or _is_content(name, value)):
            if not self._read_into(chunk):
                plain.read_details(fields, self._draft)
                self._draft.written_reasoning.add(reasoning_in(fields))
                self._add_unnamed(chunk)
        else:
            if name in ANSWER_KEYS:
                self._answers.add(chunk)
            self._add_named(name, value, fields, kind)

    def _add_unnamed(self, chunk: object) -> None:
        self._has_unknown = True
        self._unnamed.add(chunk)
        members = members_of(chunk) or {}
        self._fields.add({key: members[key] for key in members if key not in REASONING_KEYS})

    def _add_named(self, name: str, value: object, fields: Fields, kind: Kind) -> None:
        plain.read_details(fields, self._draft)
        if is_a(value, str) or name in ANSWER_KEYS:
            self._add_text(name, as_text(value), kind)
            if kind == "text" or not self._draft.written_reasoning.text():
                self._draft.written_reasoning.add(reasoning_in(fields))
        elif value is not None and not (kind == "closing" and is_list(value)):
            self.add(value, kind)

    def _add_text(self, name: str, piece: str | None, kind: Kind) -> None:
        if piece is None or piece == END:
            return
        self._is_known = True
        if kind == "reasoning":
            self._draft.reasoning.add(piece)
        elif kind == "closing":
            self._closing[name] = piece
        else:
            (self._named.get(name) or self._named.setdefault(name, Pieces())).add(piece)

    def reply(self, model: str | None, said: str = "") -> Reply:
        """`said` is the plain text that came between the events."""
        # One that states a `type` is an event, unless it turns out to grow.
        is_parsed = self._unnamed.grew if self._has_asides else self._unnamed.last is not None
        if self._draft.failed:  # So is one with an `error`, which may be a field that fills in.
            is_parsed = self._unnamed.grew and sense_of(self._unnamed.last) == "parsed"
        if is_parsed and not (said or self._is_known):
            return read_returned(self._unnamed.last, model)
        draft, whole = copy(self._draft), self._are_sent_whole()
        draft.answer = _holding(_said_once(self._answer(said, whole), self._last_words))
        draft.reasoning = _holding(_text_of(draft.reasoning, whole))
        draft.written_reasoning = _holding(_text_of(draft.written_reasoning, whole))
        reply = draft.reply(model)
        # A provider's own stream says how it finished, and may hold events that are of no use.
        has_ended = draft.failed or (reply.finish_reason and self._is_known)
        begun = reply.reasoning or reply.id or draft.in_commentary or draft.answer.text()
        has_begun = begun and not self._has_unknown
        is_read = reply.answer or reply.tool_calls or has_ended or has_begun
        return reply if is_read else reply._replace(answer=None)

    def _are_sent_whole(self) -> bool:
        """Whether each chunk states its fields anew. One that stays the same is then said once."""
        draft, written = self._draft, self._draft.written_reasoning
        parts = (draft.answer, draft.reasoning, written, *self._named.values())
        return not self._from_provider and (
            self._answers.grew
            or any(is_a(each, Pieces) and each.are_totals() for each in parts)
            or (is_a(written, Pieces) and written.repeats())
        )

    def _answer(self, said: str, whole: bool) -> str:
        named = {name: _text_of(each, whole) for name, each in self._named.items()}
        named["content"] = _text_of(self._draft.answer, whole)
        if self._from_provider:
            return named["content"] or said or first_text(named, *_NAMES)
        stated = first_text(named, *_STATED_NAMES) or first_text(self._closing, *_STATED_NAMES)
        if said and stated and split_reply(said)[1] != stated.strip():
            return stated
        return (
            said
            or first_text(named, *_NAMES)
            or self._places.sole_text()
            or self._fields.tokens()
            # A closing event repeats the text, or in its `data` only says goodbye.
            or first_text(self._closing, *(name for name in _NAMES if name != "data"))
            or first_text(named, *_LAST_NAMES)
        )


def _said_once(answer: str, last: str) -> str:
    """An event that is `done` has the last piece, or else all the text again."""
    return last if last and answer.removesuffix(last).strip() == last else answer


def _is_content(name: str, value: object) -> bool:
    return name in _IN_THE_DRAFT and (is_a(value, str) or is_list(value))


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
