"""Running each app's monitors on its ratings, and weighing its incidents as those come in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce

from sqlalchemy import Connection

from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._drift.episodes.rated import RatedNews, RatedTracker
from oodguard._drift.episodes.tracker import Tracker
from oodguard._drift.store import monitor_states
from oodguard._drift.stored_stream import StoredStream
from oodguard._incidents.incident import CLOCK_KINDS, RATED_KINDS, Incident
from oodguard._incidents.incidents import record
from oodguard._incidents.store import incidents
from oodguard._incidents.stored_harm import Scales
from oodguard._ingest.store import pending, traces
from oodguard._scoring.store import ratings
from oodguard._trace.records import Period

# The state is saved with each batch, so a backlog goes faster in large ones.
BATCH = 5_000


def has_work(connection: Connection, app: App) -> bool:
    """Unread ratings, or an incident that the active baseline may accept."""
    if ratings.unread(
        connection, app.name, monitor_states.progress(connection, app.name).position, 1
    ):
        return True
    unresolved = incidents.unresolved(connection, app.name)
    return any(each.kind in RATED_KINDS and each.baseline != app.baseline for each in unresolved)


def monitor_ratings(workspace: Workspace, calls: Tracker, now: datetime) -> int:
    """One batch. A rating waits until the monitors have read its trace, so that those of a log
    come in order of time, whatever that of its rows."""
    app = calls.app
    with workspace.database.read() as connection:
        progress = monitor_states.progress(connection, app)
        state = monitor_states.levels_state(connection, app)
        rows = ratings.unread(connection, app, progress.position, BATCH + 1)
        still_open = {each.id for each in incidents.unresolved(connection, app)}
        rows, more = rows[:BATCH], rows[BATCH:]
        rated = ratings.of_the_traffic(_without_replays(connection, app, rows))
    tracker, stream = RatedTracker(calls, state), StoredStream(workspace, app)
    ids: dict[str, int] = state.setdefault("incidents", {})
    for number in [number for number, key in ids.items() if key not in still_open]:
        del ids[number]  # Someone has resolved it.
        tracker.dismiss(number)
    news = tracker.advance(rated, stream, stream.calls_between)
    touched, scales = Period(rows[0].time if rows else now), Scales(app, tracker.usual)
    with workspace.database.read() as connection:
        stored = [
            i for i in incidents.during(connection, app, touched) if i.kind not in CLOCK_KINDS
        ]
    scales.prepare(workspace, stored + [each.incident for each in news if each.incident])

    with workspace.database.write() as connection:
        if not monitor_states.claim(connection, app, progress.revision):
            return 1
        ratings.mark_read(connection, rows)
        keeper = _Keeper(workspace, connection, tracker, scales, ids, now, caught_up=not more)
        for number in dict.fromkeys(each.number for each in news):
            keeper.apply(number, [each for each in news if each.number == number])
        for each in incidents.during(connection, app, touched):
            keeper.weigh_again(each.id, calls.version)
        monitor_states.save(connection, app, levels=state)
    return max(len(rows), 1)


def _without_replays(connection: Connection, app: str, rows: ratings.Unread) -> ratings.Unread:
    """Ratings of deferred traces count, unless they would mislead the monitors.

    While those traces are being scored, their ratings would drown the live ones. Later they could
    play an incident's change again, or end it with calls from before it.
    """
    if not any(row.deferred for row in rows):
        return rows
    if pending.has_waiting(connection, app, ["deferred"]):
        return [row for row in rows if not row.deferred]
    since = incidents.during(connection, app, Period(rows[0].time))
    told = [each.resolved_at or each.opened_at for each in since if each.kind in RATED_KINDS]
    return [row for row in rows if not (row.deferred and any(row.time <= at for at in told))]


@dataclass(frozen=True, slots=True)
class _Keeper:
    """Keeps the stored incidents in step with a batch of ratings."""

    workspace: Workspace
    connection: Connection
    tracker: RatedTracker
    scales: Scales
    ids: dict[str, int]
    """Of the open episodes' incidents, by number."""
    now: datetime
    caught_up: bool
    """If not, what is still unread may show that a harm is over."""

    def apply(self, number: str, news: Sequence[RatedNews]) -> None:
        old = incidents.find(self.connection, self.ids.get(number, 0), lock=True)
        if old and old.resolved_at:
            if number not in self.tracker.episodes:
                del self.ids[number]
            return
        new = reduce(lambda known, each: each.applied_to(known), news, old)
        assert new, "there is news"
        if not old and new.resolved_at:  # People hear that it opened, and then that it ended.
            opened = replace(new, resolved_at=None, resolved_row=None, resolution=None)
            old = self._record(None, replace(opened, answers=self._weighed(new).answers))
            new = replace(new, id=old.id, revision=old.revision, answers=old.answers)
        self.ids[number] = self._record(old, self._weighed(new, number)).id
        if new.resolved_at:
            del self.ids[number]

    def weigh_again(self, key: int, version: int) -> None:
        """Verdicts may come after an incident has ended, and then alert nobody."""
        old = incidents.find(self.connection, key, lock=True)
        if not old or old.kind in CLOCK_KINDS:
            return
        number = next((number for number, own in self.ids.items() if own == key), None)
        new = self._weighed(replace(old, baseline=version) if number else old, number)
        if old.resolved_at:
            incidents.update(self.connection, new)
        elif new != old:
            self._record(old, new)

    def _weighed(self, incident: Incident, number: str | None = None) -> Incident:
        may_page = self.caught_up and self._goes_on(incident, number)
        return self.scales.weigh(self.connection, incident, may_page=may_page)

    def _goes_on(self, incident: Incident, number: str | None) -> bool:
        if incident.resolved_at or incident.severity == "page":
            return False
        if number:
            newest = traces.newest_time(self.connection, incident.app, Period(until=self.now))
            return self.tracker.goes_on(number, newest)
        # One with an expiry has only been seen in late traces.
        return str(incident.id) not in monitor_states.expiries(self.connection, incident.app)

    def _record(self, old: Incident | None, new: Incident) -> Incident:
        return record(self.workspace, self.connection, old, new, self.now)
