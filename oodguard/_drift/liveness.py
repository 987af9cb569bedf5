"""The incidents that the clock opens: no data, and a backlog. Also ends silences."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from oodguard._core.formatting import number
from oodguard._core.periods import span_in_words
from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._drift.monitors import arrivals
from oodguard._drift.monitors.observer import reference_of
from oodguard._drift.monitors.rhythm import HOUR
from oodguard._drift.store import monitor_states
from oodguard._incidents.incident import NEXT_STEPS, Evidence, Incident, Kind
from oodguard._incidents.incidents import record
from oodguard._incidents.store import incidents
from oodguard._ingest.overload import scored_share
from oodguard._ingest.store import pending, totals, traces
from oodguard._scoring.baselines import active_baseline
from oodguard._trace.records import Period

# A backlog is over only well under its limit, or it would open and close with each batch.
_BACKLOG_CLEARED = 1 / 3


def check_liveness(workspace: Workspace, app: App, now: datetime) -> int:
    """Returns how many incidents it changed."""
    with workspace.database.read() as connection:
        progress = monitor_states.progress(connection, app.name)
        unresolved = incidents.unresolved(connection, app.name)
        last = traces.last_received(connection, app.name)
        oldest = pending.since(connection, app.name, ["live", "deferred"])  # Not of a backfill.
    limits, by_kind = workspace.settings.monitors, {each.kind: each for each in unresolved}
    waited = (now - oldest) / timedelta(minutes=limits.backlog_minutes) if oldest else 0

    opening, ending = [], []
    if silent := by_kind.get("no_data"):
        ending += [silent] if last and last > silent.onset else []
    elif (
        last
        and progress.position >= app.position
        and now - last >= timedelta(minutes=limits.no_data_minutes)
        and arrivals.outlasts_usual_pauses(progress.arrivals, last.timestamp(), now.timestamp())
    ):
        opening += _no_data(workspace, app.name, last, now)
    if behind := by_kind.get("backlog"):
        ending += [behind] if waited < _BACKLOG_CLEARED else []
    elif oldest and waited >= 1:
        opening.append(_backlog(workspace, app.name, oldest, now))
    waking = [each for each in unresolved if each.silenced_until and each.silenced_until <= now]

    if not (opening or ending or waking):
        return 0
    with workspace.database.write() as connection:
        if monitor_states.claim(connection, app.name, progress.revision):
            for incident in opening:
                record(workspace, connection, None, incident, now)
            _close(workspace, connection, ending, waking, now)
    return len(opening) + len(ending) + len(waking)


def _no_data(workspace: Workspace, app: str, last: datetime, now: datetime) -> list[Incident]:
    with workspace.database.read() as connection:
        told = incidents.during(connection, app, Period(since=last))
        if any(each.kind == "no_data" and each.onset == last for each in told):
            return []
        start = last - timedelta(seconds=arrivals.HISTORY)
        hours = totals.by_hour(connection, app, Period(start, now), only="received")
    counts = {int(hour.timestamp() // HOUR): total["received"] for hour, total in hours.items()}
    usual = reference_of(active_baseline(workspace, app).fitted).times
    missing = arrivals.missing_calls(counts, last.timestamp(), now.timestamp(), usual)
    if missing < arrivals.LEAST_MISSING:
        return []
    size = f"No trace for {span_in_words(now - last)}; usually at least {missing:,.0f} in that time"
    return [_incident(app, "no_data", last, now, size)]


def _backlog(workspace: Workspace, app: str, oldest: datetime, now: datetime) -> Incident:
    with workspace.database.read() as connection:
        queue, share = pending.backlog(connection, app), scored_share(connection, app, now)
    waiting = queue.waiting - queue.backfill
    size = f"{waiting:,} live traces wait, the oldest for {span_in_words(now - oldest)}"
    if share is not None:
        size += f"; {number(share, 'share')} of the latest are scored"
    return _incident(app, "backlog", oldest, now, size)


def _incident(app: str, kind: Kind, onset: datetime, now: datetime, size: str) -> Incident:
    return Incident(
        app=app,
        kind=kind,
        severity="ticket",
        onset=onset,
        opened_at=now,
        evidence=Evidence(size=size, next_step=NEXT_STEPS[kind]),
    )


def _close(
    workspace: Workspace,
    connection: Connection,
    ending: Sequence[Incident],
    waking: Sequence[Incident],
    now: datetime,
) -> None:
    """Reads each again under a lock, since someone may just have acted on it."""
    for incident in (*ending, *waking):
        old = incidents.find(connection, incident.id, lock=True)
        if old is None or old.resolved_at:
            continue
        if incident in ending:
            new = replace(old, resolved_at=now, resolution="recovered")
            record(workspace, connection, old, new, now)
        elif old.silenced_until and old.silenced_until <= now:
            record(workspace, connection, old, replace(old, silenced_until=None), now)
