"""Reading whatever an application's function returned: unwrap it, then find the reply.

A log's cell that holds no reply is a mistake, and `read_reply` refuses it. A function's result may
also be a tuple, an API's envelope, or an object that was parsed from the reply.
"""

import re
from itertools import islice
from typing import Any

from oodguard._trace.payloads.data import as_text, data_of, members_of
from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import (
    count,
    fields_of,
    first,
    first_text,
    from_json,
    is_a,
    items,
    text,
)
from oodguard._trace.payloads.messages import BLOCK_TYPES, message_of, role_of
from oodguard._trace.payloads.parsed import is_bookkeeping, says_it_failed, sense_of
from oodguard._trace.payloads.reply import WRAPPERS, is_error, read_provided, read_reply
from oodguard._trace.payloads.split import ANSWER_KEYS, WORKING_KEYS, reasoning_in
from oodguard._trace.payloads.tuples import reply_among

_ENVELOPES = ("data", "body", "payload")
# Of a provider's reply of a kind that is not known, such as an embedding. It is no model's words.
_PROVIDERS_MARKS = (
    *({"ResponseMetadata"}, {"finish_reason"}, {"usage", "model"}, {"usage", "id"}),
    *({"object", "id"}, {"object", "data"}, {"created", "data"}),
)
# Beside bookkeeping these repeat the request. Alone, they are what the model was asked to write.
_WRITTEN_ALONE = ("code", "question", "query", "prompt")
_SECRET = re.compile(r"(?:.*_)?(?:api_?key|token|secret|password|authorization)", re.IGNORECASE)
# An envelope around a result around a reply.
_DEEPEST = 3


def read_returned(value: object, model: str | None = None) -> Reply:
    """Its `answer` is None where no reply could be found.

    >>> reply = read_returned(({"data": {"thinking": "A charge.", "queue": "billing"}}, 200))
    >>> reply.reasoning, reply.answer
    ('A charge.', 'billing')
    """
    return _read(value, model, _DEEPEST) or Reply(model=model)


def _read(value: Any, model: str | None, depth: int) -> Reply | None:
    if type(value) is tuple or _is_a_tuple_in_json(value):
        value = reply_among(value)
    if value is None or depth < 0 or is_a_batch(value):
        return None
    if is_a(value, bytes):
        value = from_json(value)
    if _is_a_list_of_records(value):
        return _as_written(value, model)
    known = _known(value, model)
    # A provider's has an id or a finish, and is what most calls return.
    if known and (known.id or known.finish_reason):
        return known
    members = members_of(value) or {}
    status = count(members.get("statusCode")) or 0  # As a Lambda's handler answers.
    if status >= 400 or (type(value) is dict and _reports_a_failure(members)):
        return Reply(model=model, status="failed")
    if enclosed := _enclosed(members, model, depth):
        return enclosed
    if known and (parsed := _only_looks_known(value, members, model)):
        return parsed
    if known is None or (_is_blank(known) and _has_more(members)):
        return _inside(members, model, depth) or _as_written(value, model)
    return _with_its_working(known, members, model)


def _reports_a_failure(members: dict[Any, Any]) -> bool:
    """As `{"status": "error", "message": ...}` does, whose message is no model's."""
    return says_it_failed(members) and all(
        name == "message" or each is None or is_bookkeeping(name) for name, each in members.items()
    )


def _only_looks_known(value: Any, members: dict[Any, Any], model: str | None) -> Reply | None:
    """A parsed object with an `error` or a `text` of its own: bare, wrapped or alone in a list."""
    sense = sense_of(value[0] if type(value) is list and len(value) == 1 else value)
    if sense == "as it looks" and not (is_error(members) or says_it_failed(members)):
        value = None if "answer" in members else first(members, *WRAPPERS)
        sense = sense_of(value)
    if sense == "as it looks":
        return None
    reply = (sense == "parsed" and _as_written(value, model)) or Reply(model=model)
    return reply if is_error(members) else _with_its_working(reply, members, model)


def _with_its_working(known: Reply, members: dict[Any, Any], model: str | None) -> Reply | None:
    """For a parsed object, one of whose other fields happens to have a familiar name."""
    if known.reasoning is not None or not (working := _working_in(members)):
        return known
    if known.status == "failed":  # Its `error` is what the model was asked about.
        return _as_written(members, model)
    return known._replace(reasoning=working, reasoning_kind="raw")


