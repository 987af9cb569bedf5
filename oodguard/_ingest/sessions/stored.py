"""Linking new calls to one another and to those that are stored."""

from collections.abc import Collection, Mapping
from operator import attrgetter

from sqlalchemy import Connection

from oodguard._core.store.schema import pages
from oodguard._ingest.sessions.linking import Call, Linker, call_of
from oodguard._ingest.store import links, parts, traces
from oodguard._trace.records import Trace

_linked_state = attrgetter("session", "ending", "sequel")


def link(connection: Connection, app: str, new: Mapping[bytes, Trace]) -> list[Call]:
    """The new calls in their sessions, named by identity, and ready to store.

    The stored calls that they join are changed at once. The caller holds `parts.lock`, or two
    calls of one conversation that came together would each miss the other.
    """
    secret = parts.app_key(connection, app)
    calls = [call_of(secret, trace, identity) for identity, trace in new.items()]
    sequels = [call.sequel for call in calls if call.sequel]
    named = {call.previous_response_id for call in calls if call.previous_response_id}
    wanted: dict[str, Collection[object]] = {
        "ending": {each.ending.key ^ asked for each in sequels for asked in (0, each.asked)},
        "follows": {call.ending.key for call in calls if call.ending},
        "response_id": named,
        "previous_response_id": {call.response_id for call in calls if call.response_id},
    }
    stored = links.find(connection, app, wanted, spare=len(calls))
    if not (stored or sequels or named):
        return calls
    for page in pages(key for key, call in stored.items() if call.response_id in named):
        for each in traces.by_keys(connection, page):
            stored[each.key].trace = each.trace
    unread = {call: key for key, call in stored.items() if not call.trace}

    def recall(call: Call) -> Trace | None:
        if call in unread:
            [found] = traces.by_keys(connection, [unread.pop(call)])
            call.trace = found.trace
        return call.trace

    linker = Linker(secret, recall)
    before = {key: _linked_state(call) for key, call in stored.items()}
    for call in stored.values():
        linker.know(call)
    for call in sorted(calls, key=attrgetter("time")):
        linker.link(call)
    for call in calls:
        call.trace = linker.linked_trace(call)
    links.update(connection, {k: c for k, c in stored.items() if _linked_state(c) != before[k]})
    links.rename(connection, app, {old: linker.name_now(old) for old in linker.merged})
    return calls
