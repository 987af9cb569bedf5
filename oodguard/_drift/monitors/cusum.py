"""Page's CUSUM, in whole numbers so that no cut of the stream changes a sum."""

import numpy as np

from oodguard._drift.monitors.observations import Ints

STEPS_A_NAT = 4_096
"""The fixed-point scale: this many steps are 1 in the natural log of a likelihood ratio."""


def cusum(start: Ints, steps: Ints) -> Ints:
    """Each row's running sum from its `start`, never allowed below zero.

    >>> cusum(np.array([1]), np.array([[2, -5, 1, 1]])).tolist()
    [[3, 0, 1, 2]]
    """
    sums = np.cumsum(steps, axis=1)
    sums += start[:, None]
    lowest = np.minimum.accumulate(sums, axis=1)
    sums -= np.minimum(lowest, 0, out=lowest)
    return sums
