"""The collapse monitor of live traffic, fed with the steps of a training run."""

import math
from collections.abc import Sequence

import numpy as np

from oodguard._drift.monitors.base import Monitor, State
from oodguard._drift.monitors.collapse import COLLAPSED, collapse_monitor
from oodguard._drift.monitors.observations import CHECKS, INPUT_AXES, Floats, Observations, Usual
from oodguard._trace.errors import InputError

LEAST_REFERENCE = 20
# On a steady run, at most one false alarm in this many prompts.
_RARITY = math.log(1e7)


class CollapseWatch:
    """Takes one length for each prompt, since completions of one prompt are not independent."""

    def __init__(self, reference_steps: int, reference: Sequence[float] | None = None) -> None:
        self.reference: list[float] = []
        self.usual: float | None = None
        """The reference's median, once it is complete."""
        self.collapsed = False
        self._reference_steps, self._steps, self._rows = reference_steps, 0, 0
        self._monitor: Monitor | None = None
        self._state: State = {}
        if reference is not None:
            self.reference = _valid(reference)
            self._begin()

    def update(self, lengths: Sequence[float]) -> float | None:
        """Reads a step. Gives its share of collapsed prompts, or None if it joins the reference."""
        if self._monitor is None:
            self.reference += lengths
            self._steps += 1
            if self._steps >= self._reference_steps and len(self.reference) >= LEAST_REFERENCE:
                self._begin()
            return None
        seen = self._observed(lengths)
        watched, rarity = np.ones(len(seen), np.bool_), np.full(len(seen), _RARITY)
        for finding in self._monitor.update(self._state, seen, watched, rarity):
            self.collapsed = finding.onset_row is not None
        return float(np.mean(-seen.reasoning_ratio > COLLAPSED))

    def _begin(self) -> None:
        self.usual = float(np.median(self.reference))
        seen = self._observed(self.reference)
        self._monitor = collapse_monitor(Usual(seen, np.arange(len(seen))))

    def _observed(self, lengths: Sequence[float]) -> Observations:
        first, self._rows = self._rows + 1, self._rows + len(lengths)
        return _only_lengths(first, np.log1p(lengths) - math.log1p(self.usual or 0))


def _valid(reference: Sequence[float]) -> list[float]:
    try:
        lengths = [float(length) for length in reference]
    except (TypeError, ValueError):
        lengths = []
    if len(lengths) < LEAST_REFERENCE or not all(0 <= each < math.inf for each in lengths):
        raise InputError(
            f"reference must hold the reasoning's length in words for at least {LEAST_REFERENCE} "
            "prompts. Leave it out to take it from the first steps."
        )
    return lengths


def _only_lengths(first_row: int, ratios: Floats) -> Observations:
    count = len(ratios)
    unknown, none = np.full(count, np.nan), np.zeros(count, np.int64)
    return Observations(
        rows=np.arange(first_row, first_row + count),
        times=unknown,
        sessions=none,
        turns=np.ones(count, np.int64),
        prompts=none,
        topics=none,
        oddness=np.full((count, len(INPUT_AXES)), np.nan),
        checks=np.full((count, len(CHECKS)), np.nan),
        reasoning_ratio=ratios,
        answer_ratio=unknown,
        lost=unknown,
        generic=unknown,
        replied=np.ones(count, np.bool_),
        reasoning_style=np.zeros((count, 0), np.int8),
        answer_style=np.zeros((count, 0), np.int8),
    )
