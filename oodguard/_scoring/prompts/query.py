"""A trace, made ready for the measures and the axes to read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.conformal.units import Labels
from oodguard._scoring.prompts.middles import Middle
from oodguard._scoring.prompts.nearest import Found, Index
from oodguard._scoring.prompts.templates import Parts
from oodguard._scoring.text import words as text
from oodguard._trace.records import Trace

# Enough for a steady mean, and few enough to stay within one topic of a small baseline.
NEIGHBORS = 20
NO_UNIT = -1

_MEASURED_AT_ONCE = 128


@dataclass(slots=True, kw_only=True, eq=False)
class Query:
    trace: Trace
    parts: Parts
    text: str
    """The prompt's core, or both ends of a long one. Tokens and terms come from this."""
    tokens: list[str]
    terms: list[str]
    vector: Vectors
    middle: Middle
    """The oddest passages of a long prompt, which its vector does not cover."""
    relevance: float | None
    """Of its passages. None where it has none, or where there is no model to tell."""
    index: Index
    neighbors: Labels
    """The nearest rows of the fit part, nearest first."""
    similarities: NDArray[np.float32]
    unit: int
    """Set for a row of the fit part, which is measured as if its own unit were not there."""
    row: int
    """Its place among those prepared with it. While fitting, that is its row of the index."""
    columns: dict[str, float | str] = field(default_factory=dict)
    """What the measures have found of it."""

    @property
    def in_fit(self) -> bool:
        return self.unit != NO_UNIT

    @property
    def unread(self) -> float:
        """What a count in `text` is multiplied by to stand for the whole core."""
        return max(1.0, len(self.parts.core) / max(len(self.text), 1))

    @property
    def words(self) -> float:
        return len(self.terms) * self.unread


def in_batches(queries: Iterable[Query]) -> Iterator[list[Query]]:
    """Enough to share the fixed cost of array work, and few enough to stay in the cache."""
    rest = iter(queries)
    while batch := [*islice(rest, _MEASURED_AT_ONCE)]:
        yield batch


def neighborhoods(queries: Sequence[Query], count: int) -> Found:
    """Each query's nearest rows and their cosines, filled up to `count` with row 0 at -inf."""
    rows = np.array([_filled(query.neighbors, 0) for query in queries])
    cosines = np.array([_filled(query.similarities, -np.inf) for query in queries])
    return rows[:, :count], cosines[:, :count]


def _filled(found: NDArray[Any], filler: float) -> NDArray[Any]:
    lacking = NEIGHBORS - len(found)
    return np.append(found, np.full(lacking, filler, found.dtype)) if lacking else found


def prepare(
    traces: Iterable[Trace],
    parts: Sequence[Parts],
    vectors: Vectors,
    index: Index,
    units: Labels | None = None,
    middles: Sequence[Middle] = (),
    relevances: Sequence[float | None] = (),
) -> Iterator[Query]:
    neighbors, similarities = index.nearest(vectors, NEIGHBORS, without=units)
    found = np.isfinite(similarities).sum(axis=1).tolist()
    for row, trace in enumerate(traces):
        read = text.both_ends(parts[row].core)
        tokens = text.tokens(read)
        yield Query(
            trace=trace,
            parts=parts[row],
            text=read,
            tokens=tokens,
            terms=text.terms(tokens),
            vector=vectors[row],
            middle=middles[row] if middles else {},
            relevance=relevances[row] if relevances else None,
            index=index,
            neighbors=neighbors[row, : found[row]],
            similarities=similarities[row, : found[row]],
            unit=NO_UNIT if units is None else int(units[row]),
            row=row,
        )
