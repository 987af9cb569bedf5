"""LangGraph and LangChain: a graph's state, its stream in any modes, or a runnable's events."""

import re
import sys
from collections.abc import Sequence
from typing import Any

from oodguard._trace.history import is_new_prompt
from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import (
    Fields,
    dig,
    fields_of,
    first,
    first_text,
    is_a,
    items,
    text,
)
from oodguard._trace.payloads.frameworks.steps import Reader, class_of
from oodguard._trace.payloads.messages import message_of, role_of, text_of
from oodguard._trace.payloads.passages import PASSAGE_NAMES, read_passages
from oodguard._trace.payloads.providers import langchain
from oodguard._trace.payloads.reply import WRAPPERS
from oodguard._trace.payloads.returned import read_returned
from oodguard._trace.payloads.split import ANSWER_KEYS

# LangChain names a model's message after its run, whose UUID of version 7 begins with the time.
_NAMED_BY_RUN = re.compile(r"(?:lc_)?run--?(?:([0-9a-f]{8})-([0-9a-f]{4})-7)?")
_MODES = ("values", "updates", "messages", "tasks", "checkpoints", "debug")
_ENVELOPES = frozenset({*WRAPPERS, "data", "delta", "chunk", "body", "payload", "event", "error"})


class LangGraph(Reader):
    """A message may come in pieces, then whole, and then again with each state. Its id tells."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._messages: dict[object, list[Any]] = {}
        """The pieces of each, or itself."""
        self._speaking: list[Any] | None = None
        """The pieces so far, where they come bare. Their ids may differ, or be missing."""
        self._done: set[object] = set()
        self._running: dict[object, tuple[Sequence[object], list[object]]] = {}
        """What each model was sent and has said, while its events are arriving."""

    @staticmethod
    def knows(value: object) -> bool:
        if "langchain_core" not in sys.modules or (type(value) is dict and _is_plain(value)):
            return False
        return _is_event(value) or bool(_messages_in(value))

    @classmethod
    def knows_chunk(cls, chunk: Any) -> bool:
        if "langchain_core" not in sys.modules:
            return False
        if _is_message(chunk):
            return _is_piece(chunk) or bool(message_of(chunk).get("id"))
        if type(chunk) is tuple and len(chunk) > 1 and text(chunk[-2]) in _MODES:
            return not is_a(chunk[-1], str)
        return cls.knows(chunk) or bool(_own_fields(chunk))

    def add(self, value: Any) -> None:
        if _is_event(value):
            self._add_event(value["event"], value["run_id"], value["data"])
        elif _is_piece(value):
            self._add_piece(value)
        elif messages := [value] if _is_message(value) else _messages_in(value):
            self._add_messages(messages, are_pieces=type(_unwrapped(value)) is tuple)
            self._add_state(fields_of(_unwrapped(value)))
            self.paused |= bool(fields_of(value).get("interrupts"))
        else:  # A graph whose state has fields of its own.
            is_state = type(value) is tuple and value[-2] == "values"
            self._add_state(state := _dict(value[-1]) if is_state else _own_fields(value))
            if first_text(state, *ANSWER_KEYS, *WRAPPERS):
                self.reply = read_returned(state)

    def _add_piece(self, piece: object) -> None:
        if self._speaking is None:
            self._speaking = self._messages.setdefault(_key(piece), [])
        self._speaking.append(piece)
        if message_of(piece).get("chunk_position") == "last":
            self._speaking = None

    def _add_messages(self, messages: Sequence[Any], *, are_pieces: bool) -> None:
        self._speaking = None
        if _role(messages[0]) in ("system", "user") and _key(messages[0]) not in self._messages:
            self._settle()  # Another conversation, as in a batch, or one that has been trimmed.
        for message in messages:
            if are_pieces and _is_piece(message):
                self._messages.setdefault(_key(message), []).append(message)
            else:
                self._messages[_key(message)] = [message]

    def _add_state(self, state: Fields) -> None:
        self.passages = read_passages(first(state, *PASSAGE_NAMES)) or self.passages
        self.paused |= bool(state.get("__interrupt__"))

    def close(self) -> None:
        self._settle()
        for sent, pieces in self._running.values():
            self.start(sent)
            self.called(_draft_of(pieces).reply(), finished=False)

    def _add_event(self, kind: str, run: object, data: dict[str, Any]) -> None:
        if kind == "on_chat_model_start":
            self._running[run] = items(next(iter(items(dig(data, "input", "messages"))), ())), []
        elif kind == "on_chat_model_stream" and run in self._running:
            self._running[run][1].append(data.get("chunk"))
        elif kind == "on_chat_model_end" and run in self._running:
            self.start(self._running.pop(run)[0])
            self.called(_draft_of([data.get("output")]).reply())
        elif kind == "on_chain_end" and not self.steps:
            self.reply = read_returned(data.get("output"))

    def _settle(self) -> None:
        if not self._messages:
            return
        messages, self._messages = self._messages, {}
        leads = [pieces[0] for pieces in messages.values()]
        first_new = self._first_new(leads)
        self.start(() if first_new else None)
        for at, (key, pieces) in enumerate(messages.items()):
            if _role(pieces[0]) != "assistant":
                self.hear(pieces[0])
            elif at < first_new or key in self._done:
                self.transcript.add(_joined(pieces))
            elif self._is_older(key):  # From before a pause, or from a cache.
                self.reply = _draft_of(pieces).reply()
                self.transcript.add(_joined(pieces))
            else:
                self._done.add(key)
                self._add_reply(pieces)

    def _first_new(self, messages: Sequence[Any]) -> int:
        """The place after all that the run began with. 0 where only what it added is here."""
        asked = [at for at, each in enumerate(messages) if _role(each) == "user"]
        if not asked or _role(messages[0]) not in ("system", "user"):
            return 0
        # A graph may speak as the user itself, as when it criticises a draft.
        prompt, history = self.request.prompt, self.request.history
        same = [at for at in asked if text_of(message_of(messages[at])) == prompt]
        start = (same or asked)[-1] + 1
        if same and not is_new_prompt(history, prompt):  # A node, which was given steps already.
            start += next((n for n, each in enumerate(history[::-1]) if each["role"] == "user"), 0)
        return start

    def _is_older(self, key: object) -> bool:
        named = _NAMED_BY_RUN.match(text(key))
        return bool(named and named[1] and int(named[1] + named[2], 16) < int(self.began * 1000))

    def _add_reply(self, pieces: Sequence[Any]) -> None:
        reply, last = _draft_of(pieces).reply(), message_of(pieces[-1])
        by_model = first(last, "usage_metadata") or _NAMED_BY_RUN.match(text(last.get("id")))
        if by_model or reply.model or reply.finish_reason or len(pieces) > 1:
            is_last = last.get("chunk_position") == "last"
            finished = is_last or not _is_piece(pieces[-1]) or bool(reply.finish_reason)
            self.called(reply, [_joined(pieces)], finished=finished)
        else:  # The application wrote it.
            self.reply = reply._replace(id=None)
            self.transcript.add(pieces[0])


def _is_plain(data: dict[Any, Any]) -> bool:
    """Quickly rules out a provider's reply, and most other dicts that are no graph's."""
    if "messages" in data or "ns" in data or "run_id" in data or "params" in data:
        return False
    if "usage" in data and "id" in data:
        return True
    for each in data.values():
        if type(each) is dict and "messages" in each:
            return False
        if _is_updates(each) and (len(each) > 1 or "messages" in each[0]):
            return False
    return True


def _is_event(value: object) -> bool:
    if type(value) is not dict or "run_id" not in value:
        return False
    return text(value.get("event")).startswith("on_") and type(value.get("data")) is dict


def _is_message(value: object) -> bool:
    return "Message" in class_of(value, "langchain_core")


def _is_piece(value: object) -> bool:
    return class_of(value, "langchain_core") == "AIMessageChunk"


def _own_fields(chunk: object) -> dict[Any, Any]:
    """What one node wrote, where that is an answer or passages."""
    update = _unwrapped(chunk)
    if type(update) is not dict or len(update) != 1 or not _ENVELOPES.isdisjoint(update):
        return {}
    written = _dict(*update.values())
    is_of_use = first_text(written, *ANSWER_KEYS, *WRAPPERS) or items(
        first(written, *PASSAGE_NAMES)
    )
    return written if is_of_use and "langgraph" in sys.modules else {}


def _unwrapped(value: Any) -> Any:
    """Without the mode and the subgraph's name that a stream may put around it."""
    if type(value) is tuple and len(value) in (2, 3) and is_a(value[0], (str, tuple)):
        return value[-1]
    if type(value) is dict and "ns" in value:
        return value.get("data")
    if type(value) is dict and "method" in value and "namespace" in _dict(value.get("params")):
        return value["params"].get("data")  # An event of version 3.
    return value.value if class_of(value, "langgraph") == "GraphOutput" else value


