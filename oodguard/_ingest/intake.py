"""The one door to the store, for traces and for the rows that could not be read."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from oodguard._core.collector import collector_paused
from oodguard._core.copying import copy_with
from oodguard._core.storable import storable_text, storable_trace
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.gained_scores import scores_gained
from oodguard._ingest.misdated import redated
from oodguard._ingest.new_calls import in_groups, new_calls
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.redaction import redactor
from oodguard._ingest.repeats import arrivals, not_yet_stored
from oodguard._ingest.revising import awaits_reply, not_stored
from oodguard._ingest.rows.ids import digest
from oodguard._ingest.rows.record import LONGEST_ROW
from oodguard._ingest.sessions.stored import link
from oodguard._ingest.store import links, parts, pending, rejected, totals, traces
from oodguard._ingest.store.rejected import Rejected
from oodguard._ingest.tombstones import living_arrivals, living_rejected, without_erased_words
from oodguard._ingest.twins import without_twins
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.react import react_calls
from oodguard._trace.records import Trace, past_limit, present_fields, shared_lists, valid_app_name


@dataclass(frozen=True, slots=True)
class RowCounts:
    added: int = 0
    repeated: int = 0
    rejected: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.added + other.added, self.repeated + other.repeated, self.rejected + other.rejected
        )


@collector_paused()
def admit(
    workspace: Workspace,
    connection: Connection,
    app: str,
    incoming: Iterable[Trace],
    *,
    backfill: bool = False,
) -> RowCounts:
    """Stores traces in the caller's transaction, each in its session, and queues them for scoring.

    A trace with the same id, stated time and content as a stored one is a repeat, and adds
    nothing. One with no id is always new. One that has been forgotten counts as a repeat.
    `backfill` puts even recent traces behind live traffic. The counts are of calls, of which a row
    may hold many.
    """
    counts = RowCounts()
    for rows in in_groups(incoming):
        new = not_stored(workspace, connection, app, new_calls(workspace, connection, app, rows))
        new = without_twins(workspace, connection, app, new)
        counts += RowCounts(repeated=sum(len(calls) for _, calls in rows) - len(new))
        counts += _admit(workspace, connection, app, new, backfill=backfill)
        if counts.repeated and (scored := [calls[-1] for _, calls in rows if calls[-1].scores]):
            gained = [*scores_gained(connection, app, scored)]
            workspace.hooks.on_feedback(workspace, connection, gained)
    return counts


def _admit(
    workspace: Workspace, connection: Connection, app: str, given: list[Trace], *, backfill: bool
) -> RowCounts:
    now = datetime.now(UTC)
    if not given:
        return RowCounts()
    arrived = arrivals(connection, app, [trace for trace in given if not past_limit(trace)])
    living = living_arrivals(workspace, connection, arrived)
    # Single calls neither share parts nor go on from one another, so their writers need not wait.
    parts.lock(connection, app, shared=all(_is_single(each.trace) for each in living))
    apps.ensure(connection, valid_app_name(app), now)
    new = not_yet_stored(connection, app, living)
    calls = link(connection, app, {each.identity.stated: _dated(each.trace, now) for each in new})
    redact = redactor(workspace).trace
    kept = without_erased_words(connection, [redact(call.trace) for call in calls if call.trace])
    fresh = {call.name: trace for call, trace in zip(calls, kept, strict=True)}
    keys = traces.add(connection, app, fresh, now, {c.name: links.columns(c) for c in calls})
    pending.add(connection, keys.values(), backfill=backfill)
    totals.add(connection, app, ((fresh[new].time or now, "received", 1) for new in keys))
    admitted = {key: fresh[identity] for identity, key in keys.items()}
    pending.hold(connection, [key for key, trace in admitted.items() if awaits_reply(trace)], now)
    # Last, since it may lock the app: every writer takes this total's row before that lock.
    workspace.hooks.on_admitted(connection, app, admitted)
    counts = RowCounts(added=len(keys), repeated=len(arrived) - len(keys))
    if len(arrived) < len(given):
        counts += store_rows(workspace, connection, app, filter(None, map(_too_large, given)))
    return counts


def _is_single(trace: Trace) -> bool:
    return not (trace.previous_response_id or any(shared_lists(trace)))


def _too_large(trace: Trace) -> BadRow | None:
    if not (reason := past_limit(trace)):
        return None
    text = json.dumps(present_fields(trace), default=dict)
    return BadRow(source=f"call {trace.id or 'with no id'}", line=None, reason=reason, text=text)


def prepare(workspace: Workspace, trace: Trace) -> Trace:
    """A trace as it would be stored. Baselines and checks go through this too, to stay alike."""
    return redactor(workspace).trace(storable_trace(react_calls(trace)[-1]))


def _dated(trace: Trace, now: datetime) -> Trace:
    return redated(trace, now) if trace.time else copy_with(trace, time=now)


def as_rejected(row: BadRow) -> Rejected:
    text = without_media(row.text)
    return Rejected(
        id=digest(row.source, row.line, row.text),
        time=datetime.now(UTC),
        source=storable_text(row.source),
        line=row.line,
        reason=storable_text(row.reason[:2000]),
        text=storable_text(text if len(text) <= LONGEST_ROW else text[:1000]),
    )


def store_rows(
    workspace: Workspace,
    connection: Connection,
    app: str,
    rows: Iterable[Trace | BadRow | Rejected],
    *,
    backfill: bool = False,
) -> RowCounts:
    """Stores the traces and keeps the bad rows, each once, in the caller's transaction."""
    traces, bad = [], []
    for row in rows:
        if isinstance(row, Trace):
            traces.append(row)
        else:
            bad.append(as_rejected(row) if isinstance(row, BadRow) else row)
    admitted = admit(workspace, connection, app, traces, backfill=backfill)
    living = living_rejected(connection, bad)
    rejected.keep(connection, app, [_as_kept(workspace, row) for row in living])
    return admitted + RowCounts(rejected=len(bad))


def _as_kept(workspace: Workspace, row: Rejected) -> Rejected:
    if not workspace.settings.privacy.keep_text:
        # A reason may quote the value at fault.
        return replace(row, text="", reason="Its text and reason are not kept: privacy.keep_text.")
    text, reason = redactor(workspace).together(row.text, row.reason)
    return replace(row, text=text or "", reason=reason or "")
