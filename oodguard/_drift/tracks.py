"""Reads a batch on the track that each trace's time belongs to, and says which news may page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import filterfalse

from oodguard._core.scored import Scored
from oodguard._drift.episodes.tracker import OVER_AFTER, News, Stream, Tracker
from oodguard._drift.monitors.arrivals import LATE_AFTER
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.rhythm import DAY
from oodguard._drift.reading_order import Split, is_deferred, is_late
from oodguard._drift.reconciling import Track
from oodguard._drift.store.monitor_states import Arrival
from oodguard._incidents.incident import Incident

Told = tuple[Track, News, bool]
"""A piece of news, and whether it may page."""

# A fault in a quarter of the calls spares this many in a row about one time in twenty.
_FEW_CALLS = 10


@dataclass(frozen=True, slots=True)
class Step:
    tracker: Tracker
    state: State
    stream: Stream
    evidence: Mapping[int, Scored]
    """The traces of the batch that count, by position."""
    newest: Callable[[], datetime | None]
    """Gives the time of the app's newest trace."""
    stretch_is_read: bool
    split: Split | None

    def read(
        self, batch: Sequence[Arrival], clock: float | None, unresolved: Sequence[Incident]
    ) -> tuple[list[Told], float | None]:
        """`clock` is the time that `main` has reached, which is given back as it now stands."""
        left_out, batch = [*filter(is_deferred, batch)], [*filterfalse(is_deferred, batch)]
        behind: list[Arrival] = []
        if not self.stretch_is_read and batch and not is_late(batch[-1]):
            clock = max(clock or 0, _seconds(batch[-1]))  # So that one track reads all the stretch.
        if clock is not None:
            # Calls from before an incident must not resolve it.
            claimed = self.state["main"]["incidents"].values()
            onsets = (min(i.onset.timestamp(), clock) for i in unresolved if i.id in claimed)
            start = max([clock - LATE_AFTER, *onsets])
            behind = [each for each in batch if each.time.timestamp() < start]
        ahead = batch[len(behind) :]
        self._move_replay(behind)
        told = self._read_on("main", ahead) + self._read_on("replay", behind)
        told += self._read_deferred(left_out, clock)
        return told, max([*filter(None, [clock]), *map(_seconds, ahead)], default=None)

    def _move_replay(self, batch: Sequence[Arrival]) -> None:
        """A stretch that does not follow the last says nothing of that one's episodes."""
        track = self.state["replay"]
        if not batch:
            return
        gap = _seconds(batch[0]) - track.get("clock", 0)
        if not track.get("untold"):
            if abs(gap) > DAY:
                track = self.state["replay"] = {"incidents": {}}
            elif gap < -LATE_AFTER:
                track |= {"incidents": {}, "ended": []}
                for episode in self.tracker.engine.open_episodes(track):
                    self.tracker.engine.dismiss(track, episode.number)
        track["clock"] = _seconds(batch[-1])

    def _read_on(self, name: Track, batch: Sequence[Arrival]) -> list[Told]:
        """What late traces show is *held*: it pages only once it is seen to be going on."""
        track, engine = self.state[name], self.tracker.engine
        if not (batch or track.get("untold")):
            return []
        missed = self.split.missed_by_sample if self.split and name == "main" else None
        news = self.tracker.advance(track, self._evidence_in(batch), self.stream, missed)
        still_open = engine.open_episodes(track)
        held = set(track.get("held", ()))
        if name == "replay" or any(map(is_late, batch)):
            held |= {each.episode.number for each in news}
            held |= {each.number for each in still_open if name == "replay"}
        # An incident opens when its end is known, or when there are no more late traces to read.
        live = name == "main" and batch and not is_late(batch[-1])
        track["untold"] = not (live or self.stretch_is_read)
        told: list[Told] = [
            (name, each, each.episode.number not in held)
            for each in news
            if each.episode.number not in held
            or each.episode.resolved_row
            or str(each.episode.number) in track["incidents"]
        ]
        track["held"] = []
        for episode in (each for each in still_open if each.number in held):
            goes_on = False
            if not track["untold"]:
                latest = self.tracker.latest_news(track, episode, self.stream)
                goes_on = self._is_recent(latest) and not engine.is_fading(track, episode)
                told.append((name, latest, goes_on))
            if track["untold"] or (episode.severity == "page" and not goes_on):
                track["held"].append(episode.number)
        return told

    def _read_deferred(self, batch: Sequence[Arrival], clock: float | None) -> list[Told]:
        """It never pages: `main` reads all the newest calls by now, and sees what goes on."""
        if not (split := self.split):
            return []
        track = self.state["deferred"]
        reached = _seconds(batch[0]) if batch else clock or 0
        if not track.get("untold") and reached - track.get("clock", reached) > LATE_AFTER:
            track = self.state["deferred"] = {"incidents": {}}  # That overload is over.
        if not (batch or track.get("untold")):
            return []
        evidence = self._evidence_in(batch)
        news = self.tracker.advance(track, evidence, self.stream, split.missed_by_deferred)
        news = [each for each in news if each.episode.resolved_row]
        track |= {"untold": split.more_to_come} | ({"clock": _seconds(batch[-1])} if batch else {})
        if not split.more_to_come:
            still_open = self.tracker.engine.open_episodes(track)
            news += [self.tracker.latest_news(track, each, self.stream) for each in still_open]
        return [("deferred", each, False) for each in news]

    def _evidence_in(self, batch: Sequence[Arrival]) -> dict[int, Scored]:
        return {e.position: self.evidence[e.position] for e in batch if e.position in self.evidence}

    def _is_recent(self, news: News) -> bool:
        """In thin traffic, hours may pass with only a call or two that happen not to show it."""
        patience = max(OVER_AFTER, _FEW_CALLS * news.spacing)
        return not (newest := self.newest()) or newest - news.last_shown <= patience


def _seconds(arrival: Arrival) -> float:
    """A host whose clock runs ahead must not make the others late."""
    return min(arrival.time, arrival.received).timestamp()
