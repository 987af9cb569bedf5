"""What the spool holds and the server is sent: traces, verdicts and counts of drops."""

import json
import os
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from struct import iter_unpack
from typing import Any, Literal, NamedTuple

from oodguard._sdk.packing import INCOMPLETE_TAG, Items, has_long_system
from oodguard._sdk.safety import shielded
from oodguard._trace.memo import Recent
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
_LISTS = ("history", "passages", "tools")
# Applications edit their last few messages, so those are encoded afresh, and so is a short list.
_UNSETTLED, _MANY = 3, 8
# It ends its line, but for the place. Inside a text, the quotes would be escaped.
_LONG_HISTORY = ',"history":{"add":['
_encoded = Recent[tuple[Items, str]]()
"""The start of a list and its JSON, by the id of its first item."""


def _json_writer() -> Callable[[object], str]:
    """It writes ASCII: a lone surrogate has no UTF-8 form, and must not cost the whole record."""
    usual = json.JSONEncoder(separators=(",", ":"), check_circular=False)
    make, quote = vars(json.encoder).get("c_make_encoder"), json.encoder.encode_basestring_ascii
    try:
        # `usual.encode` makes this anew each time, which takes longer than writing a call does.
        pieces = make(None, usual.default, quote, None, ":", ",", False, False, True)  # type: ignore[misc]
    except TypeError:  # Another Python's is another, or is missing.
        return usual.encode
    return lambda value: "".join(pieces(value, 0))


_to_json = _json_writer()
_drawn: list[int] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drawn.clear)


class Record(NamedTuple):
    kind: Kind
    app: str | None
    """None only for a verdict, whose app then follows from its trace."""
    body: dict[str, Any]
    """Always has an `id` and a `time`, so that a second delivery is known for a repeat."""


def new_id() -> str:
    """Drawn many at a time. The clock parts the ids of processes that have copies of one draw."""
    try:
        drawn = _drawn.pop()
    except IndexError:
        drawn, *more = (int.from_bytes(each) for (each,) in iter_unpack("16s", os.urandom(1024)))
        _drawn.extend(more)
    return (drawn ^ time.time_ns()).to_bytes(16).hex()


def now() -> str:
    return datetime.now(UTC).isoformat()


def drops_record(app: str, reason: str, count: int) -> Record:
    return Record("drops", app, {"id": new_id(), "time": now(), "reason": reason, "count": count})


def encode(entry: Entry, place: int = 0) -> bytes:
    """A call's line states its place in the segment, by which a reader counts those that it lost.

    As text, because a reader that knows nothing of it passes over text and refuses a number.
    """
    kind, app, body = entry
    history, more = body.get("history"), f',"place":"{place}"' if place and kind == "call" else ""
    if type(history) is dict and type(add := history.get("add")) is tuple and len(add) > _MANY:
        entry = kind, app, {name: each for name, each in body.items() if name != "history"}
        about = _to_json({name: each for name, each in history.items() if name != "add"})
        items = f"{_restated(add[:-_UNSETTLED])},{_to_json(add[-_UNSETTLED:])[1:-1]}"
        more = f"{_LONG_HISTORY}{items}],{about[1:]}{more}"
    return f"{_to_json(entry)[:-2]}{more}}}]\n".encode()


def as_request(lines: Sequence[bytes]) -> bytes | None:
    """For `/v1/ingest`, from all of a segment that has one app's calls and nothing else.

    They stay packed as they are, and a long history is passed on unread.
    """
    lead = lines[0].partition(b",{")[0] + b",{"
    if not (lead.startswith(b'["call",') and all(line.startswith(lead) for line in lines)):
        return None
    rows = []
    for line in lines:
        start, mark, history = line.partition(_LONG_HISTORY.encode())
        if not (line.endswith(b"}]\n") and (record := decode(start + b"}]" if mark else line))):
            return None
        if not history.isascii() or b"\0" in history:  # The server would take such damage for text.
            return None
        place = _PLACE.search(history, len(history) - 24)
        end = history[: place.start() if place else -3]
        rows.append(b"".join((_to_json(record.body)[:-1].encode(), mark, end, b"}")))
    return b'{"app":%b,"traces":[%b]}' % (lead[len(b'["call",') : -2], b",".join(rows))


def _restated(items: Items) -> str:
    """A slow chat is written out again in each segment, but each message is encoded only once."""
    known, written = _encoded.get(id(items[0])) or ((), "")
    if not known or known != items[: len(known)]:
        written = _to_json(items)[1:-1]
    elif len(known) < len(items):
        written = f"{written},{_to_json(items[len(known) :])[1:-1]}"
    _encoded.put(id(items[0]), (items, written), 2 * len(written))
    return written


def needs_v2(body: dict[str, Any]) -> bool:
    """Whether a reader of version 1 would drop it, for a field or a form that it does not know."""
    if body.get("history") or body.get("tools") or body.get("passages") or body.get("scores"):
        return True
    return body.get("cost") is not None or has_long_system(body)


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
    if not (type(parts) is list and len(parts) == 3 and type(parts[2]) is dict):
        return None
    kind, app, body = parts
    is_named = type(app) is str or (app is None and kind == "verdict")
    if not (is_named and type(body.get("id")) is str):
        return None
    if kind == "call" and type(body.get("time")) is int and type(body.get("prompt")) is str:
        return _trace_of(app, body)
    is_known = kind in ("trace", "verdict", "drops") and type(body.get("time")) is str
    return Record(kind, app, body) if is_known else None


def _trace_of(app: str, call: dict[str, Any]) -> Record | None:
    try:
        call["time"] = (_EPOCH + timedelta(0, 0, call["time"] // 1000)).isoformat()
        if "took" in call:
            call["latency"] = round(int(call.pop("took")) / 1e9, 6)
    except (OverflowError, TypeError, ValueError):
        return None
    call.pop("place", None)
    if isinstance(text := call.pop("reply", None), str):
        system = call["system"] if type(call.get("system")) is str else None  # Else it is packed.
        request = Request(call["prompt"], system, call.get("model"))
        told = trace_fields(request, _read_reply(text, request.model) or Reply(answer=text))
        call |= {name: value for name, value in told.items() if value is not None and value != ()}
    stated = {name: value for name, value in call.items() if value or value not in (None, [])}
    return Record("trace", app, stated)


_read_reply = shielded(read_reply)


def unreadable(name: str, app: str | None = None, count: int = 1) -> Record:
    """Stands in for damaged records. `name` must be the same each time that they are met."""
    record = drops_record(app or DEFAULT_APP, "unreadable", count)
    record.body["id"] = name
    return record
