"""Keeps the stored incidents in step with what the monitors find.

An app has three *tracks*, each with a state of the monitors. `main` reads its traffic as time goes
forward, `replay` what arrives from before the time that `main` has reached, and `deferred` what a
sample left out. All may see one change, which must be one incident. An incident that `main` has no
episode for might never see another call, so it has an *expiry*: it ends when enough of `main`'s
traffic has not shown it.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from sqlalchemy import Connection

from oodguard._core.workspace import Workspace
from oodguard._drift.episodes.episodes import family
from oodguard._drift.episodes.tracker import OVER_AFTER, News
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.registry import entry_of
from oodguard._incidents.incident import Incident, Resolution, precedence
from oodguard._incidents.incidents import record
from oodguard._incidents.store import incidents
from oodguard._incidents.stored_harm import Scales
from oodguard._trace.records import Period

log = logging.getLogger(__name__)

Track = Literal["main", "replay", "deferred"]
TRACKS: tuple[Track, ...] = ("main", "replay", "deferred")

# The monitors find most changes in fewer calls, and would have claimed the incident.
_CALLS_TO_CLEAR = 500
# It bounds the state. Far fewer incidents end within one that lasts.
_MOST_ENDED = 50
# Two parts of one stream place a change within seconds, or at the two sides of a skipped stretch.
_SAME_TIME = timedelta(minutes=5)


def fresh_tracks() -> State:
    return {track: {"incidents": {}} for track in TRACKS} | {"expiries": {}}


def set_expiry(
    state: State, incident: Incident, last_shown: float, signals: Collection[str] | None = None
) -> None:
    """A page takes calls as well as time. `signals` are those that people have been told of."""
    replies = state["main"].get("replies", 0) + _CALLS_TO_CLEAR * (incident.severity == "page")
    expiry = {"last_shown": last_shown, "replies": replies, "signals": signals and [*signals]}
    state["expiries"][str(incident.id)] = expiry


@dataclass(frozen=True, slots=True)
class Reconciler:
    workspace: Workspace
    connection: Connection
    state: State
    scales: Scales
    now: datetime

    def apply(self, track: Track, news: News, *, may_page: bool) -> None:
        if not may_page:
            news = replace(news, incident=replace(news.incident, severity="ticket"))
        claims, number = self.state[track]["incidents"], str(news.episode.number)
        goes_on = may_page and not news.episode.resolved_row
        if number not in claims:
            if track == "deferred" and self._date_back(news):
                return
            if twin := track != "deferred" and self._twin(track, news, may_page):
                self._widen(twin, news)
                if self._may_claim(track, twin, news):
                    self._claim(track, number, twin.id)
            else:
                new = self.scales.weigh(self.connection, news.incident, may_page=goes_on)
                opened = record(self.workspace, self.connection, None, new, self.now)
                claims[number] = opened.id
                log.info("App %r has a new incident, %d: %s.", opened.app, opened.id, opened.kind)
        if number in claims and (old := self._unresolved(claims[number])):
            new = news.applied_to(old)
            if new.kind == "model_swap" and precedence(old.kind) < precedence(new.kind):
                # The other track has seen its harm.
                new = replace(new, kind=old.kind, evidence=old.evidence)
            new = self.scales.weigh(self.connection, new, may_page=goes_on)
            record(self.workspace, self.connection, old, new, self.now, news.new_harm)
            if track != "main":
                set_expiry(self.state, new, news.last_shown.timestamp(), news.episode.signals)
        if news.episode.resolved_row and (key := claims.pop(number, None)):
            self.state["expiries"].pop(str(key), None)
            ended = self.state[track].get("ended", [])
            self.state[track]["ended"] = [*ended, key][-_MOST_ENDED:]

    def end(self, key: int, time: datetime, row: int | None, resolution: Resolution) -> None:
        if old := self._unresolved(key):
            time = max(time, old.opened_at)
            ended = replace(old, resolved_at=time, resolved_row=row, resolution=resolution)
            record(self.workspace, self.connection, old, ended, self.now)

    def end_expired(self, clock: float) -> None:
        for key, expiry in list(self.state["expiries"].items()):
            over = clock - expiry["last_shown"] > OVER_AFTER.total_seconds()
            if over and self.state["main"].get("replies", 0) >= expiry["replies"]:
                del self.state["expiries"][key]
                time = datetime.fromtimestamp(expiry["last_shown"], UTC)
                self.end(int(key), time, None, "recovered")

    def _date_back(self, news: News) -> bool:
        """Whether an incident has told of it. Deferred traces may move its onset, and no more."""
        found = news.incident
        period = Period(found.onset - _SAME_TIME, news.last_shown + _SAME_TIME)
        for each in incidents.during(self.connection, found.app, period):
            as_grave = precedence(each.kind) <= precedence(found.kind)
            if each.row and as_grave and family(each.kind) == family(found.kind):
                known = incidents.find(self.connection, each.id, lock=True)
                if known and found.onset < known.onset:
                    earlier = replace(known, onset=found.onset, onset_row=found.onset_row)
                    incidents.update(self.connection, earlier)
                return True
        return False

    def _twin(self, track: Track, news: News, may_page: bool) -> Incident | None:
        """The stored incident that is the same change. One that has ended cannot take a page."""
        found = news.incident
        period = Period(found.onset - OVER_AFTER, news.as_of + OVER_AFTER)
        # Two episodes of one reading are two changes, even where they overlap.
        own = {*self.state[track]["incidents"].values(), *self.state[track].get("ended", ())}
        for each in incidents.during(self.connection, found.app, period)[::-1]:
            # One with no row is of the daily probes, which open and end their own.
            if each.id in own or not each.row:
                continue
            same = each.kind == found.kind and not self._has_untold_harm(news, each)
            if not (same or self._is_one_swap(news, each)):
                continue
            if not each.resolved_at or (track == "replay" and not may_page):
                return incidents.find(self.connection, each.id, lock=True)
        return None

    def _is_one_swap(self, news: News, twin: Incident) -> bool:
        """A new model's name shows before its harm, so one track may know of only the name."""
        if twin.kind == "model_swap":
            return "model_swap" in news.episode.kinds and not twin.resolved_at
        told = self.state["expiries"].get(str(twin.id), {}).get("signals") or ()
        return news.incident.kind == "model_swap" and news.episode.lead in told

    def _has_untold_harm(self, news: News, twin: Incident) -> bool:
        told = self.state["expiries"].get(str(twin.id), {}).get("signals")
        return bool(told) and any(entry_of(s).outright for s in news.episode.signals.keys() - told)

    def _widen(self, twin: Incident, news: News) -> None:
        """This track may have seen more of it, or that it is still going on."""
        found, wider = news.incident, twin
        if found.onset < twin.onset:
            wider = replace(wider, onset=found.onset, onset_row=found.onset_row)
        if twin.resolved_at:
            if twin.resolved_at < news.last_shown:
                wider = replace(wider, resolved_at=news.last_shown, resolved_row=None)
            incidents.update(self.connection, wider)
        else:
            if precedence(found.kind) < precedence(twin.kind):
                wider = replace(wider, kind=found.kind, evidence=found.evidence)
            wider = replace(wider, severity="page") if found.severity == "page" else wider
            record(self.workspace, self.connection, twin, wider, self.now)

    def _may_claim(self, track: Track, twin: Incident, news: News) -> bool:
        """What `main` has, it keeps. Nor may an older stretch end what a newer one has shown."""
        if twin.resolved_at or track == "main":
            return not twin.resolved_at
        expiry = self.state["expiries"].get(str(twin.id))
        return bool(expiry and news.last_shown.timestamp() >= expiry["last_shown"])

    def _claim(self, track: Track, number: str, key: int) -> None:
        self.state["expiries"].pop(str(key), None)
        for claims in (self.state[name]["incidents"] for name in TRACKS if name != "main"):
            for other in [other for other, claimed in claims.items() if claimed == key]:
                del claims[other]
        self.state[track]["incidents"][number] = key

    def _unresolved(self, key: int) -> Incident | None:
        """Read again under a lock, since someone may just have acted on it."""
        found = incidents.find(self.connection, key, lock=True)
        return found if found and not found.resolved_at else None
