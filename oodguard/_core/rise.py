"""An interval for the rise from one share to another, valid however often it is looked at.

For a share `p`, the likelihood under a Beta prior over that under `p` is a martingale (Robbins
1970), and so is the product of two from independent samples. By Ville's inequality that passes
1 / level at the true pair with a chance of at most `level`, ever. Values between 0 and 1 vary less
than 0s and 1s do, so it holds for them too.
"""

from typing import NamedTuple

import numpy as np

from oodguard._core.intervals import LEVEL, Floats, Interval

# The middles of steps of a quarter of a point, which is finer than any figure is shown.
_STEP = 0.0025
_SHARES = np.arange(_STEP / 2, 1, _STEP)
# Jeffreys's, which loses least where a share is near 0, as those of wrong answers are.
_PRIOR = 0.5


class Share(NamedTuple):
    value: float
    size: float
    """Fractional where weights make it so."""


def rise(usual: Share, now: Share, level: float = LEVEL) -> Interval:
    """
    >>> [round(bound, 2) for bound in rise(Share(0.08, 600), Share(0.35, 100)).bounds]
    [0.09, 0.49]
    """
    possible = np.add.outer(_log_wealth(usual), _log_wealth(now)) < -np.log(level)
    before, after = np.nonzero(possible)
    value = now.value - usual.value
    rises = np.append((after - before) * _STEP, value)
    return Interval(value, max(float(rises.min()) - _STEP, -1), min(float(rises.max()) + _STEP, 1))


def _log_wealth(share: Share) -> Floats:
    """Of a bet against each of `_SHARES`."""
    from scipy.special import betaln

    hits, misses = share.value * share.size, (1 - share.value) * share.size
    mixture = betaln(_PRIOR + hits, _PRIOR + misses) - betaln(_PRIOR, _PRIOR)
    return np.asarray(mixture - hits * np.log(_SHARES) - misses * np.log1p(-_SHARES))
