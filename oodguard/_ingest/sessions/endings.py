"""Digests of where a conversation stands after a reply, by which its next call is known.

Each reads the last few messages only, so it costs the same at any turn, and outlives both a
history that is trimmed and text that is not kept.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oodguard._trace.history import History, Message, is_new_prompt
from oodguard._trace.payloads.fields import from_json
from oodguard._trace.payloads.split import split_reply
from oodguard._trace.records import Trace

# Four exchanges. Calls that agree in as many, and in how they began, are taken to be alike.
_COMPARED = 8
# Bytes for each of those. They only choose among calls whose last exchange is the same.
_MARK = 3


class Ending(NamedTuple):
    key: int
    """Of the user, the reply, and the message that it answers."""
    context: bytes
    """Of the whole's length and first message, then of the messages before, latest first."""

    def is_trimmed_from(self, whole: "Ending") -> bool:
        return whole.context.startswith(self.context[_MARK:], _MARK) or not self.context


class Sequel(NamedTuple):
    """What a call's history says of the call before it."""

    ending: Ending
    asked: int
    """Of what was said next, which a retry says again. 0 for a call that had no reply."""


def ending_of(secret: bytes, trace: Trace) -> Ending | None:
    if not (trace.answer or trace.tool_calls):
        return None
    history, step = trace.history, not is_new_prompt(trace.history, trace.prompt)
    asked = history[-1]["content"] if step else trace.prompt
    key = _key(secret, trace.user or "", asked, _reply(trace.answer or "", trace.tool_calls))
    return Ending(key, _context(secret, history, len(history) - step))


def sequel_of(secret: bytes, trace: Trace) -> Sequel | None:
    history = trace.history
    last = next((n for n in range(len(history) - 1, 0, -1) if _is_reply(history, n)), None)
    if last is None:
        return None
    reply = _reply(history[last]["content"], history[last].get("tool_calls", ()))
    # Some providers' reply is several messages: its words, and then each tool call.
    asking = next((n for n in range(last - 1, 0, -1) if not _is_reply(history, n)), 0)
    key = _key(secret, trace.user or "", history[asking]["content"], reply)
    said = history[last + 1]["content"] if history[last + 1 :] else trace.prompt
    asked = _key(secret, said) if trace.status == "ok" else 0
    return Sequel(Ending(key, _context(secret, history, asking)), asked)


def same_reply(message: Message, trace: Trace) -> bool:
    """Whether a message of a history is that call's reply."""
    sent_again = _reply(message["content"], message.get("tool_calls", ()))
    return bool(sent_again) and sent_again == _reply(trace.answer or "", trace.tool_calls)


def _is_reply(history: History, place: int) -> bool:
    return history[place]["role"] == "assistant"


def _reply(text: str, calls: Sequence[Mapping[str, Any]]) -> str:
    """What stays the same when a reply is sent back: not its reasoning, nor its JSON's spacing."""
    if calls:
        return json.dumps([(c.get("name"), _parsed(c)) for c in calls], sort_keys=True)
    reasoning, answer = split_reply(text)
    # Inside the markup, the answer may itself be working that ends in a verdict.
    return answer if reasoning is None else split_reply(answer)[1]


def _parsed(call: Mapping[str, Any]) -> object:
    return from_json(call.get("arguments") or "{}")


def _context(secret: bytes, history: History, length: int) -> bytes:
    if not length:
        return b""
    recent = map(_lasting, reversed(history[max(length - _COMPARED, 0) : length]))
    opening = f"{length} {history[0]['content']}"
    return b"".join(_digest(secret, each.strip())[:_MARK] for each in (opening, *recent))


def _lasting(message: Message) -> str:
    """Of a reply only its end, since its reasoning may be sent for a turn and then dropped."""
    if message["role"] != "assistant":
        return message["content"]
    if calls := message.get("tool_calls"):
        return calls[-1]["name"]
    return message["content"].rstrip().rpartition("\n")[2].rpartition(">")[2]


def _key(secret: bytes, *texts: str) -> int:
    return int.from_bytes(_digest(secret, "\0".join(map(str.strip, texts))), signed=True)


def _digest(secret: bytes, text: str) -> bytes:
    data = text.encode(errors="replace")
    return hashlib.blake2b(data, key=secret, person=b"ending", digest_size=8).digest()
