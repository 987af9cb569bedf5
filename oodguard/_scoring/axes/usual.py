"""What the axes remember of the fit part: counts, ranges, and values for similar prompts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._scoring.query import Query

Floats = NDArray[np.float64]

_LEAST_ROWS = 10


def count_units(
    queries: Sequence[Query], items: Callable[[Query], Iterable[str]]
) -> dict[str, int]:
    """In how many units each item occurs. Less `Query.in_fit`, that leaves a row's own out."""
    units: defaultdict[int, list[Query]] = defaultdict(list)
    for query in queries:
        units[query.unit].append(query)
    counts: Counter[str] = Counter()
    for members in units.values():
        counts.update(set[str]().union(*map(items, members)))
    return dict(sorted(counts.items()))


def unseen(items: Iterable[str], counts: Mapping[str, int], query: Query) -> list[str]:
    """The items that no unit has, other than the query's own."""
    own = query.in_fit
    return [item for item in items if counts.get(item, 0) <= own]


def usual_ranges(rows: Sequence[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """The middle 95% of each measurement."""
    ranges = {}
    for name in rows[0]:
        low, high = np.quantile([row[name] for row in rows], [0.025, 0.975], method="nearest")
        ranges[name] = (float(low), float(high))
    return ranges


def span(low: float, high: float, spec: str = ",.0f") -> str:
    """
    >>> span(20, 1950), span(0, 0.001, ".0%")
    ('20 to 1,950', '0%')
    """
    return " to ".join(dict.fromkeys((format(low, spec), format(high, spec))))


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


@dataclass(frozen=True, eq=False)
class Expectation:
    """Predicts a trace's measurements from those of similar prompts and its prompt's length."""

    table: Floats
    """For each fit row: 1, its measurements, and their squared errors. Zeros where it has none."""
    prior: Floats
    """The mean row of the table, which counts as two more neighbours."""
    slopes: Floats
    """For each measurement: a constant, the neighbours' mean, and the log of the prompt's words."""
    sizes: tuple[float, float]
    """The range of that log in the fit part. The prediction does not reach beyond it."""
    resolution: float

    @classmethod
    def fit(
        cls,
        queries: Sequence[Query],
        measured: Sequence[Sequence[float] | None],
        resolution: float,
        *,
        by_size: bool = True,
    ) -> Self | None:
        """None where too few rows have the measurements."""
        rows = [row for row, values in enumerate(measured) if values is not None]
        if len({queries[row].unit for row in rows}) < _LEAST_ROWS:
            return None
        values = np.array([measured[row] for row in rows], dtype=np.float64)
        width = values.shape[1]
        table = np.zeros((len(queries), 1 + 2 * width))
        table[rows, 0], table[rows, 1 : 1 + width] = 1, values
        prior = table[rows].mean(axis=0)
        near = np.array([_local(table, prior, queries[row])[1 : 1 + width] for row in rows])
        sizes = np.array([math.log1p(queries[row].words) * by_size for row in rows])
        slopes = np.empty((3, width))
        for column in range(width):
            design = np.column_stack([np.ones(len(rows)), near[:, column], sizes])
            slopes[:, column] = _regress(design, values[:, column])
            errors = (values[:, column] - design @ slopes[:, column]) ** 2
            # Capped, so that one runaway in the baseline does not excuse its neighbours'.
            table[rows, 1 + width + column] = np.minimum(errors, np.quantile(errors, 0.98))
        limits = (float(sizes.min()), float(sizes.max()))
        return cls(table, table[rows].mean(axis=0), slopes, limits, resolution)

    def predict(self, query: Query) -> tuple[Floats, Floats]:
        """The expected measurements and their standard deviations."""
        width = self.slopes.shape[1]
        local = _local(self.table, self.prior, query)
        size = min(max(math.log1p(query.words), self.sizes[0]), self.sizes[1])
        expected = self.slopes[0] + self.slopes[1] * local[1 : 1 + width] + self.slopes[2] * size
        variance = 0.7 * local[1 + width :] + 0.3 * self.prior[1 + width :]
        return expected, np.sqrt(variance + self.resolution**2)

    def deviations(self, query: Query, values: Sequence[float]) -> list[float]:
        """Signed, in standard deviations."""
        expected, spread = self.predict(query)
        deviations: list[float] = ((values - expected) / spread).tolist()
        return deviations

    def usual_count(self, query: Query) -> str:
        """The range for similar prompts, where the one measurement is log1p of a count."""
        (expected,), (spread,) = self.predict(query)
        return span(max(0, math.expm1(expected - 2 * spread)), math.expm1(expected + 2 * spread))


def _local(table: Floats, prior: Floats, query: Query) -> Floats:
    total: Floats = table.take(query.neighbors, axis=0).sum(axis=0) + 2 * prior
    return total / float(total[0])


def _regress(design: Floats, values: Floats) -> Floats:
    """Least squares, with the slopes held back a little where there are few rows."""
    penalty = np.diag([0.0, *(3 * design[:, 1:].var(axis=0) + 1e-3)])
    return np.linalg.solve(design.T @ design + penalty, design.T @ values).astype(np.float64)
