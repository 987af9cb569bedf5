"""Keeping one trace of a call that both the SDK and a tracer have recorded.

Whichever comes second is added to the first. The trace has the SDK's id, by which the application
gives feedback, and the span's in a tag. So each is joined to one other at most.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Row

from oodguard._core.workspace import Workspace
from oodguard._ingest.otlp.steps import Layer, SpanId
from oodguard._ingest.redaction import redactor
from oodguard._ingest.repeats import arrivals, not_yet_stored
from oodguard._ingest.revising import REVISED_WITHIN, revise
from oodguard._ingest.sessions.endings import TELLING, reply_of
from oodguard._ingest.store import parts, span_calls, totals, twins
from oodguard._ingest.store.span_calls import Known
from oodguard._ingest.tombstones import living_arrivals
from oodguard._trace.records import Trace, past_limit, shared_lists, stated_session
from oodguard._trace.textless import has_text

SPAN_TAG = "oodguard.span"

_SDKS_ID = re.compile("[0-9a-f]{32}")
# Both read one clock, but a tracer's may be cut to milliseconds.
_SLACK = timedelta(milliseconds=2)
# How much earlier the outer of the two may begin, as when it retrieves first. Each batch reads as
# much of its app's index. Those that have the provider's id are found however far apart.
_LEAD = timedelta(seconds=30)
# One that lasts long overlaps many calls. Its twin is among those that began nearest to it.
_MOST_COMPARED = 32
# A shorter one may well be another call's too: Ollama has a thousand, such as `chatcmpl-42`.
_SHORTEST_OWN_ID = 16
# In the running totals of an app that has had a tracer's calls, and the SDK's. Most have one kind,
# and to look for the other would read all of their last 30 seconds for each batch.
_HAS_HAD = {True: "has_spans", False: "has_sdk_calls"}
_time = attrgetter("time")


def without_twins(
    workspace: Workspace, connection: Connection, app: str, given: list[Trace]
) -> list[Trace]:
    """Without the calls that the other has recorded, to whose traces they are added."""
    spans = [each for each in given if isinstance(each.id, SpanId) and _can_match(each)]
    own = [each for each in given if _is_the_sdks(each) and _can_match(each)]
    joined: set[int] = set()
    for calls in filter(None, (spans, own)):
        rows = _near(connection, app, calls)
        if connection.dialect.name == "postgresql":
            # Or each might look while the other's is not committed. Shared where `admit`'s is.
            is_single = not any(x.previous_response_id or any(shared_lists(x)) for x in given)
            parts.lock(connection, app, shared=is_single and not rows)
            rows = _near(connection, app, calls)
        if not totals.has(connection, app, kind := _HAS_HAD[calls is spans]):
            totals.add_to_running(connection, app, {kind: 1})
        if rows:
            parts.lock(connection, app)
            joined |= _join(workspace, connection, app, calls, rows)
    return [each for each in given if id(each) not in joined] if joined else given


def twins_of(connection: Connection, spans: Iterable[Layer]) -> dict[str | None, Row[Any]]:
    """By `span.call`, the key and id of those whose calls are stored under the SDK's id."""
    by_app: dict[str, list[Layer]] = defaultdict(list)
    for span in spans:
        by_app[str(span.app)].append(span)
    found: dict[str | None, Row[Any]] = {}
    for app, own in by_app.items():
        if totals.has(connection, app, _HAS_HAD[False]):
            starts = [datetime.fromtimestamp(span.start / 1e9, UTC) for span in own]
            period = min(starts) - _LEAD, max(starts) + _LEAD
            response_ids = {span.response_id for span in own if span.response_id}
            rows = twins.near(connection, app, period, response_ids, of_spans=False)
            found |= {call: row for row in rows if (call := _span_of(row))}
    return found


def _is_the_sdks(trace: Trace) -> bool:
    return type(trace.id) is str and _SDKS_ID.fullmatch(trace.id) is not None


def _can_match(trace: Trace) -> bool:
    return trace.time is not None and not past_limit(trace)


def _near(connection: Connection, app: str, calls: Sequence[Trace]) -> list[Row[Any]]:
    """An old log's times may be years apart, so its calls go by the provider's id alone."""
    of_spans = not isinstance(calls[0].id, SpanId)
    if not totals.has(connection, app, _HAS_HAD[of_spans]):
        return []
    since = datetime.now(UTC) - REVISED_WITHIN
    recent = [each for each in calls if _time(each) > since]
    period = None
    if recent:
        period = min(map(_time, recent)) - _LEAD, max(map(_end, recent)) + _SLACK
    response_ids = {each.response_id for each in calls if each.response_id}
    return twins.near(connection, app, period, response_ids, of_spans=of_spans)


