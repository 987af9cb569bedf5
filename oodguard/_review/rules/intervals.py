"""A share with its 95% interval, from a weighted sample and from strata."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_TAIL = 0.025
# With fewer of either outcome, the sample cannot tell how much the forecasts help.
_LEAST_OF_EACH = 10

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Interval:
    value: float
    low: float
    high: float


def effective_size(weights: Floats) -> float:
    """How many equally weighted observations the weights are worth (Kish 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def sampled_share(
    wrong: Floats, forecast: Floats, weights: Floats, mean_forecast: float
) -> Interval:
    """The sample's share, corrected by how its forecasts differ from those of all traces.

    The correction is scaled by how well the forecasts predict, so poor ones do no harm
    (Angelopoulos et al. 2023, "PPI++"). The limits are Clopper and Pearson's at the effective
    sample size (Korn and Graubard 1998), which unlike a normal interval holds with few errors.
    """
    weights = weights / weights.sum()
    share, size = float(weights @ wrong), effective_size(weights)
    if min(share, 1 - share) * size >= _LEAST_OF_EACH:
        spread = forecast - weights @ forecast
        slope = np.clip(weights @ (spread * wrong) / max(weights @ spread**2, 1e-12), 0, 2)
        residuals = wrong - share - slope * spread
        variance = np.sum((weights * residuals) ** 2) * size / (size - 2)
        # Forecasts that look perfect on a sample are not, so their gain is capped.
        size = min(share * (1 - share) / max(variance, 1e-12), 2 * size)
        share = float(np.clip(share + slope * (mean_forecast - weights @ forecast), 0, 1))
    return clopper_pearson(share, size)


def clopper_pearson(share: float, size: float) -> Interval:
    """The exact binomial interval. Unlike scipy's `binomtest`, it takes a fractional size."""
    from scipy.special import betaincinv

    share = min(share, 1.0)
    hits, misses = share * size, (1 - share) * size
    low = float(betaincinv(hits, misses + 1, _TAIL)) if hits > 1e-9 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - _TAIL)) if misses > 1e-9 else 1.0
    return Interval(share, low, high)


def weighted_sum(parts: Sequence[tuple[float, Interval]]) -> Interval:
    """Sums independent estimates, keeping their asymmetry (Zou and Donner 2008, "MOVER")."""
    value = sum(weight * part.value for weight, part in parts)
    below = math.hypot(*(weight * (part.value - part.low) for weight, part in parts))
    above = math.hypot(*(weight * (part.high - part.value) for weight, part in parts))
    return Interval(value, value - below, value + above)
