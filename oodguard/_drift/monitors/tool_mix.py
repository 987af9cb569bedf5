"""An agent's usual tools, in unusual proportions: the test of the mix, with tools for topics."""

from dataclasses import replace

import numpy as np

from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.mix import MixMonitor, in_a_grown_topic
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._scoring.measures.table import Floats, Mask
from oodguard._scoring.measures.tool_habits import SLOTS, TAIL


def first_uses(calls: Observations) -> Mask:
    """A run counts once for each of its tools, so these are about as good as independent.

    Past the tail that is read, an old tool may pass for a new one.
    """
    return np.asarray(~np.isnan(calls.columns["first_use_slot"]) & (calls.turns <= TAIL // 2))


def _by_tool(calls: Observations) -> Observations:
    slots = np.nan_to_num(calls.columns["first_use_slot"], nan=SLOTS)
    return replace(calls, topics=slots.astype(np.int64))


def of_a_grown_tool(calls: Observations, since: Observations, usual: Observations) -> Floats:
    since, usual = (_by_tool(each[first_uses(each)]) for each in (since, usual))
    return np.where(first_uses(calls), in_a_grown_topic(_by_tool(calls), since, usual), np.nan)


class ToolMixMonitor:
    def __init__(self, usual: Usual) -> None:
        seen = _by_tool(usual.seen[first_uses(usual.seen)])
        self._mix = MixMonitor(Usual(seen, seen.rows)) if len(seen) else None
        self.is_blind = not self._mix or self._mix.is_blind

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        return self._mix.update(state, _by_tool(units), watched, rarity) if self._mix else []
