"""Usual prompts arrive in unusual proportions: a test of each window's mix of topics."""

import math

import numpy as np
from scipy.special import chdtri

from oodguard._drift.monitors import rhythm
from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._scoring.measures.table import Floats, Mask

# Enough calls for a chi-square test of a few dozen topics.
WINDOW = 300
# So that one client's burst is not a change.
_WINDOWS_IN_A_ROW = 2
# The share of traffic that must have moved to other topics, beyond what chance moves.
_LEAST_MOVED = 0.15
# With fewer calls, the mix of an hour or a weekday is chance, and would excuse anything.
_LEAST_IN_A_PROFILE = 10
# Fewer distinct times than this in a window are times of ingest, which show no rhythm.
_LEAST_TIMES = 7
# A topic has grown if by this factor, which chance seldom gives a common one in two windows.
_GROWN = 1.3


def topic_shares(calls: Observations, usual: Observations) -> Floats:
    count = int(usual.topics.max()) + 1
    return np.bincount(calls.topics, minlength=count)[:count] / max(len(calls), 1)


def in_a_grown_topic(calls: Observations, since: Observations, usual: Observations) -> Floats:
    grown = np.flatnonzero(topic_shares(since, usual) > _GROWN * topic_shares(usual, usual))
    return np.isin(calls.topics, grown).astype(np.float64)


class MixMonitor:
    def __init__(self, usual: Usual) -> None:
        seen = usual.seen
        self._topics = int(seen.topics.max()) + 1
        self.is_blind = self._topics < 2
        parts = [np.ones(len(seen), np.bool_)]
        # Where the baseline cannot show the rhythm, a change must outlast it to count.
        self._must_last = 3 * rhythm.DAY if np.isnan(seen.times).all() else rhythm.DAY
        if rhythm.covers_a_day(seen.times):
            self._must_last = 0
            for labels in (seen.slots, rhythm.weekday(seen.times)):
                parts += [labels == label for label in np.unique(labels)]
            parts = [part for part in parts if part.sum() >= _LEAST_IN_A_PROFILE]
        counts = np.array([np.bincount(seen.topics[p], minlength=self._topics) for p in parts])
        self._profiles = counts / counts.sum(axis=1, keepdims=True)
        self._sizes = np.array([len(set(usual.units[part])) for part in parts])

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        if not state:
            state |= {"up": False, "run": 0, "since": None, "window": self._empty_window()}
        # Unusual prompts have their own monitor, and no topic of the baseline is truly theirs.
        counted = watched & ~units.odd & (units.topics < self._topics)
        findings, done = [], 0
        while done < len(units):
            window = state["window"]
            part = slice(done, done + WINDOW - window["size"])
            self._add(window, units, part, counted[part])
            done = min(part.stop, len(units))
            if window["size"] == WINDOW:
                state["window"] = self._empty_window()
                findings += self._close(state, window, int(units.rows[done - 1]), rarity[done - 1])
        return findings

    def _empty_window(self) -> State:
        return {"size": 0, "counts": [0] * self._topics, "first_row": None, "times": []}

    def _add(self, window: State, units: Observations, part: slice, counted: Mask) -> None:
        counts = np.bincount(units.topics[part][counted], minlength=self._topics)
        times = units.times[part]
        window["size"] += len(counted)
        window["counts"] = (window["counts"] + counts).tolist()
        window["first_row"] = window["first_row"] or int(units.rows[part.start])
        earliest = np.union1d(window["times"], times[~np.isnan(times)])[:_LEAST_TIMES]
        window["times"] = earliest.tolist()

    def _close(self, state: State, window: State, row: int, rarity: float) -> list[SignalChange]:
        changed, calm = self._test(np.array(window["counts"]), rarity)
        if not (calm if state["up"] else changed):
            state |= {"run": 0, "since": None}
            return []
        time = window["times"][-1] if len(window["times"]) == _LEAST_TIMES else None
        state["run"] += 1
        state["since"] = state["since"] or [window["first_row"], time]
        onset, began = state["since"]
        lasted = time is None or began is None or abs(time - began) >= self._must_last
        if state["run"] < _WINDOWS_IN_A_ROW or not (state["up"] or lasted):
            return []
        state |= {"up": not state["up"], "run": 0, "since": None}
        return [SignalChange("mix", row, onset if state["up"] else None)]

    def _test(self, counts: Floats, rarity: float) -> tuple[bool, bool]:
        """Whether the mix has changed, and whether it is calm. Between them lies hysteresis."""
        size = counts.sum()
        if size < WINDOW / 4 or self.is_blind:
            return False, True
        mix = counts / size
        if np.abs(mix - self._profiles[0]).sum() < _LEAST_MOVED:
            return False, True
        blend = self._nearest_blend(mix)
        usual, variance = blend @ self._profiles, 1 / size + (blend**2 / self._sizes).sum()
        pooled = np.maximum((mix + usual) / 2, 1e-9)
        statistic = ((mix - usual) ** 2 / pooled).sum() / variance
        by_chance = np.sqrt(2 / np.pi * pooled * variance).sum() / 2
        moved = math.sqrt(max((np.abs(mix - usual).sum() / 2) ** 2 - by_chance**2, 0))
        level = min(WINDOW * math.exp(-rarity), 1e-3)
        changed = statistic > chdtri(self._topics - 1, level) and moved > _LEAST_MOVED
        return changed, statistic < chdtri(self._topics - 1, 0.005) or moved < _LEAST_MOVED * 0.6

    def _nearest_blend(self, mix: Floats) -> Floats:
        """Weights, adding up to 1, for the mixes that the baseline shows at different times."""
        if len(self._profiles) == 1:
            return np.ones(1)
        from scipy.optimize import nnls

        scale = 1 / np.sqrt(self._profiles[0] + mix + 1e-3)
        weights = nnls((self._profiles * scale).T, mix * scale, maxiter=10_000)[0] + 1e-12
        return np.asarray(weights / weights.sum())
