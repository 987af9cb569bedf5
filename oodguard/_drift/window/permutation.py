"""Permutation tests that stop as soon as the answer is plain."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# One row for each way to split the pooled sample: True where a row falls in the window.
Splits = NDArray[np.bool_]

# Most windows are quiet, and ten splits as extreme, which end a test, come within the first
# hundred.
_FIRST_BATCH = 100
_MOST_CELLS_IN_A_BATCH = 8_000_000
# With ten, a p-value is known to about a third of itself.
_ENOUGH_AS_EXTREME = 10
# Few enough that their random numbers stay in the processor's cache.
_DRAWN_AT_ONCE = 32
# Splits that tie must count as extreme, though single precision rounds them apart.
_TIE = 1e-4


@dataclass(frozen=True, slots=True)
class Distance:
    """How far a window is from the baseline, beside what chance gives at the same sizes."""

    value: float
    no_drift: float
    """The mean over random splits of the same rows."""
    no_drift_limit: float
    """What 95% of those splits stay below."""

    @classmethod
    def of(cls, values: Floats) -> "Distance":
        """From the values of `splits`, where the true split comes first."""
        chance = values[1:]
        return cls(float(values[0]), float(chance.mean()), float(np.quantile(chance, 0.95)))


def splits(usual: int, window: int, count: int, rng: np.random.Generator) -> Splits:
    """The true split of `usual` rows followed by `window` rows, then `count` random ones."""
    made = np.zeros((count + 1, usual + window), dtype=np.bool_)
    made[0, usual:] = True
    for start in range(1, count + 1, _DRAWN_AT_ONCE):
        some = made[start : start + _DRAWN_AT_ONCE]
        draws = rng.random(some.shape)
        some[:] = draws < np.partition(draws, window, axis=1)[:, window, None]
    return made


def permutation_p_value(
    statistic: Callable[[Splits], Floats],
    usual: int,
    window: int,
    *,
    permutations: int,
    rng: np.random.Generator,
) -> float:
    """The chance that a random split has a statistic as large as the true one. Never zero.

    Sampling ends early once ten splits are as large, which keeps the p-value valid (Besag and
    Clifford, 1991) and spares a quiet window the thousands that a small level needs.
    """
    done = as_extreme = 0
    largest_batch = max(_FIRST_BATCH, _MOST_CELLS_IN_A_BATCH // (usual + window))
    while done < permutations and as_extreme < _ENOUGH_AS_EXTREME:
        count = min(max(_FIRST_BATCH, 4 * done), largest_batch, permutations - done)
        values = statistic(splits(usual, window, count, rng))
        as_extreme += as_extreme_count(values)
        done += count
    return (as_extreme + 1) / (done + 1)


def as_extreme_count(values: Floats) -> int:
    """How many of the others are as large as the first."""
    return int(np.sum(values[1:] >= values[0] - _TIE * max(1, abs(values[0]))))
