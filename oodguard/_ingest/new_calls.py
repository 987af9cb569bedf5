"""Taking rows apart for the store, without the calls that it has from an earlier reading."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from sqlalchemy import Connection

from oodguard._core.batches import batches, size_of
from oodguard._core.storable import storable_trace
from oodguard._core.workspace import Workspace
from oodguard._ingest.repeats import arrivals, not_yet_stored
from oodguard._ingest.rows.calls import calls_of, in_one_session
from oodguard._ingest.rows.row_with_calls import as_named
from oodguard._ingest.sessions.endings import ending_of
from oodguard._ingest.store import links, parts
from oodguard._ingest.tombstones import erased_start, living_arrivals
from oodguard._trace.records import Trace

# In bytes. A request or a spool's segment may repeat one long text in thousands of calls.
_MOST_HELD = 64 * 2**20
_exchange = attrgetter("prompt", "reasoning", "answer", "tool_calls")
_point = attrgetter("key", "question", "context")


def in_groups(rows: Iterable[Trace]) -> Iterator[list[tuple[Trace, list[Trace]]]]:
    """Each row with its calls. There is one group unless the rows hold very much."""
    return batches(((row, calls_of(row)) for row in rows), sys.maxsize, _held_for, _MOST_HELD)


def _held_for(row_with_calls: tuple[Trace, list[Trace]]) -> int:
    """Its texts, and a pointer of 8 bytes for each message in each call's history."""
    row, calls = row_with_calls
    return size_of(row) + 8 * len(calls) * len(calls[-1].history) // 2


def new_calls(
    workspace: Workspace,
    connection: Connection,
    app: str,
    rows: Sequence[tuple[Trace, list[Trace]]],
) -> list[Trace]:
    """A row adds nothing if it is stored or forgotten: as its last call, or whole as one trace."""
    rows = [(as_named(row), calls) for row, calls in rows]
    apart = [(row, calls) for row, calls in rows if _is_taken_apart(row, calls)]
    if not apart:
        return [calls[0] for _, calls in rows]
    arrived = arrivals(connection, app, [each for row, calls in apart for each in (row, calls[-1])])
    living = living_arrivals(workspace, connection, arrived)
    new = {each.identity for each in not_yet_stored(connection, app, living)}
    pairs, used = zip(arrived[::2], arrived[1::2], strict=True), set[int]()
    found: list[Trace] = []
    for row, calls in rows:
        if not _is_taken_apart(row, calls):
            found += calls
            continue
        whole, last = next(pairs)
        if whole.identity in new and last.identity in new:
            named = in_one_session(calls, last.identity.stated.hex())
            start = len(calls) > 1 and max(
                _stored_start(connection, app, calls, used),
                erased_start(workspace, connection, calls[:-1]),
            )
            found += named[start:]
    return found


def _is_taken_apart(row: Trace, calls: Sequence[Trace]) -> bool:
    return calls[0] is not row and (len(calls) > 1 or _exchange(calls[0]) != _exchange(row))


def _stored_start(connection: Connection, app: str, calls: list[Trace], used: set[int]) -> int:
    """How many of a row's first calls came in a shorter copy of it, as when each is sent alone."""
    secret = parts.app_key(connection, app)
    endings = (ending_of(secret, storable_trace(call)) for call in calls[:-1])
    counts = {_point(ending): count for count, ending in enumerate(endings, start=1) if ending}
    wanted = {"ending": {key for key, _, _ in counts}}
    # Linking claims an ending once it is gone on from, so these are where conversations stand.
    for key, stored in reversed(links.find(connection, app, wanted, spare=len(used)).items()):
        if stored.ending and key not in used and (count := counts.get(_point(stored.ending))):
            used.add(key)
            return count
    return 0
