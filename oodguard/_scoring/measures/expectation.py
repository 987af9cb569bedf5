"""What similar prompts get: the one way in which a call is compared like with like.

A value is a linear trend in what is known of the call, plus the mean of what that trend leaves over
for the prompt's neighbours (a partially linear model; Robinson 1988). A row of the fit part has
neighbours from other units only, so its error is as large as that of a live call.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodguard._scoring.measures.table import Floats
from oodguard._scoring.prompts.query import NEIGHBORS, Query, in_batches, neighborhoods
from oodguard._trace.records import Trace

LEAST_UNITS = 10
"""Fewer give no spread worth the name. A label needs as many calls with it, and without."""

# Bounds the regression where a label is as good as an id.
_MOST_LABELS = 32
# A neighbour weighs 1 / (this - similarity)**2. Nearer to 1, a prompt that the baseline has would
# be judged by that one reply.
_WEIGHT_POLE = 1.15
# The whole fit part counts as so many more neighbours, for where few of them have a value.
_PRIOR_NEIGHBORS = 2
# The neighbours' part in a variance. Twenty squared errors are too noisy to stand alone.
_LOCAL_VARIANCE = 0.7
# Squared errors are capped here, so that one runaway does not excuse its neighbours'.
_LARGEST_ERROR_QUANTILE = 0.98


@dataclass(frozen=True, eq=False)
class Trend:
    """What a prediction may rest on besides the prompt's meaning: sizes, and the call's labels."""

    labels: list[tuple[str, str]]
    lows: Floats
    highs: Floats
    """With `lows`, the range of each size in the fit part. The trend does not reach beyond it."""

    @classmethod
    def fit(cls, queries: Sequence[Query], sizes: Floats) -> Self:
        counts = Counter(label for query in queries for label in _labels(query.trace))
        varied = [
            label
            for label, count in counts.most_common(_MOST_LABELS)
            if LEAST_UNITS <= count <= len(queries) - LEAST_UNITS
        ]
        return cls(varied, sizes.min(axis=0), sizes.max(axis=0))

    def design(self, queries: Sequence[Query], sizes: Floats) -> Floats:
        marks = [[getattr(q.trace, name) == x for name, x in self.labels] for q in queries]
        return np.hstack([sizes.clip(self.lows, self.highs), marks])


@dataclass(frozen=True, eq=False)
class Expectation:
    trend: Trend
    slopes: Floats
    center: Floats
    leftovers: NDArray[np.float32]
    """For each row of the fit part: 1, its squared error, and its values less the trend and the
    center. Zeros where it has none."""
    trust: Floats
    """For each value, how far the neighbours' leftovers foretell a row's own."""
    variance: float

    @classmethod
    def fit(
        cls, queries: Sequence[Query], values: ArrayLike, sizes: ArrayLike | None = None
    ) -> Self | None:
        """From any rows of the fit part, each with one value or several. None if they are too few.

        `sizes` are what the values grow with: by default, the log of the prompt's words.
        """
        # Imported here because it takes a second to load, and scoring does not need it.
        from sklearn.linear_model import Ridge

        if len({query.unit for query in queries}) < LEAST_UNITS:
            return None
        measured, given = _matrix(values, queries), _sizes(queries, sizes)
        trend = Trend.fit(queries, given)
        design = trend.design(queries, given)
        # Differences from the neighbours, so that a topic's habits are not put down to its size.
        apart = [each - each.mean(axis=0) for each in (design, measured)]
        ridge = Ridge().fit(*(each - _among_neighbors(each, queries) for each in apart))
        slopes = ridge.coef_.reshape(measured.shape[1], -1).T
        center = (measured - design @ slopes).mean(axis=0)
        # Rounded so that the archive can halve them.
        left = (measured - design @ slopes - center).astype(np.float16).astype(np.float64)

        near = _among_neighbors(left, queries)
        trust = ((near * left).sum(axis=0) / ((near**2).sum(axis=0) + 1e-3)).clip(0)
        errors = ((left - trust * near) ** 2).mean(axis=1)
        errors = np.minimum(errors, np.quantile(errors, _LARGEST_ERROR_QUANTILE))
        variance = float(errors.mean())
        excess = (errors - variance).astype(np.float16)
        leftovers = _by_row(np.column_stack([excess, left]), queries)
        return cls(trend, slopes, center, leftovers, trust, variance)

    def predict(
        self, queries: Sequence[Query], sizes: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """A row of expected values for each query, and the variance about them."""
        near = _weighted_means(self.leftovers, queries)
        trend = self.trend.design(queries, _sizes(queries, sizes)) @ self.slopes
        variance = self.variance + _LOCAL_VARIANCE * near[:, 0]
        return trend + self.center + self.trust * near[:, 1:], variance

    def predict_one(
        self, queries: Sequence[Query], resolution: float, sizes: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """The expected value and its standard deviation, which is at least `resolution`."""
        expected, variance = self.predict(queries, sizes)
        return expected[:, 0], np.sqrt(variance + resolution**2)


def _labels(trace: Trace) -> list[tuple[str, str]]:
    named = {"mode": trace.mode, "model": trace.model, "persona": trace.persona}
    return [(field, value) for field, value in named.items() if value]


def _matrix(values: ArrayLike, queries: Sequence[Query]) -> Floats:
    return np.asarray(values, np.float64).reshape(len(queries), -1)


def _sizes(queries: Sequence[Query], sizes: ArrayLike | None) -> Floats:
    return _matrix([math.log1p(q.words) for q in queries] if sizes is None else sizes, queries)


def _by_row(values: Floats, queries: Sequence[Query]) -> NDArray[np.float32]:
    """In the order of the fit part, behind a column that says which rows have values."""
    table = np.zeros((len(queries[0].index.vectors), 1 + values.shape[1]), np.float32)
    rows = [query.row for query in queries]
    table[rows, 0], table[rows, 1:] = 1, values
    return table


def _among_neighbors(centered: Floats, queries: Sequence[Query]) -> Floats:
    table = _by_row(centered, queries)
    return np.vstack([_weighted_means(table, batch) for batch in in_batches(queries)])


def _weighted_means(table: NDArray[Any], queries: Sequence[Query]) -> Floats:
    """For each query, the mean of its neighbours' rows, drawn a little towards zero."""
    rows, similarities = neighborhoods(queries, NEIGHBORS)
    weights = (_WEIGHT_POLE - similarities.astype(np.float64)) ** -2
    totals = (weights[:, :, None] * table[rows]).sum(axis=1)
    prior = _PRIOR_NEIGHBORS / NEIGHBORS * weights.sum(axis=1, keepdims=True) + 1e-9
    return np.asarray(totals[:, 1:] / (totals[:, :1] + prior))
