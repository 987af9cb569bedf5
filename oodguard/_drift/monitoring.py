"""Running an app's monitors on its scored stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from oodguard._core.scored import Scored
from oodguard._core.store import apps
from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._drift.episodes.engine import FORMAT
from oodguard._drift.episodes.episodes import family
from oodguard._drift.episodes.tracker import Tracker
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.observer import Observer
from oodguard._drift.reading_order import Cursor, Split
from oodguard._drift.reconciling import TRACKS, Reconciler, fresh_tracks, set_expiry
from oodguard._drift.store import monitor_states
from oodguard._drift.store.monitor_states import Progress
from oodguard._drift.stored_stream import StoredStream
from oodguard._drift.tracks import Step
from oodguard._incidents.incident import RATED_KINDS, Incident
from oodguard._incidents.store import incidents
from oodguard._incidents.stored_harm import Scales
from oodguard._ingest.store import traces
from oodguard._scoring.assessing import assess_prepared
from oodguard._scoring.baselines import StoredBaseline, load_baseline
from oodguard._scoring.rated import usual_ratings
from oodguard._scoring.store import history
from oodguard._trace.records import Period
from oodguard._trace.textless import has_text

# The state is saved with each batch, so a backlog goes faster in large ones.
_BATCH = 2_000
# Scored again under a new baseline, to see whether it accepts the open incidents' traffic.
_RETRIED = 700


@dataclass(frozen=True, slots=True)
class Unsaved:
    """Where an app's monitors stand after batches that showed nothing new.

    If it is lost, or someone else has saved meanwhile, those batches are only read again.
    """

    progress: Progress
    state: State


def tracker_for(workspace: Workspace, baseline: StoredBaseline) -> Tracker:
    budget = workspace.settings.monitors.false_incidents_per_month
    info = baseline.info
    return Tracker(
        info.app, info.version, baseline.fitted, budget=budget, provisional=info.provisional
    )


def _has_work(connection: Connection, progress: Progress, app: App, now: datetime) -> bool:
    return progress.baseline != app.baseline or Cursor.of(progress).has_work(connection, app, now)


def monitor_app(
    workspace: Workspace,
    app: App,
    now: datetime,
    unsaved: Unsaved | None = None,
    *,
    must_save: bool = True,
) -> tuple[int, Unsaved | None]:
    """Reads one batch. Of workers that read the same one, only the first to commit counts.

    News is always saved at once.
    """
    stream = StoredStream(workspace, app.name)
    with workspace.database.read() as connection:
        progress = monitor_states.progress(connection, app.name)
        # Read after the progress, so that it is never the older of the two.
        app = apps.find(connection, app.name) or app
        if unsaved and unsaved.progress.revision == progress.revision:
            progress, state = unsaved.progress, unsaved.state
            if not (must_save or _has_work(connection, progress, app, now)):
                return 0, unsaved
        elif _has_work(connection, progress, app, now):
            state = monitor_states.engine_state(connection, app.name) or {}
        else:
            return 0, None
        unresolved = [
            each
            for each in incidents.unresolved(connection, app.name)
            if each.row and each.kind not in RATED_KINDS
        ]
        # A state of format 1 has no clock, but it has the last live arrival.
        clock: float | None = progress.arrivals.get("clock", progress.arrivals.get("last"))
        cursor = Cursor.of(progress)
        batch = cursor.take(connection, app, progress.arrivals, _BATCH, now)
        split = Split.of(connection, app, batch, lately="clock" in state.get("deferred", ()))
    scored = stream.whole([each.position for each in batch])
    baseline = load_baseline(workspace, app.name, _version(scored, progress, app))
    tracker = tracker_for(workspace, baseline)

    accepted: list[Incident] = []
    fitted_to = [FORMAT, baseline.version, baseline.info.digest]
    if restarted := state.get("fitted_to") != fitted_to:
        state, accepted = _restart(workspace, baseline, state, progress, unresolved)
    _dismiss_resolved(tracker, state, unresolved)
    evidence = _evidence(workspace, baseline, scored)
    newest = partial(_newest_time, workspace, app.name, now)
    step = Step(tracker, state, stream, evidence, newest, cursor.stretch_end is None, split)
    news, clock = step.read(batch, clock, unresolved)
    columns, count = cursor.columns(progress.arrivals | {"clock": clock}), max(len(batch), 1)
    if not (must_save or news or restarted or state["expiries"]):
        return count, Unsaved(replace(progress, **columns), state)

    scales = Scales(app.name, usual_ratings(baseline.fitted))
    scales.prepare(workspace, [each.incident for _, each, _ in news])
    with workspace.database.write() as connection:
        if not monitor_states.claim(connection, app.name, progress.revision):
            return 1, None
        reconciler = Reconciler(workspace, connection, state, scales, now)
        for ended in accepted:
            reconciler.end(ended.id, ended.resolved_at or now, ended.resolved_row, "new_baseline")
        for track, each, may_page in news:
            reconciler.apply(track, each, may_page=may_page)
        reconciler.end_expired(clock or 0)
        state["fitted_to"] = fitted_to
        monitor_states.save(
            connection, app.name, baseline=baseline.version, engine=state, **columns
        )
    return count, None


def _newest_time(workspace: Workspace, app: str, now: datetime) -> datetime | None:
    with workspace.database.read() as connection:
        return traces.newest_time(connection, app, Period(until=now))


def _version(scored: Mapping[int, Scored], progress: Progress, app: App) -> int | None:
    """The active baseline, unless the monitors are still among the traces of an earlier one."""
    versions = {each.assessment.baseline or 0 for each in scored.values()}
    among_them = len(versions) == 1 and min(versions) >= (progress.baseline or 0)
    return versions.pop() if among_them and progress.baseline != app.baseline else app.baseline


def _evidence(
    workspace: Workspace, baseline: StoredBaseline, scored: Mapping[int, Scored]
) -> dict[int, Scored]:
    """The traces as this baseline scores them. Its own, as from the warm-up, are no evidence."""
    is_member = Observer(baseline.fitted).is_member
    kept = {position: each for position, each in scored.items() if not is_member(each.trace)}
    ours = {p: each for p, each in kept.items() if each.assessment.baseline == baseline.version}
    return ours | _rescored(workspace, baseline, {p: kept[p] for p in kept.keys() - ours})


def _rescored(
    workspace: Workspace, baseline: StoredBaseline, scored: Mapping[int, Scored]
) -> dict[int, Scored]:
    whole = {position: each.trace for position, each in scored.items() if has_text(each.trace)}
    if not whole:
        return {}
    again = assess_prepared(workspace, baseline, list(whole.values()))
    return dict(zip(whole, again, strict=True))


def _dismiss_resolved(tracker: Tracker, state: State, unresolved: Sequence[Incident]) -> None:
    """Those that someone has resolved. A change that goes on then opens a new incident."""
    still_open = {each.id for each in unresolved}
    for track in (state[name] for name in TRACKS):
        for number, key in list(track["incidents"].items()):
            if key not in still_open:
                del track["incidents"][number]
                tracker.engine.dismiss(track, int(number))


def _restart(
    workspace: Workspace,
    baseline: StoredBaseline,
    old: State,
    progress: Progress,
    unresolved: Sequence[Incident],
) -> tuple[State, list[Incident]]:
    """A fresh state that carries on the open incidents, and those that a new baseline ends.

    It ends only those whose last calls it has seen and finds usual. One that was merely fitted
    again, by an upgrade or by `forget`, ends none.
    """
    state, left = fresh_tracks(), list(unresolved)
    if not left:
        return state, []
    main, tracker = state["main"], tracker_for(workspace, baseline)
    last_read = _last_read(workspace, baseline.info.app, old, progress)
    again = _rescored(workspace, baseline, last_read)
    tracker.read(main, again)
    for episode in tracker.engine.open_episodes(main):
        alike = [each for each in left if family(each.kind) in episode.families]
        if same := min(alike, key=lambda each: each.kind != episode.kind, default=None):
            main["incidents"][str(episode.number)] = same.id
            left.remove(same)
        else:
            tracker.engine.dismiss(main, episode.number)

    place = next(reversed(last_read), None)
    time = (place and last_read[place].trace.time) or datetime.now(UTC)
    has_seen = baseline.version != progress.baseline and any(
        each.trace.status == "ok" for each in again.values()
    )
    ended = []
    for incident in left:
        if expiry := old.get("expiries", {}).get(str(incident.id)):
            set_expiry(state, incident, expiry["last_shown"], expiry["signals"])
        elif has_seen:
            ended.append(replace(incident, resolved_at=time, resolved_row=place))
        else:
            set_expiry(state, incident, time.timestamp())
    return state, ended


def _last_read(workspace: Workspace, app: str, old: State, progress: Progress) -> dict[int, Scored]:
    """The traces that `main` read last, in that order, or else the newest that have been read."""
    if places := old.get("main", {}).get("places", [])[-_RETRIED:]:
        stored = StoredStream(workspace, app).at(places)
        return {place: stored[place] for place in places if place in stored}
    with workspace.database.read() as connection:
        rows = history.newest(connection, app, datetime.now(UTC), None, _RETRIED)
    return {row.position: row.scored for row in rows if row.position <= progress.position}
