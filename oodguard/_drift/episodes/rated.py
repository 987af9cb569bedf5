"""From ratings to news of incidents: the path that the worker and `backtest` share.

Ratings come in no order, days after their calls, and what is usual for them may be in no baseline.
So they have episodes of their own, which outlive a baseline that does not accept them.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Literal

from oodguard._drift.episodes.describe import suspects
from oodguard._drift.episodes.tracker import OVER_AFTER, Stream, Tracker
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.level import STRETCH, Level, Reading, Shift, mean
from oodguard._drift.monitors.registry import RATINGS_SHARE
from oodguard._incidents.harm import SATURATED
from oodguard._incidents.incident import NEXT_STEPS, Evidence, Incident
from oodguard._scoring.rated import CallsBetween, Rated, usual_ratings
from oodguard._scoring.ratings import Series

# For each app. Each has a state of up to some hundred kilobytes.
_MOST_SCORES = 40
# Reviewers are days behind the traffic, but a fault of weeks ago wakes nobody.
_LATEST = timedelta(days=7)
# Well over a month, so that a score from a monthly job is not taken for retired.
_RETIRED = timedelta(days=90)
_EXAMPLES = 5
# Enough calls to tell which model or tag stands out.
_MOST_COMPARED = 100


@dataclass(frozen=True, slots=True)
class RatedNews:
    number: str
    """Of the episode."""
    incident: Incident | None
    """As it now stands. None where only `moved` is new."""
    moved: tuple[str, ...]
    resolved: tuple[datetime, int | None, Literal["recovered", "new_baseline"]] | None = None

    def applied_to(self, known: Incident | None) -> Incident:
        incident = (
            known.updated(self.incident) if known and self.incident else known or self.incident
        )
        assert incident, "the first news of an episode has one"
        incident = replace(incident, evidence=replace(incident.evidence, moved=self.moved))
        if not self.resolved:
            return incident
        time, place, how = self.resolved
        time = max(time, incident.opened_at)
        return replace(incident, resolved_at=time, resolved_row=place, resolution=how)


class RatedTracker:
    """Changes `state`, which starts empty and stays fit for JSON. `tracker` is the calls' own."""

    def __init__(self, tracker: Tracker, state: State) -> None:
        self._tracker, self._baseline, self._state = tracker, tracker.observer.baseline, state
        self.usual = usual_ratings(self._baseline)
        self._levels: dict[str, State] = state.setdefault("series", {})
        self.episodes: dict[str, State] = state.setdefault("episodes", {})
        """The open ones, by number."""

    def advance(
        self, rated: Sequence[Rated], stream: Stream, calls: CallsBetween
    ) -> list[RatedNews]:
        news = [*self._meet_the_baseline()]
        by_series = defaultdict(list)
        for each in rated:
            # Probes have a monitor in their daily set, and speak here only of an incident's harm.
            if each.series.rater != "probe":
                by_series[each.series].append(each)
        if rated:
            self._retire(min(each.time for each in rated) - _RETIRED)
        levels = {each: level for each in by_series if (level := self._level(each, by_series))}
        shifts: list[Shift] = []
        for series, level in levels.items():
            shifts += level.read(by_series[series], self._share(series), calls)
        shifts.sort(key=lambda shift: shift.at.point)
        return news + [self._take(shift, stream) for shift in shifts]

    def dismiss(self, number: str) -> None:
        for key in self.episodes.pop(number)["up"]:
            Level(_series(key), self._levels[key], self.usual).dismiss()

    def goes_on(self, number: str, newest: datetime | None) -> bool:
        """Not if only old calls' ratings show it. `newest` is the time of the app's newest call."""
        episode = self.episodes[number]
        levels = (Level(_series(key), self._levels[key], self.usual) for key in episode["up"])
        recent = not newest or newest - datetime.fromisoformat(episode["shown"]) <= _LATEST
        return recent and episode["current"] and not all(each.is_fading for each in levels)

    def _retire(self, before: datetime) -> None:
        """A score that is no longer sent gives up its place and its share of the budget."""
        for key, state in list(self._levels.items()):
            unheard = state.get("newest", math.inf) < before.timestamp()
            if unheard and _series(key).rater == "score" and not state.get("change"):
                del self._levels[key]

    def _level(self, series: Series, in_the_batch: Container[Series]) -> Level | None:
        if (key := _key(series)) not in self._levels and series.rater == "score":
            scores = [name for name in self._levels if _series(name).rater == "score"]
            if len(scores) >= _MOST_SCORES:
                # An app that makes up a name for each call must not crowd out its real scores.
                rarest = min(scores, key=lambda name: self._levels[name]["rows"])
                if self._levels[rarest]["usual"] or _series(rarest) in in_the_batch:
                    return None
                del self._levels[rarest]
        return Level(series, self._levels.setdefault(key, {}), self.usual)

    def _share(self, series: Series) -> float:
        """Half is for verdicts, however many scores there are."""
        is_verdict = series.rater == "verdict"
        alike = sum((_series(key).rater == "verdict") == is_verdict for key in self._levels)
        return self._tracker.budget * RATINGS_SHARE / 2 / alike

    def _meet_the_baseline(self) -> Iterator[RatedNews]:
        """A provisional one grows by itself, and so accepts nothing."""
        version = self._tracker.version
        known, self._state["baseline"] = self._state.get("baseline"), version
        if known in (None, version) or self._tracker.provisional:
            return
        for number, episode in list(self.episodes.items()):
            if all(self._accepts(_series(key), episode) for key in episode["up"]):
                for key in self.episodes.pop(number)["up"]:
                    del self._levels[key]
                time = datetime.fromisoformat(episode["shown"])
                yield RatedNews(number, None, _moved(episode), (time, None, "new_baseline"))
        for key, state in self._levels.items():
            if not state.get("change"):
                Level(_series(key), state, self.usual).take_the_baseline()

    def _accepts(self, series: Series, episode: State) -> bool:
        """Whether its own ratings are nearer the new level, or else its calls are of that time."""
        if len(given := self.usual.of(series)) >= STRETCH:
            usual, now = episode["up"][_key(series)]
            return bool(abs(mean(given) - now) < abs(mean(given) - usual))
        onset = datetime.fromisoformat(episode["onset"])
        return any(each.time and each.time >= onset for each in self._baseline.members)

    def _take(self, shift: Shift, stream: Stream) -> RatedNews:
        key, (time, place) = _key(shift.series), shift.at.point
        number = self._episode_for(shift)
        episode = self.episodes[number]
        if not shift.since:
            del episode["up"][key]
            if episode["up"]:
                return RatedNews(number, None, _moved(episode))
            del self.episodes[number]
            return RatedNews(number, None, _moved(episode), (time, place, "recovered"))
        episode["up"][key], episode["lines"][key] = [shift.usual, mean(shift.since)], _size(shift)
        episode["shown"] = max(each.point for each in shift.since)[0].isoformat()
        times = [each.seconds for each in shift.since]
        patience = max(OVER_AFTER.total_seconds(), (max(times) - min(times)) / 2)
        episode["current"] = shift.newest - max(times) <= patience
        incident = self._incident(shift, stream) if key == episode["lead"] else None
        return RatedNews(number, incident, _moved(episode))

    def _episode_for(self, shift: Shift) -> str:
        """Its own, or one of its kind that began at about the same time, or a new one."""
        for number, episode in self.episodes.items():
            if _key(shift.series) in episode["up"]:
                return number
        onset, opened = shift.since[0].point[0], shift.at.point[0]
        for number, episode in self.episodes.items():
            together = onset - (opened - onset) <= datetime.fromisoformat(episode["opened"])
            if together and _kind(_series(episode["lead"])) == _kind(shift.series):
                return number
        self._state["count"] = count = self._state.get("count", 0) + 1
        times = {"onset": onset.isoformat(), "opened": opened.isoformat()}
        self.episodes[str(count)] = times | {"lead": _key(shift.series), "up": {}, "lines": {}}
        return str(count)

    def _incident(self, shift: Shift, stream: Stream) -> Incident:
        """A ticket, until it is weighed."""
        kind, fitted = _kind(shift.series), self._baseline
        farthest = sorted(shift.since, key=lambda each: (-shift.sign * each.value, -each.row))
        beyond = [each for each in farthest if shift.sign * (each.value - shift.usual) > 0]
        affected, others = (
            stream.at([each.place for each in readings[:_MOST_COMPARED]])
            for readings in (beyond, shift.before[::-1])
        )
        usual = [each.trace for each in others.values()] or [
            *islice(fitted.members, _MOST_COMPARED)
        ]
        evidence = Evidence(
            size=_size(shift),
            involved=suspects([each.trace for each in affected.values()], usual, fitted),
            examples=tuple(each.place for each in beyond if each.place in affected)[:_EXAMPLES],
            next_step=NEXT_STEPS[kind],
        )
        (onset, onset_row), (opened_at, row) = sorted((shift.since[0].point, shift.at.point))
        return Incident(
            app=self._tracker.app,
            kind=kind,
            severity="ticket",
            baseline=self._tracker.version,
            onset=onset,
            opened_at=opened_at,
            onset_row=onset_row,
            row=row,
            evidence=evidence,
        )


