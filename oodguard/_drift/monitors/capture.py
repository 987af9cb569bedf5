"""Reasoning or replies that used to be captured are absent, with no sign that they stopped."""

import numpy as np

from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.excess import ExcessMonitor, Signal
from oodguard._drift.monitors.observations import Floats, Mask, Observations, Usual

_SIGNALS = (
    Signal(name="lost", kind="capture_lost", read=lambda calls: calls.lost, floor=0.05),
    Signal(name="unrecorded", kind="capture_lost", read=lambda c: c.unrecorded, floor=0.05),
)


class CaptureMonitor:
    def __init__(self, usual: Usual) -> None:
        self._excess = ExcessMonitor(usual, _SIGNALS)

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        # An app that has only ever sent prompts has lost nothing.
        replies = np.logical_or.accumulate(units.replied) | state.get("replied", False)
        state["replied"] = bool(replies.any()) or state.get("replied", False)
        return self._excess.update(state, units, watched & replies, rarity)
