"""Finds a lasting change in one series of ratings, on any scale and with no threshold to give.

Its marks are quantiles of the series' usual values, and `ExcessMonitor` tests them in each
direction. The usual values are the baseline's, and the series' own first ones of each hour.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from oodguard._core.intervals import upper_bound
from oodguard._drift.monitors import rhythm
from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.bets import STEPS_A_NAT
from oodguard._drift.monitors.excess import ExcessMonitor
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.observer import session_key
from oodguard._drift.monitors.pace import calls_a_month
from oodguard._drift.monitors.turns import REPEAT, count_turns
from oodguard._incidents.harm import SATURATED
from oodguard._scoring.measures.base import Excess
from oodguard._scoring.measures.table import Floats, Table
from oodguard._scoring.rated import CallsBetween, Point, Rated, UsualRatings
from oodguard._scoring.ratings import Series

STRETCH = 50
"""In ratings: the fewest that say what is usual, and how often more are added to those."""

_SIGNS = {"up": 1, "down": -1}
# They bound the state. More would tighten the bound on a rate by under a point.
_MOST_USUAL, _MOST_RECENT = 1_000, 500
# Of each hour of a weekday and of the weekend: about a hundred for each of the rhythm's slots.
_USUAL_AN_HOUR = 35
# Of the baseline's. It leaves room to learn what share of live calls get a verdict.
_MOST_GIVEN = 800
# A shift of the whole distribution shows most at the first, and a few bad calls at the last.
_TAILS = (0.5, 0.2, 0.05)
# With more evidence of a change than this, in nats, no rating is taken for usual.
_CALM = 3
# The chances among which that of an ordinary call is looked for.
_LAST_CHANCES = 32
# Volunteered verdicts that differ for this long, with no more of them wrong, have a new habit.
_NEW_HABIT = 200
# It is looked at again at each stretch, for as long as users report only the bad answers.
_SURE = 0.9999


class Reading(NamedTuple):
    row: int
    """Counts the series' readings."""
    value: float
    place: int
    seconds: float
    session: int
    turn: int

    @property
    def point(self) -> Point:
        return datetime.fromtimestamp(self.seconds, UTC), self.place


@dataclass(frozen=True, slots=True)
class Shift:
    """A series has moved, is still where it moved to, or has come back."""

    series: Series
    at: Reading
    since: Sequence[Reading] = ()
    """From the onset on, or the newest of those. Empty once it has come back."""
    before: Sequence[Reading] = ()
    usual: float = 0.0
    """The mean."""
    sign: int = 1
    newest: float = 0.0
    """The time of the newest call that the series has rated, which may be none of `since`."""


