"""What the spool holds and the server is sent: traces, verdicts and counts of drops."""

import json
import os
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any, Literal, NamedTuple

from oodguard._sdk.packing import INCOMPLETE_TAG
from oodguard._sdk.safety import shielded
from oodguard._trace.payloads.build import trace_fields
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.request import Request
from oodguard._trace.records import DEFAULT_APP

Kind = Literal["trace", "verdict", "drops"]

Entry = tuple[Kind | Literal["call"], str | None, dict[str, Any]]
"""A Record, or a `call`: a trace whose reader is left to do what need not delay the caller.

Its `time` and what it `took` are in nanoseconds. It may hold nulls, and it may have a `reply`: text
still to be split. `took` is text, for the reason that `encode` gives.
"""

# About two million tokens of text. A larger call is dropped and counted.
LARGEST_RECORD = 8 * 2**20

_PLACE = re.compile(rb',"place":"(\d{1,6})"}]\n')
_EPOCH = datetime.fromtimestamp(0, UTC)
# It writes ASCII: a lone surrogate has no UTF-8 form, and must not cost the whole record.
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_quoted_app = lru_cache(_to_json)
_LISTS = ("history", "passages", "tools")
_NEWER = (*_LISTS, "scores")


class Record(NamedTuple):
    kind: Kind
    app: str | None
    """None only for a verdict, whose app then follows from its trace."""
    body: dict[str, Any]
    """Always has an `id` and a `time`, so that a second delivery is known for a repeat."""


def new_id() -> str:
    return os.urandom(16).hex()


def now() -> str:
    return datetime.now(UTC).isoformat()


def drops_record(app: str, reason: str, count: int) -> Record:
    return Record("drops", app, {"id": new_id(), "time": now(), "reason": reason, "count": count})


def encode(entry: Entry, place: int = 0) -> bytes:
    """A call's line states its place in the segment, by which a reader counts those that it lost.

    As text, because a reader that knows nothing of it passes over text and refuses a number.
    """
    kind, app, body = entry
    if not (place and kind == "call"):
        return f"{_to_json(entry)}\n".encode()
    # For all but text, setting up JSON's encoder takes longer than writing a usual call does.
    fields = [
        f'"{name}":{_quoted(value)},'
        if type(value) is str
        else f'"{name}":{value if type(value) is int else _to_json(value)},'
        for name, value in body.items()
        if value is not None and value != ()
    ]
    return f'["call",{_quoted_app(app)},{{{"".join(fields)}"place":"{place}"}}]\n'.encode()


def needs_v2(body: dict[str, Any]) -> bool:
    """Whether a reader of version 1 would drop it, for a field that it does not know."""
    return any(map(body.get, _NEWER)) or body.get("cost") is not None


def lightened(entry: Entry) -> Entry | None:
    """A call that is too large, without the half of a list that matters least. None at the end."""
    kind, app, body = entry
    if not (lists := [name for name in _LISTS if body.get(name)]):
        return None
    name = max(lists, key=lambda name: len(_to_json(body[name])))
    half = len(body[name]) // 2
    kept = body[name][len(body[name]) - half :] if name == "history" else body[name][:half]
    return kind, app, body | {name: kept, "tags": body.get("tags", {}) | {INCOMPLETE_TAG: name}}


def place_of(line: bytes) -> int | None:
    found = _PLACE.search(line, len(line) - 24)
    return int(found[1]) if found else None


def decode(line: bytes) -> Record | None:
    try:
        parts = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match parts:
        case ["call", str(app), {"id": str(), "time": int(), "prompt": str()} as body]:
            return _trace_of(app, dict(body))
        case [("trace" | "drops") as kind, str(app), {"id": str(), "time": str()} as body]:
            return Record(kind, app, dict(body))
        case ["verdict", str() | None as app, {"id": str(), "time": str()} as body]:
            return Record("verdict", app, dict(body))
    return None


def _trace_of(app: str, call: dict[str, Any]) -> Record | None:
    try:
        call["time"] = (_EPOCH + timedelta(microseconds=call["time"] // 1000)).isoformat()
        if "took" in call:
            call["latency"] = round(int(call.pop("took")) / 1e9, 6)
    except (OverflowError, TypeError, ValueError):
        return None
    call.pop("place", None)
    if isinstance(text := call.pop("reply", None), str):
        request = Request(call["prompt"], call.get("system"), call.get("model"))
        told = trace_fields(request, _read_reply(text, request.model) or Reply(answer=text))
        call |= {name: value for name, value in told.items() if value not in (None, ())}
    stated = {name: value for name, value in call.items() if value not in (None, (), [])}
    return Record("trace", app, stated)


_read_reply = shielded(read_reply)


def unreadable(name: str, app: str | None = None, count: int = 1) -> Record:
    """Stands in for damaged records. `name` must be the same each time that they are met."""
    record = drops_record(app or DEFAULT_APP, "unreadable", count)
    record.body["id"] = name
    return record
