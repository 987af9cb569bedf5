"""The request in a prompt's cell, and the reply in an answer's."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.layout import layout_of
from oodguard._ingest.rows.names import plain
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.fields import fields_of, first
from oodguard._trace.payloads.messages import message_of, role_of
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import Request, read_request
from oodguard._trace.payloads.split import split_reply

WHOLE_COLUMNS = ("messages", "conversation", "conversations")
_BODY_COLUMNS = (*WHOLE_COLUMNS, "request", "inputs")
_CHAT = re.compile(r"""\s{0,9}\[\s{0,99}\{.{0,20000}?["'](?:role|from)["']\s?:""", re.DOTALL)
_PROVIDER_KEYS = {"choices", "candidates", "role", "usage", "done", "generations"}


def request_data(column: str, cell: Any) -> Any:
    """Text is parsed where its column's name or its opening shows that it holds a request."""
    if isinstance(cell, str) and (plain(column) in _BODY_COLUMNS or _CHAT.match(cell)):
        return values.unquoted(cell)
    return cell


def reply_data(cell: Any) -> Any:
    """Text is parsed where it is a provider's JSON."""
    parsed = values.structured(cell)
    return parsed if isinstance(parsed, Mapping) and _PROVIDER_KEYS & parsed.keys() else cell


def request_in(cell: Any, data: Any) -> tuple[Request, Reply, Sequence[Any]]:
    """What was asked, the reply where it is a chat that ends with one, and its messages.

    `data` is what the cell was parsed to. If that holds no request, the cell's text is the prompt.
    """
    if data is not cell:
        with suppress(ValueError):
            return _request_in(data)
    return _request_in(cell)


def _request_in(cell: Any) -> tuple[Request, Reply, Sequence[Any]]:
    if isinstance(cell, str):
        return Request(cell), Reply(), ()
    if isinstance(cell, bool):
        raise ValueError("it is true or false, not text")
    if array := values.listed(cell):
        cell = array
    if not isinstance(cell, Mapping | list | tuple):
        return Request(values.text(cell)), Reply(), ()
    try:
        request = read_request(cell)
    except ValueError:
        if (inner := _member(cell, "prompt")) is None:
            raise
        return _request_in(inner)
    chat = cell.get("messages") if isinstance(cell, Mapping) else cell
    if not isinstance(chat, list | tuple) or not chat:
        inner = first(fields_of(cell), "contents", "input", "conversations")
        return request, Reply(), values.messages(inner)
    if role_of(message_of(chat[-1])) == "assistant":
        with suppress(ValueError):
            return request, read_reply(chat, request.model), chat
    return request, Reply(), chat


def reply_in(
    cell: Any, data: Any, finish_reason: str | None, model: str | None, *, split: bool
) -> Reply:
    """`split` is false where the reasoning has a column of its own."""
    if isinstance(data, Mapping | list | tuple):
        with suppress(ValueError):
            return read_reply(data, model)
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
