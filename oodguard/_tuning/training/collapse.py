"""The collapse monitor of live traffic, fed with the steps of a training run."""

import math
from collections.abc import Sequence

import numpy as np

from oodguard._drift.monitors.base import Monitor, State
from oodguard._drift.monitors.excess import ExcessMonitor
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.registry import COLLAPSE
from oodguard._scoring.measures.lengths import COLLAPSED
from oodguard._scoring.measures.table import Table
from oodguard._trace.errors import InputError

# With fewer, the bound on the usual rate of short replies is too loose to see a collapse soon.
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
        return float(np.mean(-seen.columns[COLLAPSE.column] > COLLAPSED))

    def _begin(self) -> None:
        self.usual = float(np.median(self.reference))
        seen = self._observed(self.reference)
        self._monitor = ExcessMonitor(Usual(seen, np.arange(len(seen))), {"collapsed": COLLAPSE})

    def _observed(self, lengths: Sequence[float]) -> Observations:
        first, self._rows = self._rows + 1, self._rows + len(lengths)
        ratios = np.log1p(lengths) - math.log1p(self.usual or 0)
        return Observations.of(Table({COLLAPSE.column: ratios}, np.arange(len(ratios))), first)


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