def _join(
    workspace: Workspace,
    connection: Connection,
    app: str,
    calls: Sequence[Trace],
    rows: list[Row[Any]],
) -> set[int]:
    """Returns the `id()` of each call that is not to be stored."""
    pairs = _pairs(workspace, connection, app, calls, rows)
    arrived = arrivals(connection, app, [call for call, _ in pairs])
    living = living_arrivals(workspace, connection, arrived)
    # The SDK's call may have come before, and this span be another's.
    is_new = {id(each) for each in not_yet_stored(connection, app, living)}
    new = [(each, old) for each, (_, old) in zip(arrived, pairs, strict=True) if id(each) in is_new]
    known = {str(each.trace.id): old for each, old in new}
    tagged = [_tagged(each.trace, old.trace) for each, old in new]
    if tagged:
        revise(workspace, connection, app, tagged, known)
    renamed = {old.key: each for each, old in new if _is_the_sdks(each.trace)}
    for key, each in renamed.items():
        twins.rename(connection, key, str(each.trace.id), each.identity.stated)
    if renamed:  # Feedback may have come first.
        workspace.hooks.on_admitted(connection, app, {k: x.trace for k, x in renamed.items()})
    return {id(call) for call, _ in pairs}


def _tagged(new: Trace, old: Trace) -> Trace:
    span = old.id if _is_the_sdks(new) else new.id
    return replace(new, tags={**new.tags, SPAN_TAG: str(span)})


def _pairs(
    workspace: Workspace,
    connection: Connection,
    app: str,
    calls: Sequence[Trace],
    rows: list[Row[Any]],
) -> list[tuple[Trace, Known]]:
    likely = [*zip(calls, _likely(calls, rows), strict=True)]
    stored = span_calls.by_ids(connection, app, {row.id for _, near in likely for row in near})
    pairs, taken = [], set[int]()
    for call, near in likely:
        olds = [stored[row.id] for row in near if row.key not in taken]
        kept = redactor(workspace).trace(call) if olds else call
        ranked = [(_likeness(kept, old.trace), old) for old in olds]
        likeness, old = max(ranked, key=lambda each: each[0], default=(0, None))
        if likeness and old:
            pairs.append((call, old))
            taken.add(old.key)
    return pairs


def _likely(calls: Sequence[Trace], rows: list[Row[Any]]) -> Iterator[list[Row[Any]]]:
    """For each call, those that could be it by their times and ids, the nearest first."""
    joined = {span: row for row in rows if (span := _span_of(row))}
    free = sorted((row for row in rows if not _span_of(row)), key=_time)
    by_response: dict[str | None, list[Row[Any]]] = defaultdict(list)
    for row in free:
        by_response[row.response_id].append(row)
    for call in calls:
        if call.id in joined:
            yield [joined[str(call.id)]]
            continue
        pool = free
        if call.response_id:
            pool = by_response.get(call.response_id) or by_response[None]
        at = bisect_left(pool, _time(call), key=_time)
        nearest = pool[max(at - _MOST_COMPARED, 0) : at + _MOST_COMPARED]
        around = [row for row in nearest if _overlap(row, call)]
        yield sorted(around, key=lambda row: abs(row.time - call.time))


def _span_of(row: Any) -> str | None:
    span: str | None = (row.tags or {}).get(SPAN_TAG)
    return span


def _end(call: Any) -> datetime:
    """A framework's run does not say how long each of its calls took."""
    took = REVISED_WITHIN if call.latency is None else timedelta(seconds=min(call.latency, 1e6))
    end: datetime = call.time + took
    return end


def _overlap(one: Any, other: Any) -> bool:
    """A span may end as its stream begins, so neither need hold the other."""
    return bool(one.time <= _end(other) + _SLACK and other.time <= _end(one) + _SLACK)


def _likeness(new: Trace, old: Trace) -> int:
    """0 for another call. Owners must agree, or `forget` could no longer find one of them."""
    if _span_of(old) == new.id:
        return 4
    owners = ((new.user, old.user), (stated_session(new), stated_session(old)))
    if any(one and other and one != other for one, other in owners):
        return 0
    if (new.status == "failed") != (old.status == "failed"):
        return 0
    has_its_id = (
        len(new.response_id or "") >= _SHORTEST_OWN_ID and new.response_id == old.response_id
    )
    return has_its_id + (_agreement(new, old) if has_text(old) else 0)


def _agreement(one: Trace, other: Trace) -> int:
    """2 for the same words, of which either may lack the reply. 1 for a question in a template.

    A reply alone shows nothing, however long: many calls get one apology, most of all in a fault.
    """
    said, other_said = reply_of(one), reply_of(other)
    if said and other_said and said != other_said:
        return 0
    outer, inner = sorted((one, other), key=lambda call: len(call.prompt.strip()))
    question, filled = outer.prompt.strip(), inner.prompt.strip()
    if question == filled:
        return 2
    is_inside = _time(outer) <= _time(inner) + _SLACK
    return bool(said and other_said and is_inside and _quotes(filled, question))


def _quotes(text: str, part: str) -> bool:
    """A short one must be whole words, as `no` is not in `know`."""
    if not (part and part in text):
        return False
    return len(part) >= TELLING or bool(re.search(rf"(?a)(?<!\w){re.escape(part)}(?!\w)", text))
