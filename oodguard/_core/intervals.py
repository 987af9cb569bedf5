"""Confidence intervals. Sizes may be fractional, since weights and sessions make them so.

That is why these rest on scipy's quantiles, and not on `binomtest`, which takes whole counts.
scipy is imported on first use: most commands state no interval, and start sooner without it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
LEVEL = 0.05
"""Of a test that agrees with an interval: one less the confidence."""

Floats = NDArray[np.float64]
Bounds = tuple[float, float]
Score = tuple[int, float]
"""A unit's label, and what one of its copies scored."""


@dataclass(frozen=True, slots=True)
class Interval:
    value: float
    low: float
    high: float

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high


@dataclass(frozen=True, slots=True)
class Estimate(Interval):
    units: int
    """Independent observations: distinct prompts, or sessions."""


def upper_bound(share: float, size: float, confidence: float = CONFIDENCE) -> float:
    """Clopper and Pearson's one-sided bound on a share.

    >>> round(upper_bound(0, 300), 4)
    0.0099
    """
    hits, misses = share * size, (1 - share) * size
    return _beta_quantile(hits + 1, misses, confidence) if misses > 1e-9 else 1.0


def clopper_pearson(share: float, size: float) -> Interval:
    """The exact binomial interval. Unlike a normal one, it holds with few of either outcome.

    At a weighted sample's effective size, it is Korn and Graubard's (1998).
    """
    share, each_side = min(share, 1.0), 1 - LEVEL / 2
    low = 1 - upper_bound(1 - share, size, each_side)
    return Interval(share, low, upper_bound(share, size, each_side))


def effective_size(weights: Floats) -> float:
    """How many equally weighted observations the weights are worth (Kish 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def weighted_sum(parts: Sequence[tuple[float, Interval]]) -> Interval:
    """Sums independent estimates, keeping their asymmetry (Zou and Donner 2008, "MOVER")."""
    value = sum(weight * part.value for weight, part in parts)
    below = math.hypot(*(weight * (part.value - part.low) for weight, part in parts))
    above = math.hypot(*(weight * (part.high - part.value) for weight, part in parts))
    return Interval(value, value - below, value + above)


def standard_errors(freedom: float = math.inf) -> float:
    """How many of them an interval reaches to each side: Student's, or by default the normal's.

    >>> round(standard_errors(), 2), round(standard_errors(4), 2)
    (1.96, 2.78)
    """
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - LEVEL / 2))


def clustered_mean(values: Floats, units: NDArray[np.intp]) -> Interval | None:
    """Student's interval, with each unit as one observation. None with fewer than two units."""
    labels, unit = np.unique(units, return_inverse=True)
    if (freedom := len(labels) - 1) < 1:
        return None
    mean = math.fsum(values) / len(values)
    sums = np.bincount(unit, values - mean)
    margin = standard_errors(freedom) * math.sqrt(sums @ sums * len(sums) / freedom) / len(values)
    return Interval(mean, mean - margin, mean + margin)


def mean_of(scores: Iterable[Score], level: float = LEVEL, least: float = 0) -> Estimate | None:
    """The mean of scores from `least` to 1, in which all copies of a unit are one observation.

    The bounds are Gaffke's (2005): quantiles of a Bayesian bootstrap that has one more
    observation, at the worst value. For right and wrong answers they equal Clopper and Pearson's.
    Unlike a plain bootstrap's, they stay wide when a few units all agree.

    >>> round(mean_of((unit, True) for unit in range(20)).low, 3)
    0.832
    >>> round(mean_of((unit, True) for unit in range(20) for _copy in range(5)).low, 3)
    0.832
    """
    table = np.array(list(scores), dtype=float)
    if not len(table):
        return None
    _, unit, sizes = np.unique(table[:, 0], return_inverse=True, return_counts=True)
    means, value = np.bincount(unit, table[:, 1]) / sizes, float(table[:, 1].mean())
    low, high = _gaffke(means, sizes, least, level / 2), _gaffke(means, sizes, 1, 1 - level / 2)
    return Estimate(value, min(low, value), max(high, value), len(sizes))


def difference_of(differences: Iterable[Score], level: float = LEVEL) -> Estimate | None:
    """The mean of paired differences between two scores from 0 to 1."""
    return mean_of(differences, level, least=-1)


def _gaffke(means: Floats, sizes: NDArray[np.intp], worst: float, quantile: float) -> float:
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
    return float(start + span * _beta_quantile(mean * size, (1 - mean) * size, quantile))


def _beta_quantile(a: float, b: float, quantile: float) -> float:
    from scipy.special import betaincinv

    return float(betaincinv(a, b, quantile))
