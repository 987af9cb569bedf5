"""Intervals for the mean of a bounded score, in which all copies of one row are one observation.

The bounds are Gaffke's (2005): quantiles of a Bayesian bootstrap that has one more observation,
at the worst value. For right and wrong answers they equal Clopper and Pearson's. Unlike a plain
bootstrap's, they stay wide when a few rows all agree.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from oodguard._core.formatting import UNKNOWN

LEVEL = 0.95

Score = tuple[int, float]
"""A unit's label, and what one of its copies scored."""


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float
    units: int
    """Independent observations: distinct prompts, or sessions."""


def mean_of(scores: Iterable[Score], level: float = LEVEL, least: float = 0) -> Estimate | None:
    """The mean of scores from `least` to 1, with its interval. None if there are no scores.

    >>> round(mean_of((unit, True) for unit in range(20)).low, 3)
    0.832
    >>> round(mean_of((unit, True) for unit in range(20) for _copy in range(5)).low, 3)
    0.832
    """
    table = np.array(list(scores), dtype=float)
    if not len(table):
        return None
    _, unit, sizes = np.unique(table[:, 0], return_inverse=True, return_counts=True)
    means = np.bincount(unit, table[:, 1]) / sizes
    value, tail = float(table[:, 1].mean()), (1 - level) / 2
    low, high = _bound(means, sizes, least, tail), _bound(means, sizes, 1, 1 - tail)
    return Estimate(value, min(low, value), max(high, value), len(sizes))


def difference_of(differences: Iterable[Score], level: float = LEVEL) -> Estimate | None:
    """The mean of paired differences between two scores from 0 to 1, with its interval."""
    return mean_of(differences, level, least=-1)


def _bound(
    means: NDArray[np.float64], sizes: NDArray[np.intp], worst: float, quantile: float
) -> float:
    """A quantile of the beta distribution with the bootstrap's range, mean and variance."""
    values = np.append(means, worst)
    # The added worst-case unit weighs as much as the unit of a randomly chosen score.
    weights = np.append(sizes, sizes @ sizes / sizes.sum())
    weights /= weights.sum()
    start, span = values.min(), np.ptp(values)
    if span < 1e-12:
        return float(worst)
    scaled = (values - start) / span
    mean = weights @ scaled
    variance = weights**2 @ (scaled - mean) ** 2 / (1 + weights @ weights)
    size = mean * (1 - mean) / variance - 1
    return float(start + span * betaincinv(mean * size, (1 - mean) * size, quantile))


def points(difference: float) -> str:
    """A difference of two shares, in percentage points with a sign."""
    return f"{difference * 100:+z.1f}".replace("-", "−").replace("+0.0", "0.0")


def as_percent(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{estimate.value:.1%} ({estimate.low * 100:.1f} to {estimate.high * 100:.1f})"


def as_points(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{points(estimate.value)} ({points(estimate.low)} to {points(estimate.high)})"


def as_decimal(estimate: Estimate | None) -> str:
    if not estimate:
        return UNKNOWN
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
