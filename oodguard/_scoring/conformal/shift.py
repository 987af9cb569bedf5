"""A query's own part in the two drift measures, and the kernels that the MMD test shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.prompts.query import Query, neighborhoods
from oodguard._trace.records import Shift

# A kernel is exp(-sharpness * squared distance / median squared distance). Each is the fourth
# power of the one before, which saves the test two of three exponentials.
SHARPNESS = (0.5, 2.0, 8.0)

# Each costs a product for every call, and their mean has settled by then. The manual states both.
_LANDMARKS = 256
_DESTINATIONS = 5


def median_squared_distance(rows: NDArray[np.float64]) -> float:
    """Among rows that differ, because most short answers may be the same."""
    products = rows @ rows.T
    norms = np.diag(products)
    squared = norms[:, None] + norms - 2 * products
    apart = squared[squared > 1e-8]
    return float(np.median(apart)) if len(apart) else 1.0


@dataclass(frozen=True, eq=False)
class ShiftMeter:
    landmarks: Vectors
    """A sample of the fit part."""
    median: float
    """The median squared distance between landmarks, which sets the kernels' widths."""
    usual: float
    """The mean kernel value between two landmarks."""

    @classmethod
    def fit(cls, vectors: Vectors, rng: np.random.Generator) -> Self:
        landmarks = vectors[rng.permutation(len(vectors))[:_LANDMARKS]]
        squared = _squared((landmarks @ landmarks.T)[np.triu_indices(len(landmarks), 1)])
        # The floor keeps the rounding of vectors from looking like a distance.
        median = max(median_squared_distance(landmarks.astype(np.float64)), 1e-3)
        return cls(landmarks, median, float(_mean_kernels(squared[None] / median)[0]))

    def measure(self, queries: Sequence[Query], vectors: Vectors) -> list[Shift]:
        """The witness is 0 for an average query and positive where the baseline is thin.

        The cost is the mean distance over which the query's mass moves to its nearest rows.
        """
        nears = _mean_kernels(_squared(vectors @ self.landmarks.T) / self.median).tolist()
        return [
            Shift(mmd_witness=round(self.usual - near, 5), transport_cost=round(cost, 4))
            for near, cost in zip(nears, _transport_costs(queries), strict=True)
        ]


def _transport_costs(queries: Sequence[Query]) -> list[float]:
    _, cosines = neighborhoods(queries, _DESTINATIONS)
    found = np.isfinite(cosines)
    sums = np.sqrt(_squared(np.where(found, cosines, np.float32(1)))).sum(axis=1)
    costs: list[float] = (sums / found.sum(axis=1)).tolist()
    return costs


def _squared(cosines: Vectors) -> Vectors:
    return np.maximum(2 - 2 * cosines, np.float32(0))


def _mean_kernels(squared: Vectors) -> NDArray[np.float64]:
    """One for each row."""
    values = np.exp(-squared[:, None] * np.array(SHARPNESS)[:, None]).reshape(len(squared), -1)
    return np.asarray(values.sum(axis=1) / values.shape[1])
