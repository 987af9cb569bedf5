"""The prompt cell and the reply cell, which may hold text or a provider's whole object."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.layout import layout_of
from oodguard._ingest.rows.names import plain
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.messages import message_of, role_of
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import Request, read_request
from oodguard._trace.payloads.split import split_reply

_BODY_COLUMNS = ("messages", "conversation", "conversations", "request", "inputs")
_CHAT = re.compile(r"""\s{0,9}\[\s{0,99}\{.{0,20000}?["'](?:role|from)["']\s?:""", re.DOTALL)
_PROVIDER_KEYS = {"choices", "candidates", "role", "usage", "done", "generations"}
# Python's parser takes many times the size of its input in memory.
_LONGEST_LITERAL = 2**18


def request_in(column: str, cell: Any) -> tuple[Request, Reply]:
    """What was asked, and the reply where the cell is a chat that ends with one."""
    # A prompt that is merely JSON stays as it is: its wrapping is what the format axis looks at.
    if isinstance(cell, str) and (plain(column) in _BODY_COLUMNS or _CHAT.match(cell)):
        parsed = values.structured(cell)
        with suppress(ValueError):
            return _request_in(_literal(cell) if parsed is cell else parsed)
    return _request_in(cell)


def _request_in(cell: Any) -> tuple[Request, Reply]:
    if isinstance(cell, bool):
        raise ValueError("it is true or false, not text")
    if not isinstance(cell, Mapping | list | tuple):
        return Request(values.text(cell)), Reply()
    try:
        request = read_request(cell)
    except ValueError:
        if (inner := _member(cell, "prompt")) is None:
            raise
        return _request_in(inner)
    chat = cell.get("messages") if isinstance(cell, Mapping) else cell
    if isinstance(chat, list | tuple) and chat and role_of(message_of(chat[-1])) == "assistant":
        with suppress(ValueError):
            return request, read_reply(chat, request.model)
    return request, Reply()


def reply_in(cell: Any, finish_reason: str | None, model: str | None, *, split: bool) -> Reply:
    """`split` is false where the reasoning has a column of its own."""
    parsed = values.structured(cell)
    if isinstance(cell, Mapping | list | tuple) or (
        isinstance(parsed, Mapping) and _PROVIDER_KEYS & parsed.keys()
    ):
        with suppress(ValueError):
            return read_reply(parsed, model)
        if (inner := _member(cell, "answer")) is not None:
            cell = inner
    text = values.text(cell)
    reasoning, answer = split_reply(text, finish_reason) if split else (None, text)
    return Reply(reasoning=reasoning, answer=answer)


def _member(cell: Any, field: str) -> Any:
    if not isinstance(cell, Mapping):
        return None
    names = layout_of(tuple(map(str, cell))).candidates.get(field, ())
    return cell.get(names[0]) if names else None


def _literal(cell: str) -> Any:
    """pandas writes a list of messages to CSV as Python source."""
    if cell.startswith(("[{'", "{'")) and len(cell) < _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
    return cell
