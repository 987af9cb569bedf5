"""Telling a new call from one that is stored already.

Calls are compared before redaction, which could make two look like one, and whose settings can
change. So whatever is made from their text is keyed, or a short secret could be guessed from it.
"""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from oodguard._privacy.redaction import is_redacted, may_stand_for
from oodguard._records import Trace
from oodguard._store import tombstones, traces
from oodguard._store.traces import STATED_TIME_TAG
from oodguard._usecases.storable import digest, storable_id, storable_trace
from oodguard_connectors._rows.identity import MadeId


class Identity(NamedTuple):
    stated: bytes
    """What the call is stored under."""
    untimed: bytes
    """What it would be stored under if it stated no time."""


@dataclass(frozen=True, slots=True)
class Arrival:
    trace: Trace
    """Storable, and with the id that it is to be stored under. Not redacted."""
    has_own_id: bool
    identity: Identity
    first_id: str
    first_identity: Identity
    """The id and identity that 0.1.0 gave it, by which that release's traces are still known."""


def arrivals(connection: Connection, app: str, incoming: Sequence[Trace]) -> list[Arrival]:
    """Needs a write transaction, since the first call makes the database's key."""
    key = tombstones.ensure_secret(connection)
    return [_arrival(key, app, trace) for trace in incoming]


def not_yet_stored(connection: Connection, app: str, arrived: Sequence[Arrival]) -> list[Arrival]:
    """Plain repeats are left in, for the table's unique index to drop."""
    timed = {each.identity.untimed for each in arrived if each.trace.time}
    first = {identity for each in arrived for identity in each.first_identity}
    stored = traces.by_identity(connection, timed | first)

    def matches(identity: Identity, time: datetime | None) -> list[Trace]:
        # An export states the time of ingest for a trace that came with none.
        stamped = stored.get(identity.untimed)
        found = (stored.get(identity.stated), stamped if stamped and stamped.time == time else None)
        return [*filter(None, found)]

    def is_stored(arrival: Arrival) -> bool:
        trace = arrival.trace
        return (
            bool(matches(arrival.identity, trace.time))
            or any(_may_be(old, trace) for old in matches(arrival.first_identity, trace.time))
            or _is_altered_export(connection, app, trace)
        )

    return [each for each in arrived if not is_stored(each)]


def _arrival(key: bytes, app: str, given: Trace) -> Arrival:
    first_id = storable_id(given.id) if given.id else uuid.uuid4().hex
    is_made = isinstance(given.id, MadeId)
    trace_id = _keyed(key, b"id", first_id.encode()).hex() if is_made else first_id
    trace = storable_trace(given if trace_id == given.id else replace(given, id=trace_id))
    words = digest([app, trace_id, *_words(trace)])
    first_words = digest([app, first_id, *_words(trace)]) if is_made else words
    call = _keyed(key, b"call", words + digest(_circumstances(trace)))
    identity, first_identity = Identity(call, call), Identity(first_words, first_words)
    if trace.time:
        time = trace.time.isoformat()
        identity = Identity(_keyed(key, b"time", call + time.encode()), call)
        first_identity = Identity(digest([first_words.hex(), time]), first_words)
    return Arrival(trace, bool(given.id) and not is_made, identity, first_id, first_identity)


def _keyed(key: bytes, purpose: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(data, key=key, person=purpose, digest_size=16).digest()


def _words(trace: Trace) -> list[str | None]:
    return [trace.prompt, trace.reasoning, trace.answer, trace.model, trace.mode, trace.persona]


def _circumstances(trace: Trace) -> list[object]:
    """The rest of a call. Tags and verdicts are left out: tools add them to a record later on."""
    return [
        [sorted(call.items()) for call in trace.tool_calls],
        # A CSV export cannot tell an empty text from none.
        *(text or None for text in (trace.system, trace.context, trace.session, trace.user)),
        trace.status,
        trace.input_tokens,
        trace.output_tokens,
    ]


def _may_be(old: Trace, new: Trace) -> bool:
    """0.1.0's identity left the circumstances out, so they are compared with what it stored."""
    if len(old.tool_calls) != len(new.tool_calls):
        return False
    pairs = [(getattr(old, n), getattr(new, n)) for n in ("system", "context", "session", "user")]
    for old_call, new_call in zip(old.tool_calls, new.tool_calls, strict=True):
        pairs += [(text, new_call.get(name)) for name, text in old_call.items()]
    return all(may_stand_for(stored, given) for stored, given in pairs if stored and given)


def _is_altered_export(connection: Connection, app: str, trace: Trace) -> bool:
    """The export of a redacted or redated trace has another identity than the call had."""
    if not (trace.time and (is_redacted(trace) or STATED_TIME_TAG in trace.tags)):
        return False
    return any(
        (_words(stored), _circumstances(stored)) == (_words(trace), _circumstances(trace))
        for stored in traces.namesakes(connection, app, trace)
    )
