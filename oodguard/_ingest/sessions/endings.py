"""Digests of where a conversation stands after a reply, by which its next call is known.

Each reads the last few messages only, so it costs the same at any turn, and outlives both a
history that is trimmed and text that is not kept.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oodguard._trace.history import History, Message, is_new_prompt
from oodguard._trace.memo import memoised
from oodguard._trace.payloads.fields import from_json
from oodguard._trace.payloads.split import split_reply
from oodguard._trace.records import Trace, stated_session

# Four exchanges. Calls that agree in as many, and in how they began, are taken to be alike.
_COMPARED = 8
# Bytes for each of those. They only choose among calls whose last exchange is the same.
MARK = 3
_NO_MARK = bytes(MARK)
TELLING = 80
"""Characters: a line of text. Greetings and acknowledgements, which many calls share, are less."""


class Ending(NamedTuple):
    key: int
    """Of the owners and the reply, and of the question if the reply is short.

    It is negative if and only if the call stated its session.
    """
    question: bytes
    """Of the message that the reply answers, unless the key has it."""
    setting: bytes
    """Of the system message and the context, which most conversations keep."""
    context: bytes
    """Of the whole's length and first message, then of the messages before, latest first."""

    def is_trimmed_from(self, whole: "Ending") -> bool:
        return whole.context.startswith(self.context[MARK:], MARK) or not self.context


class Sequel(NamedTuple):
    """What a call's history says of the call before it."""

    ending: Ending
    asked: int
    """Of what was said next, which a retry says again. 0 for a call that had no reply."""


def ending_of(secret: bytes, trace: Trace) -> Ending | None:
    if not (reply := reply_of(trace)):
        return None
    step = not is_new_prompt(trace.history, trace.prompt)
    return _ending(secret, trace, question_of(trace), reply, len(trace.history) - step)


def sequel_of(secret: bytes, trace: Trace) -> Sequel | None:
    history = trace.history
    if not (last := _last_reply(history)):
        return None
    asking = answered_by(history, last)
    ending = _ending(secret, trace, history[asking]["content"], reply_in(history[last]), asking)
    said = history[last + 1]["content"] if history[last + 1 :] else trace.prompt
    return Sequel(ending, _key(secret, said) if trace.status == "ok" else 0)


def repeats_question(later: Trace, earlier: Trace) -> bool:
    """Whether its history has a part of that call's prompt: the question without its passages."""
    history = later.history
    asked = (
        history[answered_by(history, _last_reply(history))]["content"].strip() if history else ""
    )
    return bool(asked) and asked in question_of(earlier)


def question_of(trace: Trace) -> str:
    """The prompt, or the last result where the call is a step."""
    is_prompt = is_new_prompt(trace.history, trace.prompt)
    return trace.prompt if is_prompt else trace.history[-1]["content"]


def reply_of(trace: Trace) -> str:
    return _reply(trace.answer or "", trace.tool_calls)


def reply_in(message: Message) -> str:
    """What `reply_of` gives for the call whose reply this message sends back."""
    return _reply(message["content"], message.get("tool_calls", ()))


def answered_by(history: History, reply: int) -> int:
    """Some providers' reply is several messages: its words, and then each tool call."""
    return next((n for n in range(reply - 1, 0, -1) if not _is_reply(history, n)), 0)


def _ending(secret: bytes, trace: Trace, question: str, reply: str, length: int) -> Ending:
    session = stated_session(trace) or ""
    is_short, has_setting = len(reply) < TELLING, trace.system or trace.context
    key = _key(secret, trace.user or "", session, question if is_short else "", reply)
    asked = _NO_MARK if is_short else _mark(secret, question)
    setting = _setting(secret, trace.system, trace.context) if has_setting else _NO_MARK
    return Ending(~key if session else key, asked, setting, _context(secret, trace.history, length))


@memoised
def _setting(secret: bytes, system: str | None, context: str | None) -> bytes:
    return _mark(secret, f"{system}\0{context}")


def _last_reply(history: History) -> int:
    return next((n for n in range(len(history) - 1, 0, -1) if _is_reply(history, n)), 0)


def _is_reply(history: History, place: int) -> bool:
    return history[place]["role"] == "assistant"


def _reply(text: str, calls: Sequence[Mapping[str, Any]]) -> str:
    """What stays the same when a reply is sent back: not its reasoning, nor its JSON's spacing."""
    if calls:
        return json.dumps([(c.get("name"), _parsed(c)) for c in calls], sort_keys=True)
    reasoning, answer = split_reply(text) if text else (None, "")
    # Inside the markup, the answer may itself be working that ends in a verdict.
    return answer if reasoning is None else split_reply(answer)[1]


def _parsed(call: Mapping[str, Any]) -> object:
    return from_json(call.get("arguments") or "{}")


def _context(secret: bytes, history: History, length: int) -> bytes:
    if not length:
        return b""
    recent = map(_lasting, reversed(history[max(length - _COMPARED, 0) : length]))
    opening = f"{length} {history[0]['content']}"
    return b"".join(_mark(secret, each) for each in (opening, *recent))


def _lasting(message: Message) -> str:
    """Of a reply only its end, since its reasoning may be sent for a turn and then dropped."""
    if message["role"] != "assistant":
        return message["content"]
    if calls := message.get("tool_calls"):
        return calls[-1]["name"]
    return message["content"].rstrip().rpartition("\n")[2].rpartition(">")[2]


def _mark(secret: bytes, text: str) -> bytes:
    return _digest(secret, text.strip())[:MARK]


def _key(secret: bytes, *texts: str) -> int:
    return int.from_bytes(_digest(secret, "\0".join(map(str.strip, texts)))) >> 1


def _digest(secret: bytes, text: str) -> bytes:
    data = text.encode(errors="replace")
    return hashlib.blake2b(data, key=secret, person=b"ending", digest_size=8).digest()
