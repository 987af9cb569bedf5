"""Whether one group of traces is right more often than another, comparing like with like."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betainc, stdtr

from oodguard._core.intervals import Bounds, difference_of, standard_errors
from oodguard._scoring.conformal.units import Labels, numbered
from oodguard._tuning.advice.analysis.outcomes import (
    Floats,
    Mask,
    Outcomes,
    crossed,
    first_rows,
    means_by,
    quantile_bins,
)

# Pairs are the better evidence, unless they are a few chance repeats in much unpaired traffic.
_MANY_PAIRS = 100
_LEAST_SHARE_OF_MANY = 0.05
# To hold a thing equal is given up where less than this share of the evidence would be left.
_LEAST_LEFT = 0.25


@dataclass(frozen=True, slots=True, kw_only=True)
class Contrast:
    difference: float
    """In accuracy: the first group's less the second's."""
    interval: Bounds
    p_value: float
    units: int
    paired: bool


@dataclass(frozen=True, slots=True, eq=False)
class Stratification:
    """Which rows may be compared with which."""

    strata: Labels
    paired: bool
    """Whether a stratum is one question."""
    models_differ: bool
    """Whether the groups ran on different models, so that the model could not be held equal."""


def stratify(outcomes: Outcomes, groups: Labels | Mask) -> Stratification:
    """Within questions where enough ran in several groups, else within topics. Reads no verdict."""
    asked = crossed(outcomes.question, groups)
    rows = first_rows(asked)
    shared = np.count_nonzero(np.bincount(outcomes.question[rows]) > 1)
    second_largest = np.sort(np.bincount(groups[rows], minlength=2))[-2]
    least_share = _LEAST_SHARE_OF_MANY if shared >= _MANY_PAIRS else 0.5
    paired = bool(shared and shared >= least_share * second_largest)

    strata = crossed(outcomes.question if paired else numbered(outcomes.topic))
    least = _LEAST_LEFT * _evidence(strata, groups)
    held: dict[str, Labels | Mask] = {
        "model": outcomes.model,
        "reviewed": outcomes.reviewed,
        "mode": numbered(outcomes.mode),
        "persona": numbered(outcomes.persona),
    }
    if not paired:
        held["prompt_size"] = quantile_bins(outcomes.prompt_size, 3)
    given_up = []
    for name, column in held.items():
        if _evidence(finer := crossed(strata, column), groups) >= least:
            strata = finer
        else:
            given_up.append(name)
    return Stratification(strata, paired, "model" in given_up)


def contrast(
    correct: Floats, first: Mask, strata: Labels, units: Labels, *, paired: bool
) -> Contrast | None:
    """The rows marked `first` against the others. None if no stratum holds both."""
    strata = crossed(strata)
    share = means_by(strata, first)[strata]
    mixed = (share > 0) & (share < 1)
    if not mixed.any():
        return None
    compare = _paired if paired else _stratified
    return compare(correct[mixed], first[mixed], crossed(strata[mixed]), units[mixed])


def holm(p_values: Floats, weights: Floats) -> Floats:
    """Holm's (1979) adjusted p-values, where each test's share of the level is its weight.

    >>> holm(np.array([0.01, 0.04, 0.03]), np.ones(3)).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values / weights, kind="stable")
    left = np.cumsum(weights[order][::-1])[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate((p_values / weights)[order] * left)
    return np.minimum(adjusted, 1)


def _paired(correct: Floats, first: Mask, strata: Labels, units: Labels) -> Contrast:
    """McNemar's exact test, where each unit is one pair of single traces.

    Otherwise the units' summed differences are rescaled to the number of single pairs that has
    the same variance under flips of their signs.
    """
    differences = means_by(strata[first], correct[first]) - means_by(
        strata[~first], correct[~first]
    )
    owners = crossed(units[first_rows(strata)])
    sums = np.bincount(owners, differences)
    p_value = 1.0
    if squares := float(sums @ sums):
        scale = np.abs(sums).sum() / squares
        fewer, more = sorted((sums[sums > 0].sum() * scale, -sums[sums < 0].sum() * scale))
        p_value = 2 * float(betainc(more, fewer + 1, 0.5))
    estimate = difference_of(zip(owners.tolist(), differences.tolist(), strict=True))
    assert estimate
    return Contrast(
        difference=estimate.value,
        interval=estimate.bounds,
        p_value=_bounded(p_value),
        units=estimate.units,
        paired=True,
    )


def _stratified(correct: Floats, first: Mask, strata: Labels, units: Labels) -> Contrast:
    """Mantel and Haenszel's difference and test, on each unit's mean in each stratum and group."""
    cells = crossed(strata, first, units)
    rows = first_rows(cells)
    correct, first, strata, units = means_by(cells, correct), first[rows], strata[rows], units[rows]
    lean = first - means_by(strata, first)[strata]
    residuals = correct - means_by(strata, correct)[strata]
    score, weight = float(lean @ residuals), float(lean @ lean)

    spreads = np.bincount(strata, residuals**2) / (np.bincount(strata) - 1)
    by_unit = np.bincount(units, lean * residuals)
    # The first misses sessions that span strata, the second is low for a small group with no
    # error, and both are 0 where all answers agree.
    error = math.sqrt(np.max([spreads @ np.bincount(strata, lean**2), by_unit @ by_unit, 1]))
    freedom = max(min(len(np.unique(units[side])) for side in (first, ~first)) - 1, 1)
    margin = standard_errors(freedom) * error + 0.5
    return Contrast(
        difference=score / weight,
        interval=(max((score - margin) / weight, -1), min((score + margin) / weight, 1)),
        p_value=_bounded(2 * float(stdtr(freedom, (0.5 - abs(score)) / error))),
        units=len(np.unique(units)),
        paired=False,
    )


def _evidence(strata: Labels, groups: Labels | Mask) -> float:
    """How much the groups mix within strata: what a difference's precision grows with."""
    cells = crossed(strata, groups)
    sizes = np.bincount(strata)
    squares = np.bincount(strata[first_rows(cells)], np.bincount(cells) ** 2)
    return float((sizes - squares / sizes).sum())


def _bounded(p_value: float) -> float:
    return min(max(p_value, 1e-300), 1.0)


@dataclass(frozen=True, eq=False)
class Effects:
    """A row is one unit's mean in one stratum and group, less the stratum's mean.

    The intervals and the spread need the inverse of the information matrix, which scikit-learn's
    regressions do not give. With that in hand, the least squares are one product.
    """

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

    def adjusted(self) -> list[tuple[float, Bounds]]:
        """With intervals for each group's distance from the mean."""
        residuals = self.scores - self.memberships @ self._effects
        by_unit = np.array([np.bincount(self.units, c * residuals) for c in self.memberships.T])
        solver = (np.eye(len(self.shares)) - self.shares) @ self._inverse
        # The clustered variance alone is too low where a group has few units or no error.
        clustered = ((solver @ by_unit) ** 2).sum(axis=1)
        plain = self._noise * np.diag(solver @ self._information @ solver.T)
        margins = standard_errors() * np.sqrt(np.maximum(clustered, plain))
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