class Level:
    """Changes `state` in place. How the ratings are cut into batches changes nothing."""

    def __init__(self, series: Series, state: State, baseline: UsualRatings) -> None:
        self._series, self._state, self._baseline = series, state, baseline
        if not state:
            state |= {"rows": 0, "adopted": 0, "recent": [], "signals": {}}
            state |= {"usual": [], "on_trial": {}}
            self.take_the_baseline()

    @property
    def is_watched(self) -> bool:
        return bool(self._state["usual"])

    @property
    def is_fading(self) -> bool:
        return any(each.get("fading") for each in self._state["signals"].values())

    def take_the_baseline(self) -> None:
        """For what is usual, if it has enough of this series."""
        if len(given := self._baseline.of(self._series)) < STRETCH:
            return
        sessions = np.array([session_key(each.session) for each in given])
        turns = count_turns({}, sessions, np.arange(len(given)), len(set(sessions)))
        picked = np.random.default_rng(0).permutation(len(given))[:_MOST_GIVEN].tolist()
        usual = [_reading(0, given[n], int(turns[n])) for n in picked]
        wrong = sum(each.value for each in given)
        self._state |= {"usual": [*map(list, usual)], "per_call": [wrong, self._baseline.calls]}
        self._state |= {"has_its_own": False, "on_trial": {}}

    def dismiss(self) -> None:
        """Drops the evidence. A change that goes on is found anew."""
        self._state |= {"signals": {}, "change": None, "adopted": self._state["rows"]}

    def read(self, rated: Sequence[Rated], share: float, calls: CallsBetween) -> Iterator[Shift]:
        """`share` is the false alarms that it may raise in a month."""
        state, good = self._state, rated[-1].good
        both = self._series.rater == "score" and not good
        ways = [*_SIGNS] if both else ["down" if good == "high" else "up"]
        readings, rarity = self._counted(self._as_if_uniform(rated), share / len(ways))
        monitors, fitted_to, done = [], None, 0
        while done < len(readings):
            part = slice(done, done + STRETCH - state["rows"] % STRETCH)
            stretch, done = readings[part], part.stop
            state["rows"] = stretch[-1].row
            state["recent"] += map(list, stretch)
            usual, on_trial = state["usual"], state["on_trial"]
            if usual and (usual, on_trial) != fitted_to:
                fitted_to = usual, on_trial
                monitors = [_monitor(usual + on_trial.get(way, []), way) for way in ways]
            calls_read = _observed(stretch), np.ones(len(stretch), np.bool_), rarity[part]
            found = [each for one in monitors for each in one.update(state["signals"], *calls_read)]
            for each in sorted(found, key=lambda each: each.row):
                yield from self._turn(each, calls, may_be_a_rhythm=both)
            if state["rows"] % STRETCH == 0:
                yield from self._take_stock(calls)

    def _as_if_uniform(self, rated: Sequence[Rated]) -> list[Rated]:
        """Drops some of the calls that a sample favours, until they are no likelier than others.

        The lower quartile of the latest chances is an ordinary call's, since at most half of any
        sample is favoured.
        """
        chances, kept = self._state.setdefault("chances", []), []
        for each in rated:
            chances[:] = [*chances, each.chance][-_LAST_CHANCES:]
            # Knuth's multiplicative hash spreads even consecutive places.
            draw = each.place * 2_654_435_761 % 2**32 / 2**32
            if draw * each.chance < sorted(chances)[len(chances) // 4]:
                kept.append(each)
        return kept

    def _counted(self, rated: Sequence[Rated], share: float) -> tuple[list[Reading], Floats]:
        """Without the retries, and with the threshold for each."""
        state, stock = self._state, self._baseline.stock_prompts
        sessions = np.array([session_key(each.session) for each in rated], np.int64)
        prompts = np.array([each.place if stock else each.prompt for each in rated], np.int64)
        turns = count_turns(state.setdefault("turns", {}), sessions, prompts, self._baseline.calls)
        seconds = np.array([each.time.timestamp() for each in rated])
        paces = calls_a_month(state.setdefault("pace", {}), seconds)
        counted = np.flatnonzero(turns != REPEAT)
        rows = enumerate(counted.tolist(), state["rows"] + 1)
        readings = [_reading(row, rated[n], int(turns[n])) for row, n in rows]
        return readings, np.log(paces[counted] / share)

    def _turn(
        self, found: SignalChange, calls: CallsBetween, *, may_be_a_rhythm: bool
    ) -> Iterator[Shift]:
        """A signal has gone up, or with no onset has come down.

        What is known to be harm is never taken for a rhythm, or it would page only the first time.
        """
        way, row, onset = found.signal, found.row, found.onset_row
        change = self._state.get("change")
        if change and (onset or change["way"] == way):
            self._state |= {"change": None, "adopted": row}
            (last,) = self._recent(row - 1, row)
            if may_be_a_rhythm:
                self._try_as_a_rhythm(change["way"], change["held"], last)
            if change["told"]:
                yield Shift(self._series, last)
        if onset:
            self._state["change"] = {"way": way, "onset": onset, "told": False, "held": []}
            self._hold(self._recent(onset - 1, row - row % STRETCH))
            yield from self._tell(row, calls)

    def _take_stock(self, calls: CallsBetween) -> Iterator[Shift]:
        state, row = self._state, self._state["rows"]
        signals = state["signals"].values()
        if not (change := state.get("change")):
            evidence = max((max(each["sums"]) for each in signals), default=0)
            if evidence < _CALM * STEPS_A_NAT and not any(each["up"] for each in signals):
                # The newest may be of a change that has yet to show.
                self._adopt(self._recent(state["adopted"], row - STRETCH * self.is_watched), calls)
        else:
            self._hold(self._recent(row - STRETCH, row))
            if not self.is_fading:
                yield from self._tell(row, calls)
                if not change["told"] and row - change["onset"] >= _NEW_HABIT:
                    self._learn_the_new_habit(self._recent(change["onset"], row), calls)
        state["newest"] = self._newest(row)
        del state["recent"][:-_MOST_RECENT]

    def _adopt(self, readings: Sequence[Reading], calls: CallsBetween) -> None:
        """Takes them for usual. It stops at a limit, so that a slow slide is not followed."""
        state = self._state
        if not readings:
            return
        usual, state["adopted"] = _evenly(state["usual"] + [*map(list, readings)]), readings[-1].row
        if usual == state["usual"]:
            return
        on_trial = {way: _of_unknown_hours(each, usual) for way, each in state["on_trial"].items()}
        state |= {"usual": usual, "on_trial": on_trial}
        if self._series.is_volunteered:
            wrong, among = state["per_call"] if state.get("has_its_own") else (0, 0)
            more = sum(each.value for each in readings), _calls_among(readings, calls)
            state["per_call"] = [wrong + more[0], among + more[1]]
        state["has_its_own"] = True

    def _hold(self, readings: Sequence[Reading]) -> None:
        change = self._state["change"]
        held = change["held"] + [*map(list, readings)]
        change["held"] = _of_unknown_hours(held, self._state["usual"])

    def _try_as_a_rhythm(self, way: str, held: list[list[float]], last: Reading) -> None:
        """A change that came and went within a day, in hours of which little is known, may be what
        those hours are like. Its own direction takes it for usual until they have been calm."""
        if held and last.seconds - Reading._make(held[0]).seconds < rhythm.DAY:
            on_trial = self._state["on_trial"]
            tried = _of_unknown_hours(on_trial.get(way, []) + held, self._state["usual"])
            self._state["on_trial"] = on_trial | {way: tried}

    def _learn_the_new_habit(self, readings: Sequence[Reading], calls: CallsBetween) -> None:
        """Reports of nothing but bad answers can still outnumber those of a judged baseline."""
        if self._state.get("has_its_own") or mean(readings) < SATURATED:
            self.dismiss()
            self._state |= {"usual": [], "on_trial": {}, "has_its_own": False}
            self._adopt(readings, calls)

    def _tell(self, row: int, calls: CallsBetween) -> Iterator[Shift]:
        change = self._state["change"]
        since, before = self._recent(change["onset"] - 1, row), self._recent(0, change["onset"] - 1)
        if change["told"] or not self._series.is_volunteered or self._are_more_wrong(since, calls):
            change["told"] = True
            usual = mean([*map(Reading._make, self._state["usual"])])
            sign = _SIGNS[change["way"]]
            yield Shift(self._series, since[-1], since, before, usual, sign, self._newest(row))

    def _are_more_wrong(self, since: Sequence[Reading], calls: CallsBetween) -> bool:
        """Among all calls. Among the judged ones, it is enough that fewer right ones are sent."""
        wrong, usual_calls = self._state["per_call"]
        among = _calls_among(since, calls)
        independent = among * len({each.session or -each.row for each in since}) / len(since)
        least = 1 - upper_bound(1 - mean(since) * len(since) / among, independent, _SURE)
        return least > upper_bound(wrong / usual_calls, usual_calls)

    def _newest(self, row: int) -> float:
        times = (each.seconds for each in self._recent(row - STRETCH, row))
        return float(max(self._state.get("newest", 0), *times))

    def _recent(self, after: int, until: int) -> list[Reading]:
        return [Reading._make(each) for each in self._state["recent"] if after < each[0] <= until]


def mean(readings: Sequence[Reading] | Sequence[Rated]) -> float:
    # Divided first, since a score may be as large as a float can be.
    return sum(each.value / len(readings) for each in readings)


def _evenly(usual: list[list[float]]) -> list[list[float]]:
    """The first of each hour, so that a busy series' first minutes do not stand for its week."""
    if len(usual) <= _MOST_USUAL:
        return usual
    hours = _hours(usual)
    return _up_to(max(_USUAL_AN_HOUR, _MOST_USUAL // len(set(hours))), usual, hours, Counter())


def _of_unknown_hours(readings: list[list[float]], usual: list[list[float]]) -> list[list[float]]:
    return readings and _up_to(_USUAL_AN_HOUR, readings, _hours(readings), Counter(_hours(usual)))


def _up_to(
    most: int, readings: list[list[float]], hours: list[int], counts: Counter[int]
) -> list[list[float]]:
    kept = []
    for reading, hour in zip(readings, hours, strict=True):
        counts[hour] += 1
        kept += [reading] * (counts[hour] <= most)
    return kept


def _hours(readings: Sequence[Sequence[float]]) -> list[int]:
    times = np.array([Reading._make(each).seconds for each in readings])
    return [*map(int, rhythm.hours(times))]


def _calls_among(readings: Sequence[Reading], calls: CallsBetween) -> int:
    points = [each.point for each in readings]
    return max(calls(min(points), max(points)), len(points))


def _reading(row: int, rated: Rated, turn: int) -> Reading:
    seconds = rated.time.timestamp()
    return Reading(row, rated.value, rated.place, seconds, session_key(rated.session), turn)


def _observed(readings: Sequence[Sequence[float]]) -> Observations:
    rows, values, _, seconds, sessions, turns = np.array(readings, np.float64).T
    return replace(
        Observations.of(Table({"value": values}, np.arange(len(rows)))),
        rows=rows.astype(np.int64),
        times=np.where(seconds, seconds, np.nan),
        sessions=sessions.astype(np.int64),
        turns=turns.astype(np.int64),
    )


def _monitor(usual: Sequence[Sequence[float]], way: str) -> ExcessMonitor:
    seen, sign = _observed(usual), _SIGNS[way]
    marks = _marks(sign * seen.columns["value"])
    test = Excess(
        column="value", sign=sign, marks=marks, common=True, floor=0.01, by_topic=False, swings=True
    )
    units = np.where(seen.sessions, seen.sessions, -1 - np.arange(len(seen)))
    return ExcessMonitor(Usual(seen, units), {way: test})


def _marks(values: Floats) -> list[float]:
    """None is the largest value, which nothing on a closed scale passes, unless all are alike.

    >>> _marks(np.arange(100.0)), _marks(np.r_[np.zeros(85), np.ones(15)]), _marks(np.ones(9))
    ([49.0, 79.0, 94.0], [0.0], [1.0])
    """
    distinct = np.unique(values)
    quantiles = np.quantile(values, 1 - np.array(_TAILS), method="lower")
    return sorted({*np.minimum(quantiles, distinct[-2:][0]).tolist()})
