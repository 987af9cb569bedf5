"""Running each app's monitors on its scored stream."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from sqlalchemy import Connection

from oodguard._errors import UnavailableError
from oodguard._monitors.arrivals import LATE_AFTER
from oodguard._monitors.base import State
from oodguard._monitors.engine import FORMAT
from oodguard._monitors.episodes import Episode, family
from oodguard._monitors.incident import Incident
from oodguard._monitors.rhythm import DAY
from oodguard._monitors.tracker import News, Tracker
from oodguard._privacy.textless import has_text
from oodguard._records import Period
from oodguard._scoring.baseline import FittedBaseline
from oodguard._scoring.scored import Scored
from oodguard._store import apps, incidents, monitor_states, traces
from oodguard._store.apps import App
from oodguard._store.monitor_states import Arrival, Progress
from oodguard._usecases.baselines import StoredBaseline, load_baseline
from oodguard._usecases.leases import lease
from oodguard._usecases.liveness import check_liveness
from oodguard._usecases.reading_order import Cursor, is_late
from oodguard._usecases.reconciling import (
    OVER_AFTER,
    TRACKS,
    Reconciler,
    Track,
    fresh_tracks,
    leave_unclaimed,
)
from oodguard._usecases.scoring import assess
from oodguard._usecases.workspace import Workspace

log = logging.getLogger(__name__)

_BATCH = 2_000
# Scored again under a new baseline, to see whether it accepts the open incidents' traffic.
_RETRIED = 700


def run_monitors(workspace: Workspace, now: datetime | None = None) -> int:
    """One batch for each app. Returns 0 when there was nothing to do."""
    with workspace.database.read() as connection:
        watched = [app for app in apps.every(connection) if app.baseline]
    done, problems = 0, []
    for app in watched:
        for step in (check_liveness, _monitor_unless_taken):
            try:
                done += step(workspace, app, now or datetime.now(UTC))
            except Exception as error:  # One app's trouble must not leave the others unwatched.
                problems.append(error)
                _log_once(app.name, type(error).__name__)
    if problems and not done:
        raise problems[0]
    return done


@lru_cache(maxsize=256)
def _log_once(app: str, problem: str) -> None:
    """While other apps have work the error is not raised, and it comes back at every poll."""
    message = "The monitors of app %r failed with %s, and will try again."
    log.error(message, app, problem, exc_info=problem != UnavailableError.__name__)


def tracker_for(workspace: Workspace, baseline: StoredBaseline) -> Tracker:
    budget = workspace.settings.monitors.false_incidents_per_month
    info = baseline.info
    return _tracker(info.app, info.version, baseline.fitted, budget, info.provisional)


@lru_cache(maxsize=16)
def _tracker(
    app: str, version: int, fitted: FittedBaseline, budget: float, provisional: bool
) -> Tracker:
    return Tracker(app, version, fitted, budget=budget, provisional=provisional)


def _monitor_unless_taken(workspace: Workspace, app: App, now: datetime) -> int:
    with workspace.database.read() as connection:
        if not _has_work(connection, monitor_states.progress(connection, app.name), app, now):
            return 0
    with lease(workspace, f"monitors/{app.name}") as held:
        return monitor_app(workspace, app, now) if held else 0


def _has_work(connection: Connection, progress: Progress, app: App, now: datetime) -> bool:
    return progress.baseline != app.baseline or Cursor.of(progress).has_work(connection, app, now)


def monitor_app(workspace: Workspace, app: App, now: datetime) -> int:
    """Reads one batch. Of workers that read the same one, only the first to commit counts."""
    stream = _Stored(workspace, app.name)
    with workspace.database.read() as connection:
        progress = monitor_states.progress(connection, app.name)
        # Read after the progress, so that it is never the older of the two.
        app = apps.find(connection, app.name) or app
        if not _has_work(connection, progress, app, now):
            return 0
        state = monitor_states.engine_state(connection, app.name) or {}
        unresolved = [each for each in incidents.unresolved(connection, app.name) if each.row]
        # Until the monitors keep a clock, it is the last live arrival that a release has noted.
        clock: float | None = progress.arrivals.get("clock", progress.arrivals.get("last"))
        cursor = Cursor.of(progress)
        batch = cursor.take(connection, app, progress.arrivals, _BATCH, now)
        newest = traces.newest_time(connection, app.name, Period(until=now))
    scored = stream.at([each.position for each in batch])
    baseline = load_baseline(workspace, app.name, _version(scored, progress, app))
    tracker = tracker_for(workspace, baseline)

    accepted: list[Incident] = []
    fitted_to = [FORMAT, baseline.version, baseline.info.digest]
    if state.get("fitted_to") != fitted_to:
        state, accepted = _restart(workspace, baseline, state, progress, unresolved)
    _dismiss_resolved(tracker, state, unresolved)
    evidence = _evidence(workspace, baseline, scored)
    step = _Step(tracker, state, stream, evidence, newest, cursor.stretch_end is None)
    main, replayed = _route(batch, clock, state, unresolved)
    news = step.read("main", main) + step.read("replay", replayed)
    clock = max([*filter(None, [clock]), *map(_seconds, main)], default=None)
    accepted_at = stream.time_of(progress.position) if accepted else now

    with workspace.database.write() as connection:
        if not monitor_states.claim(connection, app.name, progress.revision):
            return 1
        reconciler = Reconciler(workspace, connection, state, now)
        for incident in accepted:
            reconciler.end(incident.id, accepted_at, progress.position, "new_baseline")
        for track, each, may_page in news:
            reconciler.apply(track, each, may_page=may_page)
        step.leave_replayed_episodes()
        reconciler.clear_unclaimed(clock or 0)
        monitor_states.save(
            connection,
            app.name,
            baseline=baseline.version,
            engine=state | {"fitted_to": fitted_to},
            **cursor.columns(progress.arrivals | {"clock": clock}),
        )
    return max(len(batch), 1)


def _version(scored: Mapping[int, Scored], progress: Progress, app: App) -> int | None:
    """The active baseline, unless the monitors are still among the traces of an earlier one."""
    versions = {each.assessment.baseline for each in scored.values()}
    return (
        versions.pop() if len(versions) == 1 and progress.baseline != app.baseline else app.baseline
    )


def _evidence(
    workspace: Workspace, baseline: StoredBaseline, scored: Mapping[int, Scored]
) -> dict[int, Scored]:
    """The traces as this baseline scores them, less its own."""
    members = _members(baseline.fitted)
    kept = {
        position: each
        for position, each in scored.items()
        if (each.trace.id, each.trace.time, each.trace.prompt) not in members
    }
    ours = {p: each for p, each in kept.items() if each.assessment.baseline == baseline.version}
    return ours | _rescored(workspace, baseline, {p: kept[p] for p in kept.keys() - ours})


@lru_cache(maxsize=16)
def _members(fitted: FittedBaseline) -> frozenset[tuple[str | None, datetime | None, str]]:
    """A baseline's own traces, such as those of the warm-up, are no evidence of a change."""
    return frozenset((member.id, member.time, member.prompt) for member in fitted.members)


