"""How often usual traffic may pass a mark, allowing for the luck of a finite baseline."""

import numpy as np
from scipy.special import bdtrc

from oodguard._core.intervals import upper_bound
from oodguard._scoring.measures.table import Floats, Ints, Mask

# Only one baseline in ten thousand is unluckier.
_ALL_BUT_SURE = 0.9999


def rate_bound(rate: float, independent: float, confidence: float) -> float:
    # The stakes lose unless the odds about treble and the rate gains a point or two. This keeps
    # even a very unlucky baseline short of that.
    worst = upper_bound(rate, independent, _ALL_BUT_SURE) - 0.01
    return max(upper_bound(rate, independent, confidence), worst / (worst + 3 * (1 - worst)))


def independent_count(values: Floats, units: Ints) -> float:
    """How many independent values these are worth, given how alike those of one unit are."""
    labels = np.unique(units, return_inverse=True)[1]
    high = values > np.quantile(values, 0.8)
    if not high.any():
        return float(labels.max() + 1)
    centered = high - high.mean()
    design_effect = (np.bincount(labels, centered) ** 2).sum() / (centered**2).sum()
    return float(np.clip(len(values) / max(design_effect, 1), labels.max() + 1, len(values)))


def group_factors(hits: Mask, groups: Ints, count: int, level: float) -> Floats:
    """For each group: how many times more hits it may have, where it has more than by chance."""
    factors, rate = np.ones(count), hits.mean()
    for group in np.unique(groups[hits]):
        here = hits[groups == group]
        if bdtrc(here.sum() - 1, len(here), rate) < level:
            factors[group] = upper_bound(here.mean(), len(here)) / upper_bound(rate, len(hits))
    return np.maximum(factors, 1)
