"""Maximum mean discrepancy (Gretton et al., 2012), with Gaussian kernels of three widths.

The wide kernel sees a changed mix and the narrow one a small new cluster. Kernels are made a
tile at a time and applied to all splits in one matrix product, so no kernel matrix is ever held.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._drift.window.permutation import (
    Distance,
    Floats,
    Splits,
    as_extreme_count,
    permutation_p_value,
)
from oodguard._scoring.conformal.shift import SHARPNESS, median_squared_distance

# For `beats_all`: 128**8 splits to draw from, out of 36 tables that each fit the cache.
_PIECES = 8
_HANDS = 128
_CHOICES_AT_ONCE = 20_000

Forms = Callable[[slice, slice], Iterable[Vectors]]
"""That part of each of several symmetric matrices."""

# A larger sample is cut into random blocks and only pairs within a block are compared (Zaremba
# et al., 2013). Every row still counts and the test stays exact, in linear time.
BLOCK = 5_000
# A tile of 400 by 400 in single precision stays in the processor's cache.
_TILE = 400
# Their 80,000 pairs give a median that is steady enough for a kernel's width.
_ROWS_FOR_THE_MEDIAN = 400
# The shortcut tries this many splits for each permutation, so that it is seldom wrong.
_ASSEMBLED_FOR_EACH = 20


def beats_all(forms: Forms, weights: Vectors, count: int, rng: np.random.Generator) -> bool:
    """Whether the largest of the quadratic forms is larger at `weights` than at any of `count`
    rearrangements of them. The rows must be in random order.

    That takes very many splits for the price of a few. The rows are cut into pieces, and each piece
    is dealt some hands: its true sides, and shuffles of them. Any choice of one hand for each piece
    is a split, and its sum is read from small tables. Without drift the true hands are like any
    others, and beat N choices at most once in N + 1.
    """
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


@dataclass(frozen=True, slots=True)
class MMDResult:
    distance: Distance
    """The root of the unbiased squared MMD, averaged over the kernels; zero where negative."""
    p_value: float
    """Of the kernel that stands out most, allowing for that choice."""


class PooledKernels:
    """The kernels on two samples taken together. Nothing in them depends on a row's side."""

    def __init__(self, usual: Vectors, window: Vectors, rng: np.random.Generator) -> None:
        self._usual, self._window = usual, window
        order = rng.permutation(len(usual) + len(window))
        self._blocks = np.array_split(order, -(-len(order) // BLOCK))
        sample = self._rows(order[:_ROWS_FOR_THE_MEDIAN]).astype(np.float64)
        self._centre = sample.mean(axis=0).astype(np.float32)
        self.median = median_squared_distance(sample)

    def squared_mmd(self, splits: Splits) -> tuple[Floats, Floats]:
        """For each kernel and split: the unbiased estimate, and the same in standard errors."""
        sums = np.zeros((len(SHARPNESS), len(splits)))
        pairs = np.zeros(len(splits))
        variance = np.zeros(len(SHARPNESS))
        for block in self._blocks:
            inside = splits.T[block]
            block_sums, squares, _ = _centred_sums(self._scaled(self._rows(block)), inside)
            size = len(block)
            sums += block_sums
            pairs += _pair_weight(inside.sum(axis=0).astype(np.float64), size)
            variance += _variance(squares, size, splits[0].mean(keepdims=True))
        error = _standard_error(variance)
        return sums / np.maximum(pairs, 1e-9), sums / error[:, None]

    def beats_assembled_splits(self, count: int, rng: np.random.Generator) -> bool:
        """Whether the true split stands out more than `count` cheap ones. For a single block."""
        (block,) = self._blocks
        rows, inside = self._scaled(self._rows(block)), block >= len(self._usual)
        _, squares, diagonals = _centred_sums(rows, inside[:, None])
        errors = _standard_error(_variance(squares, len(block), inside.mean(keepdims=True)))

        def standardised(top: slice, side: slice) -> Iterator[Vectors]:
            for index, kernel in enumerate(_kernels(rows[top], rows[side])):
                form = kernel / np.float32(errors[index])
                if top == side:
                    np.fill_diagonal(form, diagonals[index, top] / errors[index])
                yield form

        return beats_all(standardised, (inside - inside.mean()).astype(np.float32), count, rng)

    def witness(self) -> Floats:
        """For each window row, how much denser the window is around it than the baseline."""
        window = self._scaled(self._window)
        own = (_kernel_sums(window, window) - len(SHARPNESS)) / (len(window) - 1)
        other = _kernel_sums(window, self._scaled(self._usual)) / len(self._usual)
        return (own - other) / len(SHARPNESS)

    def _rows(self, indices: NDArray[np.int64]) -> Vectors:
        rows = np.empty((len(indices), self._usual.shape[1]), dtype=np.float32)
        usual = indices < len(self._usual)
        rows[usual] = self._usual[indices[usual]]
        rows[~usual] = self._window[indices[~usual] - len(self._usual)]
        return rows

    def _scaled(self, rows: Vectors) -> Vectors:
        """Rows for which the widest kernel is exp(-squared distance / 2)."""
        scale = np.sqrt(2 * SHARPNESS[0] / self.median)
        return np.asarray(np.multiply(rows - self._centre, scale, dtype=np.float32))


def mmd_test(
    usual: Vectors, window: Vectors, *, permutations: int, rng: np.random.Generator
) -> MMDResult:
    """Tests whether two samples, of two or more independent rows each, have one source."""
    kernels = PooledKernels(usual, window, rng)
    distances: list[Distance] = []
    sizes = len(usual), len(window)
    may_assemble = permutations >= 1_000 and min(sizes) >= 100 and 1_000 <= sum(sizes) <= BLOCK
    settled = False

    def largest_in_standard_errors(splits: Splits) -> Floats:
        nonlocal settled
        if settled:
            return np.append(1.0, np.zeros(len(splits) - 1))  # The true split is the largest.
        estimates, standardised = kernels.squared_mmd(splits)
        largest: Floats = standardised.max(axis=0)
        if not distances:
            distances.append(Distance.of(np.sqrt(np.maximum(estimates.mean(axis=0), 0))))
            # In a plain drift no split will come near, and cheaper ones can show that.
            if may_assemble and largest[0] > 2 * largest[1:].max():
                count = _ASSEMBLED_FOR_EACH * permutations
                settled = kernels.beats_assembled_splits(count, rng.spawn(1)[0])
        return largest

    p_value = permutation_p_value(
        largest_in_standard_errors, len(usual), len(window), permutations=permutations, rng=rng
    )
    return MMDResult(distances[0], p_value)


def _pair_weight(inside: Floats, size: int) -> Floats:
    """What a centred sum is divided by to give the unbiased squared MMD."""
    outside = size - inside
    return inside * (inside - 1) * outside * (outside - 1) / ((size - 1) * (size - 2))


def _variance(squares: Floats, size: int, share: Floats) -> Floats:
    """From the expected weight, not a split's own, so that every split has the same scale."""
    expected = float(_pair_weight(size * share, size)[0])
    return 2 * squares * max(expected, 1) / (size * max(size - 3, 1))


def _standard_error(variance: Floats) -> Floats:
    return np.sqrt(np.maximum(variance, 1e-4))


def _tiles(size: int) -> list[slice]:
    return [slice(start, start + _TILE) for start in range(0, size, _TILE)]


def _kernels(left: Vectors, right: Vectors) -> Iterator[Vectors]:
    """Each kernel in turn, in one buffer."""
    kernel = left @ right.T
    kernel -= np.einsum("ij,ij->i", left, left)[:, None] / 2
    kernel -= np.einsum("ij,ij->i", right, right) / 2
    yield np.exp(kernel, out=kernel)
    for _ in SHARPNESS[1:]:
        yield np.square(np.square(kernel, out=kernel), out=kernel)


def _kernel_sums(left: Vectors, right: Vectors) -> Floats:
    sums = np.zeros(len(left))
    for rows in _tiles(len(left)):
        for columns in _tiles(len(right)):
            sums[rows] += sum(each.sum(axis=1) for each in _kernels(left[rows], right[columns]))
    return sums


def _centred_sums(rows: Vectors, inside: Splits) -> tuple[Floats, Floats, Floats]:
    """Each U-centred kernel's sum over the window's pairs in each split, its sum of squares, and
    the diagonal that centres it.

    U-centring (Szekely and Rizzo, 2014) makes every row of a kernel sum to zero, so that this one
    sum gives the unbiased MMD. `inside` has a column for each split.
    """
    size, count = inside.shape
    # Weights that sum to zero keep the sums small enough for single precision.
    weights = np.subtract(inside, inside.mean(axis=0), dtype=np.float32, order="C")
    sums = np.zeros((len(SHARPNESS), count))
    squares = np.zeros(len(SHARPNESS))
    row_sums = np.zeros((len(SHARPNESS), size))
    tiles, ones = _tiles(size), np.ones(_TILE, dtype=np.float32)
    for first, top in enumerate(tiles):
        for side in tiles[first:]:
            copies = 1 if side == top else 2
            for index, kernel in enumerate(_kernels(rows[top], rows[side])):
                if side == top:
                    np.fill_diagonal(kernel, 0)
                else:
                    row_sums[index, side] += ones[: kernel.shape[0]] @ kernel
                row_sums[index, top] += kernel @ ones[: kernel.shape[1]]
                squares[index] += copies * np.vdot(kernel, kernel)
                sums[index] += copies * np.einsum("ij,ij->j", weights[top], kernel @ weights[side])
    totals = row_sums.sum(axis=1)
    diagonal = (2 * row_sums - totals[:, None] / (size - 1)) / (size - 2)
    sums += diagonal.astype(np.float32) @ np.square(weights, out=weights)
    squares -= (2 * np.sum(row_sums**2, axis=1) - totals**2 / (size - 1)) / (size - 2)
    return sums, squares, diagonal
