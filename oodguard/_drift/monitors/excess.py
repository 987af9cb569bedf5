"""A sequential test that too many values are high, valid however often it is read.

It is a CUSUM of the log wealth of each of the `Bets`. A restart from a wealth of 1 adds at most
the stake `s` a call, so on usual traffic it takes (w - 1) / s calls on average to reach `w`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oodguard._drift.monitors import bounds, rhythm
from oodguard._drift.monitors.base import RELAPSE_ROWS, SignalChange, State
from oodguard._drift.monitors.bets import Bets
from oodguard._drift.monitors.cusum import STEPS_A_NAT, cusum
from oodguard._drift.monitors.observations import DEPTHS, Floats, Ints, Mask, Observations, Usual
from oodguard._incidents.incident import Kind

_LEAST_USUAL = 5

# A signal comes down once usual traffic is e**6 times as likely as the smallest change.
_RECOVERY = 6 * STEPS_A_NAT
# A call with no value counts a little, so that a signal with nothing to read comes down.
_SILENT_RECOVERY = _RECOVERY // 4_000
_MOST_RELAPSES = 4
_SLOW_ROWS = 120
_MOST_AT_ONCE = 8_192
# An abrupt end: half of one window of first turns show the change, and the next looks usual.
_WINDOW = 64
_ABRUPT_RECOVERY = STEPS_A_NAT


@dataclass(frozen=True, slots=True, kw_only=True)
class Signal:
    name: str
    kind: Kind
    read: Callable[[Observations], Floats]
    """Higher is worse; NaN where it does not apply."""
    least: float = 0.5
    """A value up to this is no harm, however rare."""
    tails: Sequence[float] = (1.0,)
    """The marks, as shares of usual traffic above them. Falling."""
    floor: float = 0.005
    """The rate that is allowed even where the baseline has none."""
    stated_rate: bool = False
    """Whether `floor` is the allowed rate itself, since the baseline holds no such calls."""
    confidence: float = bounds.CONFIDENCE
    """In the bound on each mark's usual rate."""
    most_gain: float = 8.0
    """What one session may multiply the wealth by, so that a handful cannot raise the signal."""
    by_topic: bool = True
    """Whether a topic that is worse in the baseline may be worse live."""
    weight: float = 1.0
    """Its share of the monitor's false alarms, relative to the other signals'."""


class ExcessMonitor:
    """A monitor of some signals. One that the baseline says too little of is left out."""

    def __init__(self, usual: Usual, signals: Sequence[Signal]) -> None:
        known = [s for s in signals if (~np.isnan(s.read(usual.seen))).sum() >= _LEAST_USUAL]
        total = sum(signal.weight for signal in known)
        self._tests = [_Test(signal, usual, signal.weight / total) for signal in known]

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        return [
            finding
            for test in self._tests
            for finding in test.update(state.setdefault(test.name, {}), units, watched, rarity)
        ]


