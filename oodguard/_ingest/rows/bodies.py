"""Knowing a provider's request or reply by its shape, however a log wrote it down.

Text that is only data, such as a prompt of JSON, stays as it is: the format axis looks at that.
"""

import re
from collections.abc import Mapping
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.flattened import messages_in_text
from oodguard._trace.payloads.fields import fields_of, first, text
from oodguard._trace.payloads.messages import BLOCK_TYPES, message_of
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.transcript import speaker_of
from oodguard._trace.payloads.wire import events_in, is_sse
from oodguard._trace.records import MOST_ITEMS

# A short cut past prose: data, a repr, a stream and a flattened chat all open with a mark.
_MAY_BE_MORE = re.compile(r'\s{0,99}+\w{0,99}+[\[{("<=:]')
_CHAT_NAMES = ("messages", "contents", "input")
_PROMPT_NAMES = ("prompt", "prompts")
_REPLY_MARKS = frozenset(
    {"choices", "candidates", "role", "usage", "done", "generations", "response_metadata"}
    | {"object", "stop_reason", "stopReason", "messageStart", "event_type"}
)


def request_body(cell: Any, *, with_reply: bool = False) -> Any:
    """The messages or the request that a cell holds, as data. None if it holds neither.

    A chat written as text must end with what was asked, unless it is `with_reply`.

    >>> request_body("{'model': 'm', 'prompt': 'Human: Why?'}")
    {'model': 'm', 'prompt': [{'role': 'user', 'content': 'Why?'}]}
    >>> request_body('{"question": "Why?"}')
    """
    if type(cell) is str and not _MAY_BE_MORE.match(cell):
        return None
    value = _opened(cell)
    if not isinstance(value, Mapping):
        return _chat(value, with_reply=with_reply)
    for name in (*_CHAT_NAMES, *_PROMPT_NAMES):
        if chat := _chat(_opened(value.get(name))):
            return {**value, name: chat}
    is_asked = isinstance(first(value, *_CHAT_NAMES, "prompt"), str)
    return value if is_asked and isinstance(value.get("model"), str) else None


def reply_body(cell: Any) -> Any:
    """The provider's reply, or the events of one, that a cell holds. None if it holds neither."""
    if type(cell) is str and not _MAY_BE_MORE.match(cell):
        return None
    is_stream = isinstance(cell, str) and is_sse(cell)
    value = list(events_in(cell)) if is_stream else _opened(cell)
    lead = value[0] if isinstance(value, list) and value else value
    if not isinstance(lead, Mapping):
        return None
    is_block = lead is not value and text(lead.get("type")) in (*BLOCK_TYPES, "message_start")
    if not is_block and _REPLY_MARKS.isdisjoint(lead) and speaker_of(lead) != "assistant":
        return None
    try:
        reply = read_reply(value)
    except ValueError:
        return None
    has_content = reply.answer or reply.reasoning or reply.tool_calls or reply.finish_reason
    return value if has_content else None


def _opened(cell: Any) -> Any:
    """Also each item of a list of texts, as in BigQuery's repeated columns."""
    value = values.revived(cell)
    if not (isinstance(value, list) and 0 < len(value) <= MOST_ITEMS and type(value[0]) is str):
        return value
    lead = values.revived(value[0])
    if len(value) == 1 and not speaker_of(fields_of(lead)):
        return lead
    return [lead, *map(values.revived, value[1:])] if isinstance(lead, Mapping) else value


def _chat(value: Any, *, with_reply: bool = False) -> Any:
    if isinstance(value, str):
        turns = messages_in_text(value)
        return turns if turns and (with_reply or turns[-1]["role"] != "assistant") else None
    is_listed = isinstance(value, list | tuple) and value
    return value if is_listed and speaker_of(message_of(value[0])) else None
