"""From scored traces to news of incidents: the whole path that the worker and `backtest` share.

A trace has a *place*, such as its position in the store or its line in a file. Traces are read in
order of time, whatever their places, and the engine knows them by *rows* that count up as it reads.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Protocol

import numpy as np

from oodguard._core.scored import Scored
from oodguard._drift.episodes.describe import describe
from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.episodes.episodes import Change, Episode
from oodguard._drift.episodes.worsening import worsening
from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.observer import Observer
from oodguard._drift.monitors.registry import entry_of, symptom_of
from oodguard._drift.monitors.turns import REPEAT
from oodguard._incidents.incident import Incident
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.kept import kept_for_monitors

_MOST_DESCRIBED = 3_000
"""The figures of a longer incident are those of this many of its calls."""
_LEAD_IN = 300
"""The calls before the onset that an incident is compared with."""
REMEMBERED = _MOST_DESCRIBED + _LEAD_IN
"""How many traces before the batch being read a stream may be asked for."""
OVER_AFTER = timedelta(hours=2)
"""Harm is over once the app's traffic has gone on this long past it. Hourly uploads fit within."""

Missed = Mapping[str, int] | None
"""Given where the traffic is read in two parts, which then have half of the budget each. By
session, it has how many earlier calls went to the other part."""


class Stream(Protocol):
    """The traces that have been read, by place. Some may since have been deleted."""

    def at(self, places: Collection[int]) -> Mapping[int, Scored]: ...

    def time_of(self, place: int) -> datetime: ...


@dataclass(frozen=True, slots=True)
class News:
    """An incident has opened, changed or resolved."""

    episode: Episode
    incident: Incident
    """As it now stands."""
    as_of: datetime
    """The time of the last trace that it takes account of."""
    last_shown: datetime
    """That of the last trace that showed the change."""
    spacing: timedelta
    """The mean time between calls while it showed."""
    new_harm: Incident | None = None
    """A harm that has just joined it or spread, described as if it stood alone."""
    resolved_place: int | None = None

    def applied_to(self, known: Incident) -> Incident:
        if self.episode.resolved_row is None:
            return known.updated(self.incident)
        # The last calls of a long incident are mostly those of its recovery.
        short = self.episode.resolved_row - self.episode.onset_row <= _MOST_DESCRIBED
        return replace(
            known.updated(self.incident) if short else known,
            resolved_at=max(self.as_of, known.opened_at),
            resolved_row=self.resolved_place,
            resolution="recovered",
        )