class _Test:
    """The test of one signal. While it is down it `_watch`es, and while up it `_recover`s."""

    def __init__(self, signal: Signal, usual: Usual, share: float) -> None:
        self.name, self._signal = signal.name, signal
        values = signal.read(usual.seen)
        known = ~np.isnan(values)
        values, units, seen = values[known], usual.units[known], usual.seen[known]
        quantiles = np.quantile(values, 1 - np.array(signal.tails), method="higher")
        self._marks = np.maximum(quantiles, signal.least)
        independent = bounds.independent_count(values, units)
        shares = (values > self._marks[:, None]).mean(axis=1)
        rates = np.array([bounds.rate_bound(s, independent, signal.confidence) for s in shares])
        rates = np.full_like(rates, signal.floor) if signal.stated_rate else rates
        factors, self._groups = self._allowances(values, seen)
        rates = np.clip(factors[:, None] * rates, signal.floor, 1)

        # By group and by the number of marks passed.
        e_values = np.pad(np.cumsum(1 / rates, axis=1) / len(self._marks), ((0, 0), (1, 0)))
        self._bets, self._silent = Bets(e_values.ravel(), signal.most_gain, share), e_values.size
        self._recovery = np.append(-self._bets.smallest[:-1], _SILENT_RECOVERY)

    def _allowances(self, values: Floats, seen: Observations) -> tuple[Floats, Ints]:
        """Some hours, topics and turns are worse than the average, in the baseline as well.

        Gives the distinct factors on the usual rates, and which is for each slot, topic and depth.
        """
        by_slot, by_topic, by_depth = map(np.ones, (rhythm.SLOTS, seen.topics.max() + 2, DEPTHS))
        for hits in (values > self._marks[0], values > np.quantile(values, 0.9)):
            if rhythm.covers_a_day(seen.times):
                found = bounds.group_factors(hits, seen.slots, len(by_slot), 0.01)
                by_slot = np.maximum(by_slot, found)
            if self._signal.by_topic:
                found = bounds.group_factors(hits, seen.topics, len(by_topic), 0.1)
                by_topic = np.maximum(by_topic, found)
            by_depth = np.maximum(by_depth, bounds.group_factors(hits, seen.depths, DEPTHS, 0.1))
        table = np.maximum.outer(np.maximum.outer(by_slot, by_topic), by_depth)
        factors, groups = np.unique(table, return_inverse=True)
        return factors, groups.reshape(table.shape)

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        if not state:
            state |= {"up": False, "relapses": 0, "came_down": -RELAPSE_ROWS}
        # A release with other checks may find other stakes worthwhile on the same baseline.
        if len(state.get("sums", ())) != len(self._bets):
            state |= self._fresh_state()
        outcomes, findings, done = self._outcomes(units, watched), [], 0
        while done < len(units):
            part = slice(done, done + _MOST_AT_ONCE)
            if state["up"]:
                read, finding = self._recover(state, outcomes[part], units[part])
            else:
                read, finding = self._watch(state, outcomes[part], units[part], rarity[part])
            findings += [finding] if finding else []
            done += read
        return findings

    def _fresh_state(self) -> State:
        bets = {"sums": [0] * len(self._bets), "onsets": [0] * len(self._bets), "runs": {}}
        return bets | {"calm": 0, "last": [], "quiet": False, "fading": False}

    def _outcomes(self, units: Observations, watched: Mask) -> Ints:
        values = self._signal.read(units)
        passed = sum((values > mark for mark in self._marks), np.zeros(len(units), np.int64))
        if self._groups.any():
            topics = units.topics.clip(max=self._groups.shape[1] - 1)
            passed += self._groups[units.slots, topics, units.depths] * (len(self._marks) + 1)
        return np.where(watched & ~np.isnan(values), passed, self._silent)

    def _watch(
        self, state: State, outcomes: Ints, calls: Observations, rarity: Floats
    ) -> tuple[int, SignalChange | None]:
        sums = cusum(np.array(state["sums"]), self._bets.steps(state["runs"], outcomes, calls))
        rows, handicaps, reached = calls.rows, self._bets.handicaps, None
        if (sums.max(axis=1) >= rarity.min() * STEPS_A_NAT + handicaps[:, 0]).any():
            over = (sums >= rarity * STEPS_A_NAT + handicaps).any(axis=0)
            reached = int(over.argmax()) if over.any() else None
        read = len(rows) if reached is None else reached + 1
        for stake, path in enumerate(sums[:, :read]):
            if not path[-1]:
                state["onsets"][stake] = 0
            elif len(zeros := np.flatnonzero(path == 0)):
                state["onsets"][stake] = int(rows[zeros[-1] + 1])
            elif not state["sums"][stake]:
                state["onsets"][stake] = int(rows[0])
        state["sums"] = sums[:, read - 1].tolist()
        if reached is None:
            return read, None
        row, onset = int(rows[reached]), self._likeliest_onset(state)
        relapsed = row - state["came_down"] < RELAPSE_ROWS
        # A change that was slow to show is also easy to miss for a while.
        doublings = state["relapses"] + 1 if relapsed else int(row - onset > _SLOW_ROWS)
        state |= {"up": True, "relapses": min(doublings, _MOST_RELAPSES), "runs": {}}
        return read, SignalChange(self.name, self._signal.kind, row, onset)

    def _likeliest_onset(self, state: State) -> int:
        """That of the boldest stake among those that are near their threshold."""
        leads = np.array(state["sums"]) - self._bets.handicaps[:, 0]
        near = (leads >= leads.max() - math.log(100) * STEPS_A_NAT) & np.array(state["sums"], bool)
        return int(state["onsets"][np.flatnonzero(near)[-1]])

    def _recover(
        self, state: State, outcomes: Ints, calls: Observations
    ) -> tuple[int, SignalChange | None]:
        """Bets on usual traffic against the smallest change, twice as long after each relapse."""
        # Later turns count for less, so that one long session cannot sound the all-clear.
        steps = np.rint(self._recovery[outcomes] / np.sqrt(calls.turns)).astype(np.int64)
        rows, (calm,) = calls.rows, cusum(np.array([state["calm"]]), steps[None])
        over = calm >= _RECOVERY << state["relapses"]
        speaks = (outcomes != self._silent) & (calls.turns == 1)
        stopped = self._stopped(state, outcomes, speaks) & (state["relapses"] == 0)
        # Later turns that still show the change keep `calm` down.
        stopped &= calm >= _ABRUPT_RECOVERY
        state["quiet"] &= bool(calm[-1])
        if not (over | stopped).any():
            state |= {"calm": int(calm[-1]), "fading": bool(calm[-1] >= _RECOVERY / 3)}
            return len(rows), None
        at = int((over | stopped).argmax())
        state |= {"up": False, "came_down": int(rows[at])} | self._fresh_state()
        return at + 1, SignalChange(
            self.name, self._signal.kind, int(rows[at]), None, bool(stopped[at])
        )

    def _stopped(self, state: State, outcomes: Ints, speaks: Mask) -> Mask:
        """For each call, whether a large change has just stopped. Also sets `quiet`."""
        earlier = state["last"]
        known = np.concatenate([np.array(earlier, np.int64), outcomes[speaks]])
        padded = np.zeros((2, 2 * _WINDOW + len(known)), np.int64)
        padded[:, 2 * _WINDOW :] = known % (len(self._marks) + 1) > 0, self._recovery[known]
        shown, recovered = np.cumsum(padded, axis=1)
        shown_before = shown[_WINDOW:-_WINDOW] - shown[: -2 * _WINDOW]
        recovered_since = recovered[2 * _WINDOW :] - recovered[_WINDOW:-_WINDOW]
        state["last"] = known[-2 * _WINDOW :].tolist()
        state["quiet"] = len(known) >= _WINDOW and bool(recovered_since[-1] >= 0)
        stopped = np.zeros(len(outcomes), np.bool_)
        stopped[speaks] = ((shown_before >= _WINDOW / 2) & (recovered_since >= _ABRUPT_RECOVERY))[
            len(earlier) :
        ]
        return stopped
