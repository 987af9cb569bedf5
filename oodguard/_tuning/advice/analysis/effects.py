"""Each group's accuracy, had all groups met the same strata: least squares with fixed effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from oodguard._scoring.conformal.units import Labels
from oodguard._tuning.advice.analysis.contrast import LEVEL, Interval
from oodguard._tuning.advice.analysis.outcomes import Floats, crossed, first_rows, means_by


@dataclass(frozen=True, eq=False)
class Effects:
    """A row is one unit's mean in one stratum and group, less the stratum's mean."""

    memberships: Floats
    """A column for each group."""
    scores: Floats
    units: Labels
    shares: Floats
    """Of the rows, in each group."""
    mean: float
    strata: int

    @classmethod
    def of(cls, correct: Floats, groups: Labels, strata: Labels, units: Labels) -> Self:
        """`groups` count from 0, and each occurs."""
        cells = crossed(strata, groups, units)
        rows = first_rows(cells)
        scores, strata = means_by(cells, correct), crossed(strata[rows])
        columns = [groups[rows] == group for group in range(groups.max() + 1)]
        return cls(
            memberships=np.column_stack([c - means_by(strata, c)[strata] for c in columns]),
            scores=scores - means_by(strata, scores)[strata],
            units=crossed(units[rows]),
            shares=np.mean(columns, axis=1),
            mean=float(scores.mean()),
            strata=int(strata.max()) + 1,
        )

    def adjusted(self) -> list[tuple[float, Interval]]:
        """With intervals for each group's distance from the mean."""
        residuals = self.scores - self.memberships @ self._effects
        by_unit = np.array([np.bincount(self.units, c * residuals) for c in self.memberships.T])
        solver = (np.eye(len(self.shares)) - self.shares) @ self._inverse
        # The clustered variance alone is too low where a group has few units or no error.
        clustered = ((solver @ by_unit) ** 2).sum(axis=1)
        plain = self._noise * np.diag(solver @ self._information @ solver.T)
        margins = ndtri(1 - LEVEL / 2) * np.sqrt(np.maximum(clustered, plain))
        return [
            (value, (max(value - margin, 0), min(value + margin, 1)))
            for value, margin in zip(self._levels(self._effects), margins.tolist(), strict=True)
        ]

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the groups' true accuracies (Henderson's third method)."""
        beyond_chance = self._explained - self._rank * self._noise
        total = float(np.trace(self._information))
        return float(np.sqrt(max(beyond_chance, 0) / total)) if self._rank else 0.0

    def shrunk(self) -> list[float]:
        """Drawn towards the mean, the more so the less is known of a group (empirical Bayes)."""
        if not self.spread:
            return [self.mean] * len(self.shares)
        doubt = self._noise / self.spread**2 * np.eye(len(self.shares))
        return self._levels(np.linalg.pinv(self._information + doubt, rtol=1e-10) @ self._totals)

    def _levels(self, effects: Floats) -> list[float]:
        return [*map(float, np.clip(self.mean + effects - self.shares @ effects, 0, 1))]

    @cached_property
    def _information(self) -> Floats:
        return self.memberships.T @ self.memberships

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self._information, rtol=1e-10, hermitian=True), float)

    @cached_property
    def _rank(self) -> int:
        return round(float(np.trace(self._inverse @ self._information)))

    @cached_property
    def _totals(self) -> Floats:
        return self.memberships.T @ self.scores

    @cached_property
    def _effects(self) -> Floats:
        return self._inverse @ self._totals

    @cached_property
    def _explained(self) -> float:
        return float(self._totals @ self._effects)

    @cached_property
    def _noise(self) -> float:
        """The variance of one row. One more row, a coin's toss, keeps it above 0."""
        freedom = max(len(self.scores) - self.strata - self._rank, 0)
        return (float(self.scores @ self.scores) - self._explained + 0.25) / (freedom + 1)
