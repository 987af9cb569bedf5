"""Keeps the stored incidents in step with what the monitors find.

An app has two *tracks*, each with a state of the monitors. `main` reads its traffic as time goes
forward, and `replay` what arrives from before the time that `main` has reached. Both may see one
change, which must be one incident. An open incident that no track has an episode for is
*unclaimed*: the replay has ended, or the monitors have started afresh.
"""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from sqlalchemy import Connection

from oodguard._monitors.base import State
from oodguard._monitors.incident import Incident, Resolution
from oodguard._monitors.tracker import News
from oodguard._records import Period
from oodguard._store import incidents
from oodguard._usecases.incidents import record
from oodguard._usecases.workspace import Workspace

log = logging.getLogger(__name__)

Track = Literal["main", "replay"]
TRACKS: tuple[Track, ...] = ("main", "replay")

OVER_AFTER = timedelta(hours=2)
"""Harm is over once the app's traffic has gone on this long past it. Hourly uploads fit within."""
# The monitors find most changes in fewer calls, and would have claimed the incident.
_CALLS_TO_CLEAR = 500


def fresh_tracks() -> State:
    return {track: {"incidents": {}} for track in TRACKS} | {"unclaimed": {}}


def leave_unclaimed(state: State, key: int, seen_until: float, *, going_on: bool) -> None:
    """One that may be going on needs calls as well as time to clear it."""
    rows = state["main"].get("rows", 0) + _CALLS_TO_CLEAR if going_on else 0
    state["unclaimed"][str(key)] = {"seen_until": seen_until, "cleared_at_row": rows}


@dataclass(frozen=True, slots=True)
class Reconciler:
    workspace: Workspace
    connection: Connection
    state: State
    now: datetime

    def apply(self, track: Track, news: News, *, may_page: bool) -> None:
        if not may_page:
            news = replace(news, incident=replace(news.incident, severity="ticket"))
        claims, number = self.state[track]["incidents"], str(news.episode.number)
        if number not in claims:
            if twin := self._twin(track, news, may_page):
                self._widen(twin, news)
                if self._may_claim(track, twin):
                    self._claim(track, number, twin.id)
            else:
                opened = record(self.workspace, self.connection, None, news.incident, self.now)
                claims[number] = opened.id
                log.info("App %r has a new incident, %d: %s.", opened.app, opened.id, opened.kind)
        if number in claims and (old := self._unresolved(claims[number])):
            new = news.applied_to(old)
            record(self.workspace, self.connection, old, new, self.now, news.new_harm)
        if news.episode.resolved_row:
            claims.pop(number, None)

    def end(self, key: int, time: datetime, row: int | None, resolution: Resolution) -> None:
        if old := self._unresolved(key):
            time = max(time, old.opened_at)
            ended = replace(old, resolved_at=time, resolved_row=row, resolution=resolution)
            record(self.workspace, self.connection, old, ended, self.now)

    def clear_unclaimed(self, clock: float) -> None:
        for key, left in list(self.state["unclaimed"].items()):
            over = clock - left["seen_until"] > OVER_AFTER.total_seconds()
            if over and self.state["main"].get("rows", 0) >= left["cleared_at_row"]:
                del self.state["unclaimed"][key]
                time = datetime.fromtimestamp(left["seen_until"], UTC)
                self.end(int(key), time, None, "recovered")

    def _twin(self, track: Track, news: News, may_page: bool) -> Incident | None:
        """The stored incident that is the same change. One that has ended cannot take a page."""
        found = news.incident
        period = Period(found.onset - OVER_AFTER, news.as_of + OVER_AFTER)
        for each in incidents.during(self.connection, found.app, period)[::-1]:
            if each.kind != found.kind or each.id in self.state[track]["incidents"].values():
                continue
            if not each.resolved_at or (track == "replay" and not may_page):
                return incidents.find(self.connection, each.id, lock=True)
        return None

    def _widen(self, twin: Incident, news: News) -> None:
        """This track may have seen more of it, which tells nobody anything new."""
        if news.incident.onset < twin.onset:
            twin = replace(twin, onset=news.incident.onset, onset_row=news.incident.onset_row)
        if twin.resolved_at and twin.resolved_at < news.as_of:
            twin = replace(twin, resolved_at=news.as_of, resolved_row=news.resolved_place)
        incidents.update(self.connection, twin)

    def _may_claim(self, track: Track, twin: Incident) -> bool:
        """What `main` has, it keeps, since only it can see the recovery."""
        return not twin.resolved_at and (track == "main" or str(twin.id) in self.state["unclaimed"])

    def _claim(self, track: Track, number: str, key: int) -> None:
        self.state["unclaimed"].pop(str(key), None)
        replayed = self.state["replay"]["incidents"]
        for other in [other for other, claimed in replayed.items() if claimed == key]:
            del replayed[other]
        self.state[track]["incidents"][number] = key

    def _unresolved(self, key: int) -> Incident | None:
        """Read again under a lock, since someone may just have acted on it."""
        found = incidents.find(self.connection, key, lock=True)
        return found if found and not found.resolved_at else None
