"""Nearest neighbours by cosine, with the same result in any batch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodguard._embedding.base import Vectors
from oodguard._scoring.units import Labels

_GRID = 2.0**11
_BLOCK_CELLS = 4_000_000


def on_grid(vectors: Vectors) -> Vectors:
    """Unit vectors rounded to multiples of 2**-11.

    Every partial sum of a dot product of two of them is a multiple of 2**-22 and below 4, so
    float32 holds it exactly, in whatever order BLAS adds. They also fit float16 without loss.
    """
    return (np.rint(vectors * _GRID) / _GRID).astype(np.float32, copy=False)


def unit_length(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Index:
    vectors: Vectors
    """On the grid."""
    units: Labels

    def nearest(
        self, queries: Vectors, count: int, without: Labels | None = None
    ) -> tuple[Labels, NDArray[np.float32]]:
        """Each query's nearest rows and their cosines, nearest first.

        Rows of the unit that `without` gives for a query come last, with a cosine of -inf.
        """
        count = min(count, len(self.vectors))
        rows = np.empty((len(queries), count), dtype=np.intp)
        cosines = np.empty((len(queries), count), dtype=np.float32)
        step = max(64, _BLOCK_CELLS // len(self.vectors))
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            similar = queries[block] @ self.vectors.T
            if without is not None:
                similar[without[block, None] == self.units] = -np.inf
            rows[block], cosines[block] = _largest(similar, count)
        return rows, cosines


def _largest(values: NDArray[np.float32], count: int) -> tuple[Labels, NDArray[np.float32]]:
    each = np.arange(len(values))[:, None]
    top = np.argpartition(values, -count, axis=1)[:, -count:]
    top = top[each, np.argsort(-values[each, top], axis=1, kind="stable")]
    return top, values[each, top]
