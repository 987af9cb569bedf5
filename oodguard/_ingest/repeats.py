"""Telling a new call from one that is stored already.

Calls are compared before redaction, which could make two look like one, and whose settings can
change. So whatever is made from their text is keyed, or a short secret could be guessed from it.
"""

import hashlib
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from oodguard._core.copying import copy_with
from oodguard._core.parts import item_part
from oodguard._core.storable import digest, storable_id, storable_trace
from oodguard._ingest.privacy.redaction import is_redacted, may_stand_for
from oodguard._ingest.rows.ids import MadeId, RereadId
from oodguard._ingest.store import tombstones, traces
from oodguard._ingest.store.traces import STATED_TIME_TAG
from oodguard._trace.memo import Memo, memoised
from oodguard._trace.records import Trace, shared_lists, stated_session

# No digest sorts after this but by a rare chance, so one look at the index shows whether any trace
# of 0.1.0 is left. Where none is, its identities need not be worked out for every call.
_KEYED = b"\xff\xff"
_item_digests = Memo(lambda item: item_part(item)[0])


class Identity(NamedTuple):
    stated: bytes
    """What the call is stored under."""
    untimed: bytes
    """What it would be stored under if it stated no time."""


@dataclass(frozen=True, slots=True)
class Arrival:
    trace: Trace
    """Storable, and with the id that it is to be stored under. Not redacted."""
    app: str
    given_id: str | None
    identity: Identity
    first_id: str
    """What 0.1.0 named it. That release's traces are known by this and `first_identity`."""

    @property
    def has_own_id(self) -> bool:
        return bool(self.given_id) and not isinstance(self.given_id, MadeId)

    @property
    def may_be_copy(self) -> bool:
        """Otherwise a call with no id of its own is new, whatever it says."""
        return isinstance(self.given_id, RereadId) or self.trace.time is not None

    @property
    def first_identity(self) -> Identity:
        words, time = digest([self.app, self.first_id, *_words(self.trace)]), self.trace.time
        return Identity(digest([words.hex(), time.isoformat()]) if time else words, words)


def arrivals(connection: Connection, app: str, incoming: Sequence[Trace]) -> list[Arrival]:
    """Needs a write transaction, since the first call makes the database's key."""
    key = tombstones.ensure_secret(connection)
    return [_arrival(key, app, trace) for trace in incoming]


def not_yet_stored(connection: Connection, app: str, arrived: Sequence[Arrival]) -> list[Arrival]:
    """One that comes twice, or by another writer too, is left for the unique index to drop."""
    keyed = {each.identity.stated for each in arrived}
    keyed |= {each.identity.untimed for each in arrived if each.trace.time}
    has_unkeyed = traces.has_identity_below(connection, _KEYED)
    first = {each.identity: each.first_identity for each in arrived} if has_unkeyed else {}
    stored = traces.by_identity(connection, keyed.union(*first.values()))

    def matches(identity: Identity, time: datetime | None) -> list[Trace]:
        # An export states the time of ingest for a trace that came with none.
        stamped = stored.get(identity.untimed)
        found = (stored.get(identity.stated), stamped if stamped and stamped.time == time else None)
        return [*filter(None, found)]

    def is_stored(arrival: Arrival) -> bool:
        trace, unkeyed = arrival.trace, first.get(arrival.identity)
        olds = matches(unkeyed, trace.time) if unkeyed else []
        return bool(matches(arrival.identity, trace.time)) or any(_may_be(o, trace) for o in olds)

    new = [each for each in arrived if not (stored and is_stored(each))]
    exported = _altered_exports(connection, app, [each for each in new if _may_be_altered(each)])
    return [each for each in new if each.identity not in exported]


def _arrival(key: bytes, app: str, given: Trace) -> Arrival:
    first_id = storable_id(given.id) if given.id else uuid.uuid4().hex
    is_made = isinstance(given.id, MadeId)
    trace_id = _keyed(key, b"id", first_id.encode()).hex() if is_made else first_id
    trace = storable_trace(given if trace_id == given.id else copy_with(given, id=trace_id))
    spelt = json.dumps([app, trace_id, *_content(trace)])
    stated = call = _KEYED + _keyed(key, b"call", spelt.encode())
    if trace.time:
        stated = _KEYED + _keyed(key, b"time", call + trace.time.isoformat().encode())
    return Arrival(trace, app, given.id, Identity(stated, call), first_id)


def _keyed(key: bytes, purpose: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(data, key=key, person=purpose, digest_size=16).digest()


def _words(trace: Trace) -> list[str | None]:
    return [trace.prompt, trace.reasoning, trace.answer, trace.model, trace.mode, trace.persona]


def _content(trace: Trace) -> list[object]:
    """Tags and verdicts are left out: tools add them to a record later on."""
    return [
        # A CSV export cannot tell an empty text from none.
        [text or None for text in (*_words(trace), stated_session(trace), trace.user)],
        [_setting_digest(text) if text else None for text in (trace.system, trace.context)],
        [sorted(call.items()) for call in trace.tool_calls],
        trace.status,
        trace.input_tokens,
        trace.output_tokens,
        *map(_list_digest, shared_lists(trace)),
    ]


@memoised  # Most calls repeat a system prompt, which may be most of their text.
def _setting_digest(text: str) -> str:
    return digest(text).hex()


def _list_digest(items: tuple[object, ...]) -> str:
    return hashlib.blake2b(b"".join(_item_digests(items))).hexdigest() if items else ""


def _may_be(old: Trace, new: Trace) -> bool:
    """0.1.0's identity had the words alone, so the rest is compared with what it stored."""
    if len(old.tool_calls) != len(new.tool_calls):
        return False
    pairs = [(getattr(old, n), getattr(new, n)) for n in ("system", "context", "user")]
    pairs.append((old.session, stated_session(new)))
    for old_call, new_call in zip(old.tool_calls, new.tool_calls, strict=True):
        pairs += [(text, new_call.get(name)) for name, text in old_call.items()]
    return all(may_stand_for(stored, given) for stored, given in pairs if stored and given)


def _may_be_altered(arrival: Arrival) -> bool:
    """The export of a trace that was redacted, redated or given a history has another identity."""
    trace = arrival.trace
    if not (trace.time and arrival.has_own_id):
        return False
    return any(shared_lists(trace)) or STATED_TIME_TAG in trace.tags or is_redacted(trace)


def _altered_exports(connection: Connection, app: str, arrived: Sequence[Arrival]) -> set[Identity]:
    def content(trace: Trace) -> bytes:
        return digest([trace.id, str(trace.time), *_content(trace)])

    stored = {*map(content, traces.namesakes(connection, app, [each.trace for each in arrived]))}
    return {each.identity for each in arrived if stored and content(each.trace) in stored}