def _rescored(
    workspace: Workspace, baseline: StoredBaseline, scored: Mapping[int, Scored]
) -> dict[int, Scored]:
    whole = {position: each.trace for position, each in scored.items() if has_text(each.trace)}
    if not whole:
        return {}
    again = assess(workspace, baseline.info.app, list(whole.values()), baseline=baseline)
    return dict(zip(whole, again, strict=True))


def _route(
    batch: Sequence[Arrival], clock: float | None, state: State, unresolved: Sequence[Incident]
) -> tuple[list[Arrival], list[Arrival]]:
    """The traces for `main` and for `replay`. Calls from before an incident must not resolve it."""
    if clock is None:
        return list(batch), []
    claimed = state["main"]["incidents"].values()
    onsets = (min(each.onset.timestamp(), clock) for each in unresolved if each.id in claimed)
    start = max([clock - LATE_AFTER, *onsets])
    return (
        [each for each in batch if each.time.timestamp() >= start],
        [each for each in batch if each.time.timestamp() < start],
    )


def _seconds(arrival: Arrival) -> float:
    """A host whose clock runs ahead must not make the others late."""
    return min(arrival.time, arrival.received).timestamp()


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
    """A fresh state that carries on the open incidents, and those that a new baseline accepts.

    A baseline that was only fitted again, by an upgrade or by `forget`, accepts none.
    """
    state, left = fresh_tracks(), list(unresolved)
    if not left:
        return state, []
    main, tracker = state["main"], tracker_for(workspace, baseline)
    stream, last = _Stored(workspace, baseline.info.app), Cursor.of(progress).ahead
    places = old.get("main", {}).get("places", range(last - _RETRIED + 1, last + 1))[-_RETRIED:]
    stored = stream.at(places)
    recent = _rescored(workspace, baseline, {p: stored[p] for p in places if p in stored})
    tracker.read(main, recent)
    for episode in tracker.engine.open_episodes(main):
        alike = [each for each in left if family(each.kind) in episode.families]
        if same := min(alike, key=lambda each: each.kind != episode.kind, default=None):
            main["incidents"][str(episode.number)] = same.id
            left.remove(same)
        else:
            tracker.engine.dismiss(main, episode.number)
    if recent and baseline.version != progress.baseline:
        return state, left
    for incident in left:
        leave_unclaimed(state, incident.id, stream.time_of(last).timestamp(), going_on=True)
    return state, []


