"""Keeps what has been forgotten from coming back.

An owner's tombstone refuses what took place up to the erasure. Their later calls are stored as
anyone's are. One that states no time is stored unless it is known as an erased trace.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import Connection

from oodguard._core.storable import storable_trace
from oodguard._core.workspace import Workspace
from oodguard._ingest.misdated import is_misdated
from oodguard._ingest.privacy import exchanges
from oodguard._ingest.privacy.subject import KINDS, Mark, names_in, owner_marks, text_mark
from oodguard._ingest.redaction import redactor
from oodguard._ingest.repeats import Arrival
from oodguard._ingest.store import tombstones
from oodguard._ingest.store.rejected import Rejected
from oodguard._trace.records import Trace
from oodguard._trace.verdicts import Feedback

_T = TypeVar("_T")
_Describe = Callable[[_T], tuple[Iterable[Mark], datetime | None]]


def bury(connection: Connection, marks: Collection[Mark], until: datetime) -> None:
    """Stores a tombstone for each mark."""
    key = tombstones.lock(connection)
    tombstones.add(connection, {_digest(key, mark) for mark in marks}, until)


def erasures_so_far(workspace: Workspace) -> int:
    with workspace.database.read() as connection:
        return tombstones.erasures(connection)


def erased_since(connection: Connection, erasures: int) -> bool:
    """Whether a `forget` has finished since `erasures_so_far` gave that count.

    If not, one that is under way will still see what this transaction writes.
    """
    return tombstones.erasures(connection) != erasures


def living_arrivals(
    workspace: Workspace, connection: Connection, arrived: Sequence[Arrival]
) -> Sequence[Arrival]:
    """Those that are not forgotten."""
    marks = (m for each in arrived for m in (*_owner_marks(each), _identity_mark(each)))
    if not (erased := _buried(connection, marks)):
        return arrived
    redact, living = redactor(workspace).trace, []
    for arrival in arrived:
        if _identity_mark(arrival) in erased:  # Its session or user may have been given to it here.
            continue
        if erasures := [erased[mark] for mark in _owner_marks(arrival) if mark in erased]:
            if (time := _trusted_time(arrival.trace)) and time <= max(erasures):
                continue
            if _is_erased_call(connection, arrival, text_mark(redact(arrival.trace))):
                continue
        living.append(arrival)
    return living


def without_erased_words(connection: Connection, traces: Sequence[Trace]) -> Sequence[Trace]:
    """For redacted calls, whose conversation may have gone on since one of it was erased."""
    speakers = (mark for trace in traces if trace.history for mark in exchanges.speakers(trace))
    if not (erased := _buried(connection, speakers).keys()):
        return traces

    def scrubbed(trace: Trace) -> Trace:
        if not (among := erased & exchanges.speakers(trace)):
            return trace
        marks = exchanges.history_marks(trace.history, among)
        buried = _buried(connection, (mark for mark, _ in marks))
        spans = (exchanges.exchange_at(trace.history, at) for mark, at in marks if mark in buried)
        return exchanges.blanked(trace, set[int]().union(*spans))

    return [*map(scrubbed, traces)]


def erased_start(workspace: Workspace, connection: Connection, calls: Sequence[Trace]) -> int:
    """How many of a conversation's calls have come before, to judge by the last that was erased."""
    if not (among := _buried(connection, exchanges.speakers(storable_trace(calls[0]))).keys()):
        return 0
    stored = map(redactor(workspace).trace, map(storable_trace, calls))
    counts = {m: n for n, call in enumerate(stored, 1) for m in exchanges.call_marks(call, among)}
    return max(map(counts.__getitem__, _buried(connection, counts)), default=0)


def living_traces(
    connection: Connection, traces: Sequence[Trace], written_at: datetime | None = None
) -> Sequence[Trace]:
    """Without those from before their owner's erasure. None is later than `written_at`."""
    return _living(connection, traces, lambda t: (owner_marks(t), _trusted_time(t) or written_at))


def living_members(connection: Connection, traces: Sequence[Trace]) -> Sequence[Trace]:
    """For a baseline, which also leaves out ownerless copies, and whatever may be a replay."""
    return _living(
        connection, traces, lambda t: ([*owner_marks(t), text_mark(t)], _trusted_time(t))
    )


def living_rejected(connection: Connection, rows: Sequence[Rejected]) -> Sequence[Rejected]:
    def describe(row: Rejected) -> tuple[Iterable[Mark], None]:
        return ((kind, name) for name in names_in(row.text) for kind in KINDS), None

    return _living(connection, rows, describe)


def was_forgotten(connection: Connection, feedback: Feedback) -> bool:
    """Whether `forget` has erased a trace or session with the id that the feedback names."""
    session = feedback.session
    mark: Mark = ("judged session", session) if session else ("judged", feedback.trace_id)
    return bool(_buried(connection, [mark]))


def _owner_marks(arrival: Arrival) -> list[Mark]:
    return [*owner_marks(arrival.trace), ("trace", arrival.first_id)]


def _identity_mark(arrival: Arrival) -> Mark:
    return "identity", arrival.identity.stated.hex()


def _trusted_time(trace: Trace) -> datetime | None:
    return None if is_misdated(trace, datetime.now(UTC)) else trace.time


def _is_erased_call(connection: Connection, arrival: Arrival, text: Mark) -> bool:
    exact: Mark = "identity", arrival.first_identity.stated.hex()
    named: list[Mark] = [("judged", str(arrival.trace.id)), ("judged", arrival.first_id)]
    worded: Mark = "worded", arrival.first_id
    buried = _buried(connection, [text, worded, exact, *named])
    if exact in buried:
        return True
    if time := _trusted_time(arrival.trace):
        return text in buried and time <= buried[text]  # Its clock ran ahead.
    same_id, same_text = not buried.keys().isdisjoint(named), text in buried
    if not arrival.has_own_id:
        return same_id or (same_text and arrival.may_be_copy)
    # Many logs number their rows from 1 each day.
    return same_id and (same_text or worded not in buried)


def _living(connection: Connection, items: Sequence[_T], describe: _Describe[_T]) -> Sequence[_T]:
    every = (mark for item in items for mark in describe(item)[0])
    if not items or not (found := _buried(connection, every)):
        return items
    return [
        item
        for item, (marks, time) in zip(items, map(describe, items), strict=True)
        if not any(each in found and (time is None or time <= found[each]) for each in marks)
    ]


def _buried(connection: Connection, marks: Iterable[Mark]) -> Mapping[Mark, datetime]:
    """Those that have a tombstone, with its time. They are not read if there is none at all."""
    if (key := tombstones.secret(connection)) is None:
        return {}
    by_digest = {_digest(key, mark): mark for mark in marks}
    found = tombstones.find(connection, by_digest.keys())
    return {by_digest[digest]: until for digest, until in found.items()}


def _digest(key: bytes, mark: Mark) -> bytes:
    spelt = " ".join(mark).encode(errors="replace")
    return hashlib.blake2b(spelt, key=key, digest_size=16).digest()
