"""Very many splits for the price of a few, where the statistic is a sum over pairs of rows.

The rows are cut into pieces, and each piece is dealt some hands: its true sides, and shuffles of
them. Any choice of one hand for each piece is a split, and its sum is read from small tables.
Without drift the true hands are like any others, and beat N choices at most once in N + 1.
"""

from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement, pairwise

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._drift.window.permutation import Floats, as_extreme_count

_PIECES = 8
_HANDS = 128
_CHOICES_AT_ONCE = 20_000

Forms = Callable[[slice, slice], Iterable[Vectors]]
"""That part of each of several symmetric matrices."""


def beats_all(forms: Forms, weights: Vectors, count: int, rng: np.random.Generator) -> bool:
    """Whether the largest of the quadratic forms is larger at `weights` than at any of `count`
    rearrangements of them. The rows must be in random order."""
    edges = np.linspace(0, len(weights), _PIECES + 1, dtype=int).tolist()
    pieces = [slice(*ends) for ends in pairwise(edges)]
    hands = [_deal(weights[piece], rng) for piece in pieces]
    tables = {
        (a, b): np.stack([hands[a] @ form @ hands[b].T for form in forms(pieces[a], pieces[b])], -1)
        * (1 if a == b else 2)
        for a, b in combinations_with_replacement(range(_PIECES), 2)
    }

    def largest(choices: NDArray[np.int64]) -> Floats:
        parts = (
            table.reshape(_HANDS**2, -1).take(choices[a] * _HANDS + choices[b], axis=0)
            for (a, b), table in tables.items()
        )
        return np.asarray(np.max(sum(parts), axis=1), np.float64)

    for done in range(0, count, _CHOICES_AT_ONCE):
        choices = rng.integers(_HANDS, size=(_PIECES, 1 + min(_CHOICES_AT_ONCE, count - done)))
        choices[:, 0] = 0
        if as_extreme_count(largest(choices)):
            return False
    return True


def _deal(true: Vectors, rng: np.random.Generator) -> Vectors:
    return np.vstack([true, rng.permuted(np.tile(true, (_HANDS - 1, 1)), axis=1)])
