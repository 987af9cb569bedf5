"""What the axes remember of the fit part: counts and ranges."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from oodguard._scoring.prompts.query import Query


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
