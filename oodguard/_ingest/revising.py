"""Adding to a stored call what later spans and logs say of it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from oodguard._core.workspace import Workspace
from oodguard._ingest.otlp.layers import fuller, has_reply
from oodguard._ingest.otlp.steps import SpanId
from oodguard._ingest.redaction import redactor
from oodguard._ingest.repeats import arrivals
from oodguard._ingest.sessions.endings import reply_of
from oodguard._ingest.sessions.stored import link
from oodguard._ingest.store import links, parts, pending, span_calls, totals, traces
from oodguard._ingest.store.span_calls import Known
from oodguard._ingest.tombstones import living_arrivals, without_erased_words
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.records import FIELDS, Trace, past_limit, present_fields, stated_session
from oodguard._trace.scores import Score
from oodguard._trace.textless import has_text

REVISED_WITHIN = timedelta(hours=1)
"""Longer than a model takes to answer, and than most runs. A later copy is only a repeat."""

_REWRITTEN = [name for name in FIELDS if name not in ("id", "scores")]
_UNMEASURED = ("time", "session", "user", "tags", "response_id")


def not_stored(
    workspace: Workspace, connection: Connection, app: str, given: list[Trace]
) -> list[Trace]:
    """Without the calls that are known by their span's id. Those that say more are added to."""
    by_id: dict[str, Trace] = {}
    others = []
    for trace in given:
        if isinstance(trace.id, SpanId) and not past_limit(trace):
            by_id[trace.id] = fuller(by_id[trace.id], trace) if trace.id in by_id else trace
        else:
            others.append(trace)
    if not by_id:
        return given
    parts.lock(connection, app)
    known = {
        name: old
        for name, old in span_calls.by_ids(connection, app, by_id).items()
        if name and _is_near(old.trace.time, by_id[name].time)
    }
    now = datetime.now(UTC)
    recent = [by_id[name] for name, old in known.items() if _is_near(old.received_at, now)]
    if recent:
        living = living_arrivals(workspace, connection, arrivals(connection, app, recent))
        revise(workspace, connection, app, [each.trace for each in living], known)
    return [*(trace for name, trace in by_id.items() if name not in known), *others]


def awaits_reply(trace: Trace) -> bool:
    """A stream's span may end before its reply begins. The monitors read a call only once."""
    return isinstance(trace.id, SpanId) and trace.status == "ok" and not has_reply(trace)


def rewritten_fields(trace: Trace) -> dict[str, Any]:
    fields = present_fields(trace) | {"time": trace.time}
    return {name: fields.get(name) for name in _REWRITTEN}


def _is_near(one: datetime | None, other: datetime | None) -> bool:
    return not (one and other) or abs(one - other) <= REVISED_WITHIN


def revise(
    workspace: Workspace,
    connection: Connection,
    app: str,
    given: list[Trace],
    known: Mapping[str, Known],
) -> None:
    """`known` has the stored call of each, by the given one's id."""
    pairs = [(known[str(trace.id)], trace) for trace in given]
    merged = {old.identity: _merged(old, new) for old, new in pairs}
    # Before it is redacted, as a new call is, since the next call's history is not.
    moved = {
        o.identity: merged[o.identity]
        for o, _ in pairs
        if _ends_otherwise(o.trace, merged[o.identity])
    }
    calls = {call.name: call for call in link(connection, app, moved)} if moved else {}
    links.update(connection, {o.key: calls[o.identity] for o, _ in pairs if o.identity in calls})
    merged |= {name: call.trace for name, call in calls.items() if call.trace}
    # The new reply may repeat a secret that only the new record's own prompt still shows.
    redacted = [*map(redactor(workspace).trace, merged.values(), given)]
    kept = without_erased_words(connection, redacted)
    changes, stale = {}, []
    named: dict[int, Trace] = {}
    for (old, _), trace in zip(pairs, kept, strict=True):
        if changed := {n for n in _REWRITTEN if getattr(trace, n) != getattr(old.trace, n)}:
            changes[old.key] = rewritten_fields(trace)
            stale += [old.key] if has_text(trace) and changed.difference(_UNMEASURED) else []
            named |= {old.key: trace} if "response_id" in changed else {}
    traces.rewrite(connection, app, changes)
    span_calls.mark_revised(connection, app, {*stale} - pending.free(connection, stale))
    if named:  # Feedback that came early may know them only by that id.
        workspace.hooks.on_admitted(connection, app, named)
    scores = [
        Score(app=app, trace_id=str(new.id), time=datetime.now(UTC), name=name, value=value)
        for old, new in pairs
        for name, value in new.scores.items()
        if old.trace.scores.get(name) != value
    ]
    if scores:
        workspace.hooks.on_feedback(workspace, connection, scores)


def _merged(known: Known, new: Trace) -> Trace:
    old = known.trace
    is_named = known.states_session and not (old.session or MADE_SESSION).startswith(MADE_SESSION)
    session = old.session if is_named else stated_session(new) or old.session
    if not has_text(old):  # It has been scored, and its text has gone for good.
        return replace(old, session=session, user=old.user or new.user)
    trace = replace(fuller(old, new), session=session)
    assert old.time
    assert trace.time
    # It has been counted in its hour.
    is_in_hour = totals.hour_of(trace.time) == totals.hour_of(old.time)
    return trace if is_in_hour else replace(trace, time=old.time)


def _ends_otherwise(old: Trace, new: Trace) -> bool:
    """Whether the next call of its conversation will know it by something else."""
    return (bool(reply_of(old)), len(old.history)) != (bool(reply_of(new)), len(new.history))
