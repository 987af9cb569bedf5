"""What the spool holds and the server is sent: traces, verdicts and counts of drops."""

import json
import os
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from oodguard._records import DEFAULT_APP

Kind = Literal["trace", "verdict", "drops"]

LARGEST_RECORD = 8 * 2**20

# ASCII output: a lone surrogate has no UTF-8 form, and must not cost the whole record.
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


def encode(record: Record) -> bytes:
    return _to_json(record).encode() + b"\n"


def decode(line: bytes) -> Record | None:
    try:
        parts = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match parts:
        case [("trace" | "drops") as kind, str(app), {"id": str(), "time": str()} as body]:
            return Record(kind, app, dict(body))
        case ["verdict", str() | None as app, {"id": str(), "time": str()} as body]:
            return Record("verdict", app, dict(body))
    return None


def unreadable(name: str, app: str | None = None) -> Record:
    """Stands in for a damaged record. `name` must be the same each time that one is met."""
    record = drops_record(app or DEFAULT_APP, "unreadable", 1)
    record.body["id"] = name
    return record
