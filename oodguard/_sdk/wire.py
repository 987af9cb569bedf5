"""What the spool holds and the server is sent: traces, verdicts and counts of drops."""

import json
import os
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple

from oodguard._sdk.safety import shielded
from oodguard._trace.payloads.build import trace_fields
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.request import Request
from oodguard._trace.records import DEFAULT_APP

Kind = Literal["trace", "verdict", "drops"]

Entry = tuple[Kind | Literal["call"], str | None, dict[str, Any]]
"""A Record, or a `call`: a trace whose reader is left to do what need not delay the caller.

Its `time` and what it `took` are in nanoseconds. It may hold nulls, and it may have a `reply`: text
still to be split. `took` is text, for the reason that `numbered` gives.
"""

# About two million tokens of text. A larger call is dropped and counted.
LARGEST_RECORD = 8 * 2**20

_CALL = ord("c")
"""Tells a line of this kind from the others."""
_PLACE = re.compile(rb',"place":"(\d{1,6})"}]\n')
_EPOCH = datetime.fromtimestamp(0, UTC)
# It writes ASCII: a lone surrogate has no UTF-8 form, and must not cost the whole record.
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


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


def encode(entry: Entry) -> bytes:
    return (_to_json(entry) + "\n").encode()


def numbered(line: bytes, place: int) -> bytes:
    """A call's line with its place in the segment, by which a reader counts those that it lost.

    As text, because a reader that knows nothing of it passes over text and refuses a number.
    """
    return line[:-3] + _ending(place) if line[2] == _CALL else line


@cache  # A segment has room for about 10,000 lines.
def _ending(place: int) -> bytes:
    return b',"place":"%d"}]\n' % place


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
        call |= trace_fields(request, _read_reply(text, request.model) or Reply(answer=text))
    stated = {name: value for name, value in call.items() if value not in (None, (), [])}
    return Record("trace", app, stated)


_read_reply = shielded(read_reply)


def unreadable(name: str, app: str | None = None, count: int = 1) -> Record:
    """Stands in for damaged records. `name` must be the same each time that they are met."""
    record = drops_record(app or DEFAULT_APP, "unreadable", count)
    record.body["id"] = name
    return record
