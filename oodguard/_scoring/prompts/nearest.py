"""Nearest neighbours by cosine, with the same result in any batch."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels

# The finest that float16 holds exactly.
GRID = 2.0**11
_BLOCK_VALUES = 2_000_000
# The default `max_size`, so that search is exact unless a user raises that. A larger index is cut
# into cells, and a query reads about half as many rows as this.
_LARGEST_WHOLE = 20_000
_CELL_ROWS = 500
_PROBES = 20
_PROBED_AT_ONCE = 8_192
# Below this, the vectors are read faster than they could be sifted.
_LEAST_SIFTED = 4_000
# Of cosines. Near the square root of a usual index's rows for each neighbour, the work is least.
_GROUP = 16

Found = tuple[Labels, NDArray[np.float32]]


def on_grid(vectors: Vectors) -> Vectors:
    """Unit vectors rounded to multiples of 2**-11.

    Every partial sum of a dot product of two of them is a multiple of 2**-22 and below 4, so
    float32 holds it exactly, in whatever order BLAS adds. They also fit float16 without loss.
    """
    return np.asarray(np.rint(vectors * GRID) / GRID, dtype=np.float32)


def unit_length(vectors: Vectors) -> Vectors:
    lengths = np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
    return np.asarray(vectors / np.maximum(lengths, 1e-9), dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Index:
    """A small index is searched whole. A large one is cut into cells, and only some are read."""

    vectors: Vectors
    """On the grid."""
    units: Labels
    centers: Vectors
    """Of the cells. A small index has none."""
    cells: Labels
    """The cell of each row."""

    @classmethod
    def build(cls, vectors: Vectors, units: Labels) -> Self:
        if len(vectors) <= _LARGEST_WHOLE:
            return cls(vectors, units, vectors[:0], np.zeros(len(vectors), dtype=np.intp))
        centers = _cell_centers(vectors, len(vectors) // _CELL_ROWS)
        return cls(vectors, units, centers, _search(vectors, centers, 1)[0][:, 0])

    def nearest(self, queries: Vectors, count: int, without: Labels | None = None) -> Found:
        """Each query's nearest rows and their cosines, nearest first.

        Rows of the unit that `without` gives for a query come last, with a cosine of -inf.
        """
        if not len(self.centers):
            alone = len(queries) == 1 and without is None and len(self.vectors) >= _LEAST_SIFTED
            if alone and (found := self._sieve.nearest(queries[0], count)):
                return found
            return _search(queries, self.vectors, count, self.units, without)
        rows, cosines = _nothing_found(len(queries), count)
        for start in range(0, len(queries), _PROBED_AT_ONCE):
            block = slice(start, start + _PROBED_AT_ONCE)
            own = None if without is None else without[block]
            rows[block], cosines[block] = self._probe(queries[block], count, own)
        # A query whose cells hold too few rows of other units is searched for everywhere.
        short = np.flatnonzero(np.isinf(cosines[:, -1]))
        own = None if without is None else without[short]
        rows[short], cosines[short] = _search(queries[short], self.vectors, count, self.units, own)
        return rows, cosines

    def shrink(self) -> None:
        """Frees the cells' copy of the vectors, until the next search."""
        vars(self).pop("_contents", None)

    def _probe(self, queries: Vectors, count: int, without: Labels | None) -> Found:
        probed, _ = _search(queries, self.centers, _PROBES)
        rows, cosines = _nothing_found(probed.size, count)
        for cell in np.unique(probed).tolist():
            members, vectors = self._contents[cell]
            slots = np.flatnonzero(probed == cell)
            asking = slots // probed.shape[1]
            own = None if without is None else without[asking]
            found, similar = _search(queries[asking], vectors, count, self.units[members], own)
            rows[slots, : found.shape[1]] = members[found]
            cosines[slots, : found.shape[1]] = similar
        best, similar = _largest(cosines.reshape(len(queries), -1), count)
        return np.take_along_axis(rows.reshape(len(queries), -1), best, axis=1), similar

    @cached_property
    def _sieve(self) -> "_Sieve":
        return _Sieve(self.vectors)

    @cached_property
    def _contents(self) -> list[tuple[Labels, Vectors]]:
        # Views of one copy, which the allocator can hand back to the system when it is freed.
        order = np.argsort(self.cells, kind="stable")
        ends = np.bincount(self.cells, minlength=len(self.centers)).cumsum()[:-1]
        return [*zip(np.split(order, ends), np.split(self.vectors[order], ends), strict=True)]


