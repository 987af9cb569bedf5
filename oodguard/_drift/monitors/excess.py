"""A sequential test that too many values are high, valid however often it is read.

It is a CUSUM of the log wealth of each of the `Bets`. A restart from a wealth of 1 adds at most
the stake `s` a call, so on usual traffic it takes (w - 1) / s calls on average to reach `w`.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import bdtrc

from oodguard._core.intervals import upper_bound
from oodguard._drift.monitors import rhythm
from oodguard._drift.monitors.base import RELAPSE_ROWS, SignalChange, State
from oodguard._drift.monitors.bets import STEPS_A_NAT, Bets, cusum
from oodguard._drift.monitors.observations import DEPTHS, Observations, Usual
from oodguard._scoring.measures.base import Excess
from oodguard._scoring.measures.table import Floats, Ints, Mask

# With fewer values the bound on a rate is near a half, and nothing could pass it.
_LEAST_USUAL = 5

# A signal comes down once usual traffic is e**6 times as likely as the smallest change.
_RECOVERY = 6 * STEPS_A_NAT
# A call with no value counts a little, so that a signal with nothing to read comes down.
_SILENT_RECOVERY = _RECOVERY // 4_000
# Each relapse doubles the calm that is needed. More doublings would hold an incident open for good.
_MOST_RELAPSES = 4
# A change to a tenth of the calls shows in about this many, so a slower one is fainter.
_SLOW_ROWS = 120
# Few enough that the sums of every stake stay in the processor's cache.
_MOST_AT_ONCE = 8_192
# An abrupt end: half of one window of first turns show the change, and the next looks usual.
_WINDOW = 64
_ABRUPT_RECOVERY = STEPS_A_NAT

# Only one baseline in ten thousand is unluckier.
_ALL_BUT_SURE = 0.9999


class ExcessMonitor:
    """Some tests, by signal. One that the baseline says too little of is left out."""

    def __init__(self, usual: Usual, tests: Mapping[str, Excess]) -> None:
        known = {
            name: test
            for name, test in tests.items()
            if (~np.isnan(_values(test, usual.seen))).sum() >= _LEAST_USUAL
        }
        total = sum(test.weight for test in known.values())
        self._tests = [
            _Test(name, each, usual, each.weight / total) for name, each in known.items()
        ]
        self.is_blind = not known

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        findings = []
        for test in self._tests:
            counted = watched & _after_a_sound_call(state, test.name, test.params, units)
            findings += test.update(state.setdefault(test.name, {}), units, counted, rarity)
        return findings


def passes(test: Excess, mark: float | None, calls: Observations, *_: Observations) -> Floats:
    """1 for each call that is past the mark, which by default is the least that the test counts."""
    values = _values(test, calls)
    return np.where(np.isnan(values), np.nan, values > (test.least if mark is None else mark))


def _values(test: Excess, calls: Observations) -> Floats:
    values = calls.columns[test.column]
    if test.among:
        values = np.where(calls.columns[test.among[0]] == test.among[1], values, np.nan)
    return test.sign * values


def _after_a_sound_call(state: State, name: str, test: Excess, calls: Observations) -> Mask | bool:
    """Remembered apart from the signal's evidence, which is cleared with its incident."""
    if not test.after_a_sound_call or state.get(key := f"{name} was sound"):
        return True
    after = np.logical_or.accumulate(_values(test, calls) <= test.least)
    state[key] = bool(after.any())
    return after