class Tracker:
    def __init__(
        self, app: str, version: int, baseline: FittedBaseline, *, budget: float, provisional: bool
    ) -> None:
        self.app, self.version, self.budget, self.provisional = app, version, budget, provisional
        self.observer = Observer(baseline)
        self.engine = _engine(baseline, budget, provisional=provisional)

    def advance(
        self, state: State, scored: Mapping[int, Scored], stream: Stream, missed: Missed = None
    ) -> list[News]:
        """Reads the next traces, by place, into `state`."""
        if not scored:
            return []
        changes = _merged(self.read(state, scored, missed))
        news = [self._news_of(state, change, stream) for change in changes]
        news += self._refreshed(state, stream)
        beginnings = (r for e in self.engine.open_episodes(state) for r in (e.onset_row, e.row))
        state["kept_places"] = {str(row): _place(state, row) for row in beginnings}
        state["places"] = state["places"][-REMEMBERED:]
        return news

    def read(
        self, state: State, scored: Mapping[int, Scored], missed: Missed = None
    ) -> list[Change]:
        """As `advance`, without putting anything into words."""
        first = state.get("rows", 0) + 1
        state |= {"rows": first - 1 + len(scored), "places": [*state.get("places", ()), *scored]}
        calls = self.observer.observe(list(scored.values()), range(first, first + len(scored)))
        calls = self.engine.with_turns(state, calls)
        if missed:
            # Or a session that came over from the other part would seem to have just begun.
            more = np.array([missed.get(each.trace.session or "", 0) for each in scored.values()])
            calls = replace(calls, turns=calls.turns + more * (calls.turns != REPEAT))
        changes = self.engine.read(state, calls, share=1 if missed is None else 1 / 2)
        return [*changes, *self._worsened(state, calls)]

    def _worsened(self, state: State, calls: Observations) -> Iterator[Change]:
        """Only outright faults: whether a call shows one is a fact, and needs no baseline."""
        known, state["spread"] = state.get("spread", {}), {}
        for episode in self.engine.open_episodes(state):
            for signal in (each for each in episode.up if entry_of(each).outright):
                key = f"{episode.number} {signal}"
                spread = state["spread"][key] = known.get(key, {})
                since = calls[calls.rows >= episode.signals[signal]]
                shown = symptom_of(signal).shows(since, since, self.observer.usual.seen)
                if worse := worsening(spread, since, shown):
                    onset, row = worse
                    finding = SignalChange(signal, row, onset)
                    yield Change("raised", row, episode, finding)

    def latest_news(self, state: State, episode: Episode, stream: Stream) -> News:
        return self._news(state, episode, state["rows"], stream)

    def _news_of(self, state: State, change: Change, stream: Stream) -> News:
        episode, row = change.episode, change.row
        news = self._news(state, episode, row, stream)
        if change.event == "resolved":
            return replace(news, resolved_place=_place(state, row))
        state.setdefault("described", {})[str(episode.number)] = row - episode.lead_onset
        if change.new_harm:
            alone = episode.as_seen_by(change.new_harm)
            return replace(news, new_harm=self._news(state, alone, row, stream).incident)
        return news

    def _refreshed(self, state: State, stream: Stream) -> Iterator[News]:
        """An incident opens on little evidence, so its figures follow as that grows."""
        known, state["described"] = state.get("described", {}), {}
        for episode in self.engine.open_episodes(state):
            before, length = known.get(str(episode.number), 0), state["rows"] - episode.lead_onset
            grown = before < _MOST_DESCRIBED and length >= 1.25 * before
            state["described"][str(episode.number)] = length if grown else before
            if grown:
                yield self.latest_news(state, episode, stream)

    def _news(self, state: State, episode: Episode, row: int, stream: Stream) -> News:
        first = max(episode.onset_row, row - _MOST_DESCRIBED) - _LEAD_IN
        first = max(first, state["rows"] - len(state["places"]) + 1)
        places = {each: _place(state, each) for each in range(first, row + 1)}
        stored = stream.at(places.values())
        around = {each: stored[place] for each, place in places.items() if place in stored}
        onset_row, last_row, evidence, new_traffic = describe(episode, around, self.observer)
        onset, opening = _place(state, onset_row), _place(state, episode.row)
        opened_at = stream.time_of(opening)
        incident = Incident(
            app=self.app,
            kind=episode.kind,
            severity=episode.severity,
            baseline=self.version,
            onset=min(stream.time_of(onset), opened_at),
            opened_at=opened_at,
            onset_row=onset,
            row=opening,
            evidence=replace(evidence, examples=tuple(places[r] for r in evidence.examples)),
            new_traffic=new_traffic,
        )
        as_of, last_shown = (stream.time_of(_place(state, each)) for each in (row, last_row))
        spacing = (last_shown - incident.onset) / max(last_row - onset_row, 1)
        return News(episode, incident, as_of, last_shown, spacing)


@kept_for_monitors
def _engine(baseline: FittedBaseline, budget: float, *, provisional: bool) -> MonitorEngine:
    return MonitorEngine(Observer(baseline).usual, budget=budget, provisional=provisional)


def _place(state: State, row: int) -> int:
    """Beyond the rows that are remembered, places are taken to have risen by one a row."""
    places: list[int] = state["places"]
    index: int = row - state["rows"] - 1 + len(places)
    if index >= 0:
        return places[index]
    return int(state.get("kept_places", {}).get(str(row), max(places[0] + index, 1)))


def _merged(changes: Sequence[Change]) -> list[Change]:
    """What joins an episode before anyone has heard of it is part of its first news."""
    merged: list[Change] = []
    openings: dict[int, int] = {}
    for change in changes:
        number = change.episode.number
        if change.event == "opened":
            openings[number] = len(merged)
        if change.event in ("raised", "joined") and number in openings:
            merged[openings[number]] = Change("opened", change.row, change.episode)
        else:
            merged.append(change)
    return merged
