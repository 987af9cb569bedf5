"""What the axes remember of the fit part: counts, ranges, and values for similar prompts."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._scoring.prompts.query import NEIGHBORS, Query, in_batches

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


def usual_ranges(rows: Iterable[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """The middle 95% of each measurement."""
    columns: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    ranges = {}
    for name, values in columns.items():
        low, high = np.quantile(values, [0.025, 0.975], method="nearest")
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
        batches = in_batches(queries[row] for row in rows)
        near = np.vstack([_local(table, prior, batch)[:, 1 : 1 + width] for batch in batches])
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

    def predict(self, queries: Sequence[Query]) -> tuple[Floats, Floats]:
        """The expected measurements and their standard deviations, a row for each query."""
        width, (least, most) = self.slopes.shape[1], self.sizes
        local = _local(self.table, self.prior, queries)
        sizes = np.array([[min(max(math.log1p(query.words), least), most)] for query in queries])
        near, errors = local[:, 1 : 1 + width], local[:, 1 + width :]
        expected = self.slopes[0] + self.slopes[1] * near + self.slopes[2] * sizes
        variance = 0.7 * errors + 0.3 * self.prior[1 + width :]
        return expected, np.sqrt(variance + self.resolution**2)

    def deviations(
        self, queries: Sequence[Query], measured: Sequence[Sequence[float]]
    ) -> list[list[float]]:
        """Signed, in standard deviations."""
        if not queries:
            return []
        expected, spread = self.predict(queries)
        deviations: list[list[float]] = ((measured - expected) / spread).tolist()
        return deviations

    def usual_count(self, query: Query) -> str:
        """The range for similar prompts, where the one measurement is log1p of a count."""
        expected, spread = (each.item() for each in self.predict([query]))
        return span(max(0, math.expm1(expected - 2 * spread)), math.expm1(expected + 2 * spread))


def _local(table: Floats, prior: Floats, queries: Sequence[Query]) -> Floats:
    """For each query, the mean of its neighbours' rows."""
    rows = np.zeros((len(queries), NEIGHBORS, table.shape[1]))
    for own, query in zip(rows, queries, strict=True):
        own[: len(query.neighbors)] = table.take(query.neighbors, axis=0)
    totals: Floats = rows.sum(axis=1) + 2 * prior
    return totals / totals[:, :1]


def _regress(design: Floats, values: Floats) -> Floats:
    """Least squares, with the slopes held back a little where there are few rows."""
    penalty = np.diag([0.0, *(3 * design[:, 1:].var(axis=0) + 1e-3)])
    return np.linalg.solve(design.T @ design + penalty, design.T @ values).astype(np.float64)