class _Test:
    """The test of one signal. While it is down it `_watch`es, and while up it `_recover`s."""

    def __init__(self, name: str, params: Excess, usual: Usual, share: float) -> None:
        self.name, self.params = name, params
        values = _values(params, usual.seen)
        known = ~np.isnan(values)
        values, units, seen = values[known], usual.units[known], usual.seen[known]
        quantiles = np.quantile(values, 1 - np.array(params.tails), method="higher")
        self._marks = np.array(params.marks or np.maximum(quantiles, params.least))
        independent = len(set(units)) if params.clumped else independent_count(values, units)
        shares = (values > self._marks[:, None]).mean(axis=1)
        rates = np.array([rate_bound(s, independent, params.confidence) for s in shares])
        rates = np.full_like(rates, params.floor) if params.stated_rate else rates
        factors, self._groups = self._allowances(values, seen)
        rates = np.clip(factors[:, None] * rates, params.floor, 1)

        # By group and by the number of marks passed.
        e_values = np.pad(np.cumsum(1 / rates, axis=1) / len(self._marks), ((0, 0), (1, 0)))
        self._bets = Bets(e_values.ravel(), params, share, _session_length(seen))
        self._silent = e_values.size
        self._recovery = np.append(-self._bets.smallest[:-1], _SILENT_RECOVERY)

    def _allowances(self, values: Floats, seen: Observations) -> tuple[Floats, Ints]:
        """Some hours, topics and turns are worse than the average, in the baseline as well.

        Gives the distinct factors on the usual rates, and which is for each slot, topic and depth.
        A slot needs stronger evidence than the others, since there are many and few calls in each.
        """
        by_slot, by_topic, by_depth = map(np.ones, (rhythm.SLOTS, seen.topics.max() + 2, DEPTHS))
        for hits in (values > self._marks[0], values > np.quantile(values, 0.9)):
            if rhythm.covers_a_day(seen.times):
                found = group_factors(hits, seen.slots, len(by_slot), 0.01)
                if self.params.swings:
                    found = np.maximum(found, _swing_factors(hits, seen.slots))
                by_slot = np.maximum(by_slot, found[rhythm.stand_ins(seen.slots)])
            if self.params.by_topic:
                found = group_factors(hits, seen.topics, len(by_topic), 0.1)
                by_topic = np.maximum(by_topic, found)
            by_depth = np.maximum(by_depth, group_factors(hits, seen.depths, DEPTHS, 0.1))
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
            calls = units if not done and len(units) <= _MOST_AT_ONCE else units[part]
            if state["up"]:
                read, finding = self._recover(state, outcomes[part], calls)
            else:
                read, finding = self._watch(state, outcomes[part], calls, rarity[part])
            findings += [finding] if finding else []
            done += read
        return findings

    def _fresh_state(self) -> State:
        bets = {"sums": [0] * len(self._bets), "onsets": [0] * len(self._bets), "runs": {}}
        return bets | {"calm": 0, "last": [], "quiet": False, "fading": False}

    def _outcomes(self, units: Observations, watched: Mask) -> Ints:
        values = _values(self.params, units)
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
        before, state["sums"] = state["sums"], sums[:, read - 1].tolist()
        for stake, total in enumerate(state["sums"]):
            if not total:
                state["onsets"][stake] = 0
            elif len(zeros := (sums[stake, :read] == 0).nonzero()[0]):
                state["onsets"][stake] = int(rows[zeros[-1] + 1])
            elif not before[stake]:
                state["onsets"][stake] = int(rows[0])
        if reached is None:
            return read, None
        row, onset = int(rows[reached]), self._likeliest_onset(state)
        relapsed = row - state["came_down"] < RELAPSE_ROWS
        # A change that was slow to show is also easy to miss for a while.
        doublings = state["relapses"] + 1 if relapsed else int(row - onset > _SLOW_ROWS)
        state |= {"up": True, "relapses": min(doublings, _MOST_RELAPSES), "runs": {}}
        return read, SignalChange(self.name, row, onset)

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
        return at + 1, SignalChange(self.name, int(rows[at]), None, bool(stopped[at]))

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


def _session_length(calls: Observations) -> float:
    """The mean number of these calls in a session. A call in none is one by itself."""
    named = calls.sessions[calls.sessions != 0]
    return len(calls) / (len(calls) - len(named) + len(np.unique(named)))


def rate_bound(rate: float, independent: float, confidence: float) -> float:
    # The stakes lose unless the odds about treble and the rate gains a point or two. This keeps
    # even a very unlucky baseline short of that.
    worst = upper_bound(rate, independent, _ALL_BUT_SURE) - 0.01
    return max(upper_bound(rate, independent, confidence), worst / (worst + 3 * (1 - worst)))


def independent_count(values: Floats, units: Ints) -> float:
    """How many independent values these are worth, given how alike those of one unit are."""
    labels = np.unique(units, return_inverse=True)[1]
    high = values > np.quantile(values, 0.8)
    if not high.any():
        return float(labels.max() + 1)
    centered = high - high.mean()
    design_effect = (np.bincount(labels, centered) ** 2).sum() / (centered**2).sum()
    return float(np.clip(len(values) / max(design_effect, 1), labels.max() + 1, len(values)))


def _swing_factors(hits: Mask, slots: Ints) -> Floats:
    """A rhythm is smooth, so the hours around a slot can bear out what it has too few calls to."""
    factors, alone = np.ones(rhythm.SLOTS), group_factors(hits, slots, rhythm.SLOTS, level=1)
    for slot in range(rhythm.UNTIMED):
        near = hits[np.isin(slots, rhythm.around(slot))]
        if near.any() and bdtrc(near.sum() - 1, len(near), hits.mean()) < 0.001:
            factors[slot] = max(alone[slot], _factor(near, hits))
    return factors


def _factor(some: Mask, hits: Mask) -> float:
    return max(upper_bound(some.mean(), len(some)) / upper_bound(hits.mean(), len(hits)), 1)


def group_factors(hits: Mask, groups: Ints, count: int, level: float) -> Floats:
    """For each group: how many times more hits it may have, where it has more than by chance."""
    factors, rate = np.ones(count), hits.mean()
    for group in np.unique(groups[hits]):
        here = hits[groups == group]
        if bdtrc(here.sum() - 1, len(here), rate) < level:
            factors[group] = _factor(here, hits)
    return factors
