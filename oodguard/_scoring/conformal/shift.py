"""A query's own part in the two drift measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.kernels import SHARPNESS, median_squared_distance
from oodguard._scoring.prompts.query import Query
from oodguard._trace.records import Shift

_LANDMARKS = 256
_DESTINATIONS = 5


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
    nearest = [query.similarities[:_DESTINATIONS] for query in queries]
    cosines = np.ones((len(queries), _DESTINATIONS), np.float32)
    for own, found in zip(cosines, nearest, strict=True):
        own[: len(found)] = found
    sums = np.sqrt(_squared(cosines)).sum(axis=1).tolist()
    return [total / len(found) for total, found in zip(sums, nearest, strict=True)]


def _squared(cosines: Vectors) -> Vectors:
    return np.maximum(2 - 2 * cosines, np.float32(0))


def _mean_kernels(squared: Vectors) -> NDArray[np.float64]:
    """One for each row."""
    values = np.exp(-squared[:, None] * np.array(SHARPNESS)[:, None]).reshape(len(squared), -1)
    return np.asarray(values.sum(axis=1) / values.shape[1])