def _messages_in(value: object) -> Sequence[Any]:
    """Those of a state, of each node's update, or of the mode `messages`."""
    value = _unwrapped(value)
    if type(value) is tuple:
        return (
            value[:1] if len(value) == 2 and _is_message(value[0]) and _is_a_nodes(value[1]) else ()
        )
    if type(value) is list:  # A state's own list. A model's batch has no one else's messages.
        is_chat = value and _is_message(value[0]) and _role(value[0]) != "assistant"
        return value if is_chat else ()
    if found := _listed(value):
        return found
    # A node that wrote more than once has a list of updates.
    written = (each if _is_updates(each) else [each] for each in dict.values(_dict(value)))
    updates = (update for each in written for update in each if type(update) is dict)
    return [message for update in updates for message in _listed(update)]


def _is_a_nodes(about: object) -> bool:
    return type(about) is dict and "langgraph_node" in about


def _is_updates(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is dict


def _listed(state: object) -> Sequence[Any]:
    if (messages := fields_of(state).get("messages")) is None:
        return ()
    listed = items(messages) or [messages]
    return listed if any(map(_is_message, listed)) else ()


def _dict(value: object) -> dict[Any, Any]:
    return value if is_a(value, dict) else {}


def _role(message: object) -> str | None:
    return role_of(message_of(message))


def _key(message: object) -> object:
    return text(message_of(message).get("id")) or id(message)


def _draft_of(pieces: Sequence[object]) -> Draft:
    draft = Draft()
    for piece in pieces:
        if not langchain.read(message_of(piece), draft):
            draft.answer.add(text_of(message_of(piece)))
    return draft


def _joined(pieces: Sequence[Any]) -> object:
    if len(pieces) == 1:
        return pieces[0]
    reply = _draft_of(pieces).reply()
    calls = (call for each in pieces for call in items(message_of(each).get("tool_call_chunks")))
    ids = [call.get("id") for call in calls if call.get("name")]
    named = [call | {"id": each} for call, each in zip(reply.tool_calls, ids, strict=False)]
    return {"role": "assistant", "content": reply.answer, "tool_calls": named}