def unwatched(state: State) -> Iterator[str]:
    """Why ratings that have arrived cannot open an incident, in sentences."""
    levels = {_series(key): own for key, own in state.get("series", {}).items()}
    for series, own in levels.items():
        if not own["usual"]:
            yield f"{series} has {own['rows']} of the {STRETCH} ratings that say what is usual"
        elif series.rater == "verdict" and mean([*map(Reading._make, own["usual"])]) >= SATURATED:
            yield f"{series} is nearly all of wrong answers, so send it for right ones too"
    if sum(series.rater == "score" for series in levels) >= _MOST_SCORES:
        yield f"only the first {_MOST_SCORES} scores are watched"


def _size(shift: Shift) -> str:
    now, count = mean(shift.since), len(shift.since)
    if shift.series.rater == "score":
        # A narrow score needs more figures to show that it has moved.
        digits = next((n for n in (2, 3, 4) if f"{now:.{n}g}" != f"{shift.usual:.{n}g}"), 5) + 1
        means = f"{now:.{digits}g}, usually {shift.usual:.{digits}g}"
        return f"The mean of {shift.series} is {means}; {count:,} calls"
    what = "wrong" if shift.series.rater == "verdict" else "disagree"
    counts = f"{round(now * count):,} of {count:,}"
    return f"{now:.0%} {what} by {shift.series}, usually {shift.usual:.0%}; {counts}"


def _moved(episode: State) -> tuple[str, ...]:
    return tuple(line for key, line in sorted(episode["lines"].items()) if key != episode["lead"])


def _kind(series: Series) -> str:
    return "wrong_answers" if series.rater == "verdict" else "score_drift"


def _key(series: Series) -> str:
    return " ".join(series)


def _series(key: str) -> Series:
    return Series._make(key.split(" ", 1))