class _Sieve:
    """For a lone query, reading every vector takes longer than the sums. A quarter of their
    principal components, and the length of the rest, rule most rows out for certain."""

    def __init__(self, vectors: Vectors) -> None:
        sample = vectors[:: len(vectors) // _LEAST_SIFTED]
        _, axes = np.linalg.eigh(sample.T @ sample)
        self._vectors = vectors
        self._axes = np.ascontiguousarray(axes[:, -(len(axes) // 4 + 1) :])
        self._outlines = self._outline(vectors)

    def nearest(self, query: Vectors, count: int) -> Found | None:
        """Just what the whole search would find, or None where that search is needed."""
        ceilings = _products(self._outline(query[None]), self._outlines)[0]
        likely = ceilings.argpartition(-4 * count)[-4 * count :]
        floor = sorted((self._vectors[likely] @ query).tolist())[-count - 1]
        (rows,) = (ceilings >= floor).nonzero()
        if len(rows) > len(ceilings) // 4:
            return None
        best, cosines = _largest(_products(query[None], self._vectors[rows]), count + 1)
        tied = len({*cosines[0].tolist()}) < cosines.size
        return None if tied else (rows[best[:, :count]], cosines[:, :count])

    def _outline(self, vectors: Vectors) -> Vectors:
        """The product of two outlines is at least that of their vectors, despite rounding."""
        heads = vectors @ self._axes
        rests = np.vecdot(vectors, vectors) - np.vecdot(heads, heads)
        return np.concatenate((heads, np.sqrt(rests + 1e-3)[:, None]), axis=1)


def cluster_centers(vectors: Vectors, count: int, **options: object) -> Vectors:
    """By k-means, as unit vectors on the grid. The options are scikit-learn's."""
    # Imported here because scikit-learn takes a second to load, and scoring does not need it.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # One thread adds in one order, so that a rerun finds the same centres.
    with warnings.catch_warnings(), threadpool_limits(1, user_api="openmp"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        means = KMeans(count, n_init=1, **options).fit(vectors)
    return on_grid(unit_length(means.cluster_centers_))


def _cell_centers(vectors: Vectors, count: int) -> Vectors:
    """A few rounds on an even sample will do, since a search reads many cells."""
    sample = vectors[:: max(1, len(vectors) // (60 * count))]
    return cluster_centers(sample, count, init=sample[:: len(sample) // count][:count], max_iter=5)


def _search(
    queries: Vectors,
    vectors: Vectors,
    count: int,
    units: Labels | None = None,
    without: Labels | None = None,
) -> Found:
    count = min(count, len(vectors))
    rows, cosines = _nothing_found(len(queries), count)
    if count == 0:
        return rows, cosines
    step = max(64, _BLOCK_VALUES // len(vectors))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        similar = _products(queries[block], vectors)
        if without is not None:
            similar[without[block, None] == units] = -np.inf
        rows[block], cosines[block] = _largest(similar, count)
    return rows, cosines


def _products(queries: Vectors, vectors: Vectors) -> Vectors:
    # For one query BLAS would wake its threads, which then spin on the cores that the model needs.
    return np.vecdot(queries, vectors)[None] if len(queries) == 1 else queries @ vectors.T


def _nothing_found(queries: int, count: int) -> Found:
    shape = (queries, count)
    return np.zeros(shape, dtype=np.intp), np.full(shape, -np.inf, dtype=np.float32)


def _largest(values: NDArray[np.float32], count: int) -> Found:
    """The largest values lie in the groups with the largest maxima, so only those are ranked."""
    each, groups = np.arange(len(values))[:, None], values.shape[1] // _GROUP
    if len(values) == 1 or groups < 4 * count:
        return _ranked(values, count)
    maxima = values[:, : groups * _GROUP].reshape(-1, _GROUP, groups).max(axis=1)
    best = maxima.argpartition(-count - 1, axis=1)[:, -count - 1 :]
    grouped = (best[:, :, None] + groups * np.arange(_GROUP)).reshape(len(values), -1)
    left_over = np.tile(np.arange(groups * _GROUP, values.shape[1]), (len(values), 1))
    places = np.hstack([grouped, left_over])
    top, found = _ranked(values[each, places], count + 1)
    top = places[each, top[:, :count]]
    # Which of two equals comes first must not depend on the way that they were found.
    tied = (found[:, 1:] == found[:, :-1]).any(axis=1)
    top[tied], _ = _ranked(values[tied], count)
    return top, values[each, top]


def _ranked(values: NDArray[np.float32], count: int) -> Found:
    each = np.arange(len(values))[:, None]
    top = values.argpartition(-count, axis=1)[:, -count:]
    top = top[each, (-values[each, top]).argsort(axis=1, kind="stable")]
    return top, values[each, top]