@dataclass(frozen=True, slots=True)
class _Stored:
    workspace: Workspace
    app: str

    def at(self, places: Collection[int]) -> Mapping[int, Scored]:
        with self.workspace.database.read() as connection:
            rows = monitor_states.rows_at(connection, self.app, list(places))
        return {row.position: row.scored for row in rows}

    def time_of(self, place: int) -> datetime:
        """That of the next trace, if this one has been deleted."""
        with self.workspace.database.read() as connection:
            found = monitor_states.arrivals(connection, self.app, place - 1, 1)
        return found[0].time if found else datetime.now(UTC)


@dataclass(frozen=True, slots=True)
class _Step:
    """The reading of one batch, and the judgement of whether what it shows is still going on."""

    tracker: Tracker
    state: State
    stream: _Stored
    evidence: Mapping[int, Scored]
    newest: datetime | None
    """The time of the app's newest trace."""
    stretch_is_read: bool

    def read(self, name: Track, batch: Sequence[Arrival]) -> list[tuple[Track, News, bool]]:
        """Each piece of news, and whether it may page. Harm that is already over may not."""
        track = self._moved_on(name, batch)
        places = [each.position for each in batch if each.position in self.evidence]
        news = self.tracker.advance(track, {p: self.evidence[p] for p in places}, self.stream)
        late = bool(batch) and (name == "replay" or any(map(is_late, batch)))
        if not (late or track.get("untold")):
            return [(name, each, True) for each in news]
        # What late traces show is told when its end is known, or when there are no more to read.
        track["untold"] = track["late"] and not self.stretch_is_read
        told = [
            (name, each, False)
            for each in news
            if each.episode.resolved_row or str(each.episode.number) in track["incidents"]
        ]
        still_open = [] if track["untold"] else self.tracker.still_open(track, self.stream)
        return told + [(name, each, self._goes_on(track, each.episode)) for each in still_open]

    def leave_replayed_episodes(self) -> None:
        """No more late traces may come, so it is for the traffic after them to end these."""
        track = self.state["replay"]
        for episode in self.tracker.engine.open_episodes(track) if self.stretch_is_read else ():
            if key := track["incidents"].pop(str(episode.number), None):
                going_on = self._goes_on(track, episode)
                leave_unclaimed(self.state, key, track["clock"], going_on=going_on)
            self.tracker.engine.dismiss(track, episode.number)

    def _moved_on(self, name: Track, batch: Sequence[Arrival]) -> State:
        track: State = self.state[name]
        if batch:
            elsewhere = abs(_seconds(batch[0]) - track.get("clock", 0)) > DAY
            if name == "replay" and elsewhere and not track.get("untold"):
                track = self.state[name] = {"incidents": {}}  # Another stretch of the past.
            track |= {"clock": _seconds(batch[-1]), "late": name == "replay" or is_late(batch[-1])}
        return track

    def _goes_on(self, track: State, episode: Episode) -> bool:
        recent = not self.newest or track["clock"] >= (self.newest - OVER_AFTER).timestamp()
        return recent and not self.tracker.engine.is_fading(track, episode)
