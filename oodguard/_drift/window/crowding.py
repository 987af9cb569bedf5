"""A scan for a neighbourhood in which the window's prompts crowd out the baseline's.

A small new topic that lies close to known ones adds little to the MMD, which averages over all
of the space, and its prompts are not far enough from the baseline to be flagged.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from oodguard._core.vectors import Vectors
from oodguard._drift.window.comparisons import Difference
from oodguard._drift.window.permutation import Floats, Splits, permutation_p_value

# From about the fewest that can be significant, in steps small enough to fit any small topic.
_SIZES = (8, 12, 16, 24, 32)
_ROWS_AT_ONCE = 500


def compare_crowding(
    usual: Vectors, window: Vectors, permutations: int, rng: np.random.Generator
) -> Difference:
    """The statistic is the least likely count of window rows among any row's nearest (after
    Kulldorff, 1997). Vectors have unit length."""
    total = len(usual) + len(window)
    sizes = [size for size in _SIZES if size <= total / 2]
    # Equal vectors tie. In a random order, the tie is not broken in favour of a side.
    order = rng.permutation(total)
    nearest = order[_nearest(np.vstack([usual, window])[order], sizes[-1])]
    surprises = {
        size: -np.log(
            np.maximum(hypergeom.sf(np.arange(-1, size), total, len(window), size), 1e-99)
        )
        for size in sizes
    }

    def largest_surprise(splits: Splits) -> Floats:
        inside = np.ascontiguousarray(splits.T).view(np.uint8)
        counts, largest = np.zeros_like(inside), np.zeros(len(splits))
        for size, neighbours in enumerate(nearest.T, 1):
            counts += inside[neighbours]
            if size in surprises:
                largest = np.maximum(largest, surprises[size][counts.max(axis=0)])
        return largest

    p_value = permutation_p_value(
        largest_surprise, len(usual), len(window), permutations=permutations, rng=rng
    )
    counts = np.cumsum(nearest >= len(usual), axis=1)
    size = max(sizes, key=lambda size: surprises[size][counts[:, size - 1].max()])
    crowd = nearest[counts[:, size - 1].argmax(), :size] - len(usual)
    ours = crowd[crowd >= 0]
    blame = np.zeros(len(window))
    blame[ours] = np.arange(len(ours), 0, -1)
    message = (
        f"{len(ours)} of {size} neighbouring prompts are the window's, "
        f"against {len(window) / total:.0%} of all compared"
    )
    return Difference(len(ours) / size, len(window) / total, message, p_value, blame)


def _nearest(vectors: Vectors, count: int) -> NDArray[np.intp]:
    """Each row's nearest rows, itself among them, nearest first."""
    found = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        apart = -vectors[start : start + _ROWS_AT_ONCE] @ vectors.T
        close = np.argpartition(apart, count - 1, axis=1)[:, :count]
        found.append(np.take_along_axis(close, np.take_along_axis(apart, close, 1).argsort(), 1))
    return np.vstack(found)
