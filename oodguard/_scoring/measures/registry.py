"""Every measure, and all of them fitted to one baseline. Adding one is a file and a line here."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from oodguard._scoring.measures import (
    cost,
    generic,
    latency,
    lengths,
    models,
    prose,
    repetition,
    retrieval,
    style,
    tools,
)
from oodguard._scoring.measures.base import Measure
from oodguard._scoring.measures.table import cells
from oodguard._scoring.prompts.query import Query, in_batches
from oodguard._trace.records import Trace

MEASURES: dict[str, Measure[Any]] = {
    "prose": prose.PROSE,
    "lengths": lengths.LENGTHS,
    "repetition": repetition.REPETITION,
    "reasoning_style": style.REASONING_STYLE,
    "answer_style": style.ANSWER_STYLE,
    "generic": generic.GENERIC,
    "latency": latency.LATENCY,
    "cost": cost.COST,
    "tools": tools.TOOLS,
    "retrieval": retrieval.RETRIEVAL,
    "models": models.MODELS,
}
"""In the order in which they are measured."""

STAMP = "measured_by"
"""Among a call's features, the `Measures.stamp` of those that gave it its columns."""


@dataclass(frozen=True, eq=False)
class Measures:
    fitted: dict[str, Any]
    stamp: int
    """Tells this fit from any other: a baseline that is fitted again keeps its number."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        """Also fills in the columns of these queries, which are the fit part."""
        fitted = {}
        for name, measure in MEASURES.items():
            fitted[name] = measure.fit([*filter(measure.applies, queries)])
            _fill(measure, fitted[name], queries)
        digest = hashlib.blake2b(digest_size=6)  # Six bytes survive any JSON reader.
        for query in queries:
            digest.update(json.dumps(query.columns).encode())
        return cls(fitted, int.from_bytes(digest.digest()))

    def fill(self, queries: Sequence[Query]) -> None:
        """Gives each query its `columns`."""
        for name, measure in MEASURES.items():
            if name in self.fitted:
                _fill(measure, self.fitted[name], queries)
        for query in queries:
            query.columns[STAMP] = self.stamp

    def involved(self, monitor: str, trace: Trace) -> set[tuple[str, str]]:
        """What the measure behind that monitor finds to blame in a call. Most name nothing."""
        for name, measure in MEASURES.items():
            watch = measure.watches.get(monitor)
            if involves := watch.involves if watch else measure.involves.get(monitor):
                return {*involves(self.fitted[name], trace)}
        return set()


def declared_columns() -> set[str]:
    return {STAMP}.union(*(measure.columns for measure in MEASURES.values()))


def _fill(measure: Measure[Any], fitted: Any, queries: Iterable[Query]) -> None:
    for batch in in_batches(filter(measure.applies, queries)):
        for name, column in measure.measure(fitted, batch).items():
            for row, value in cells(column):
                batch[row].columns[name] = value