def _is_blank(reply: Reply) -> bool:
    return reply.answer == "" and reply.status == "ok" and not (reply.reasoning or reply.tool_calls)


def _working_in(members: dict[Any, Any]) -> str:
    return reasoning_in({name: members[name] for name in WORKING_KEYS if name in members})


def _is_a_providers(members: dict[Any, Any]) -> bool:
    return any(marks <= members.keys() for marks in _PROVIDERS_MARKS)


def _known(value: object, model: str | None) -> Reply | None:
    try:
        return read_reply(value, model)
    except ValueError:
        return None


def _enclosed(members: dict[Any, Any], model: str | None, depth: int) -> Reply | None:
    """In `{"message": "OK", "data": ...}` the reply is not the message."""
    inner = first(members, *_ENVELOPES)
    if inner is None or members.get("error") or _is_a_providers(members):
        return None
    inner = from_json(inner)
    others = {name for name in members if name not in (*_ENVELOPES, "headers")}
    if not is_a(inner, str) and members_of(inner) is not None:
        others.discard("message")
    return _read(inner, model, depth - 1) if all(map(is_bookkeeping, others)) else None


def _inside(members: dict[Any, Any], model: str | None, depth: int) -> Reply | None:
    """A reply under any name, or a parsed object under a usual one."""
    if _working_in(members):
        return None
    for member in members.values():
        fields = fields_of(member)
        is_named = first(fields, *ANSWER_KEYS, "messages", "reasoning") is not None
        is_a_reply = is_named or read_provided(fields, Draft())
        reply = _read(member, model, depth - 1) if is_a_reply else None
        if reply and (reply.answer or reply.tool_calls):
            return reply
    wrapped = first(members, *WRAPPERS)
    if wrapped is not None or any(name in members for name in (*ANSWER_KEYS, "response", "reply")):
        return _read(wrapped, model, depth - 1) or Reply(model=model)
    return None


def _as_written(value: object, model: str | None) -> Reply | None:
    """A parsed object is read as the text that it was parsed from would be."""
    data = data_of(value)
    if isinstance(data, dict):
        data = {name: each for name, each in data.items() if not _SECRET.fullmatch(name)}
        is_alone = len(data) == 1 and first_text(data, *_WRITTEN_ALONE)
        if _is_a_providers(data) or (all(map(is_bookkeeping, data)) and not is_alone):
            return None
    if isinstance(data, list) and any(role_of(message_of(each)) for each in data):
        return None  # A conversation that the model has not answered.
    return None if data is None else read_reply(as_text(data), model)


def _has_more(members: dict[Any, Any]) -> bool:
    """Than an empty message has. Then a field such as `choices` or `role` only looked familiar."""
    if first(members, *ANSWER_KEYS, *WRAPPERS, "content", "text") is not None:
        return False
    said = (each for name, each in members.items() if name != "role" and not is_bookkeeping(name))
    return any(data_of(each) for each in said)


def _is_a_tuple_in_json(value: Any) -> bool:
    """`[answer, sources]`, and not a `[role, blocks]` pair."""
    if type(value) is not list or len(value) != 2:
        return False
    return is_a(value[0], str) and is_a(value[1], list) and not message_of(value)


def is_a_batch(value: object) -> bool:
    """The replies of several calls, of which some may have failed. Together they are no reply."""
    if type(value) is not list or len(value) < 2:
        return False
    replies = list(islice((each for each in value if not is_a(each, Exception)), 2))
    if not (replies and all(map(_is_a_whole_reply, replies))):
        return False
    ids = {read_reply(each).id or at for at, each in enumerate(replies)}
    return len(ids) == len(replies) and all(
        role_of(message_of(x)) in (None, "assistant") for x in value
    )


def _is_a_whole_reply(value: object) -> bool:
    if not read_provided(fields_of(value), draft := Draft()):
        return False
    return bool(draft.id and draft.finish_reason) or text(message_of(value).get("type")) == "ai"


def _is_a_list_of_records(value: object) -> bool:
    """Things that were extracted, each of which may have a `text` that is no piece of a reply."""
    if type(value) is not list or len(value) < 2 or not (lead := members_of(value[0])):
        return False
    if role_of(message_of(value[0])) or text(lead.get("type")) in BLOCK_TYPES:
        return False
    beside_text = (each for name, each in lead.items() if name not in ("text", "thought"))
    is_a_part = lead.get("text") is not None and all(each is None for each in beside_text)
    return not (is_a_part or any(read_provided(fields_of(each), Draft()) for each in items(value)))
