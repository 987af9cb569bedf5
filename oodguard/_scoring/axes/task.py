"""The task axis: is the prompt about something else?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._scoring.axes.base import Reading
from oodguard._scoring.axes.usual import count_units
from oodguard._scoring.conformal.units import Labels
from oodguard._scoring.measures.base import Signal
from oodguard._scoring.measures.table import Floats, Mask
from oodguard._scoring.prompts.middles import ODD_PASSAGE, ODD_QUESTION, STRAY_QUESTION
from oodguard._scoring.prompts.nearest import GRID, on_grid, unit_length
from oodguard._scoring.prompts.query import NEIGHBORS, Query, neighborhoods
from oodguard._scoring.text.words import quoted
from oodguard._trace.records import AxisName

FAR = "far_from_baseline"
NEW_TERMS = "new_terms"

# The nearest mean is almost always that of a near row, so the rest need not be tried.
_CANDIDATES = 10
# Small, so that rare words rank prompts at a like distance and do not outweigh it.
_OFF_TOPIC_WEIGHT = 0.15
# Added to a prompt's own, so that one word does not make a short prompt wholly off topic.
_PRIOR_RARITY = 5.0
# Repeats of a prompt are at most this far apart, and none of them is odder than another.
_ROUNDING = 0.002
# A pairing is only news if both of its terms are in at least this share of units.
_FAMILIAR = 0.02


@dataclass(frozen=True, eq=False)
class TaskAxis:
    name: ClassVar[AxisName] = "task"
    signals: ClassVar[dict[str, Signal]] = {
        FAR: Signal(0.03, strays=0.01),
        NEW_TERMS: Signal(0.02, weight=0.05),
        "new_pairing": Signal(0.01, weight=0.02),
        ODD_QUESTION: Signal(0.03, strays=0.01),
        STRAY_QUESTION: Signal(0.03, strays=0.02),
        ODD_PASSAGE: Signal(0.03, weight=0.3, strays=0.02),
    }

    units: int
    terms: dict[str, int]
    """The number of each."""
    counts: NDArray[np.int32]
    """By number, in how many units a term stands. The last is 0, and is for any unknown term."""
    pairs: dict[str, int]
    """The same for familiar terms that stand side by side."""
    row_terms: NDArray[np.int32]
    """The term numbers of all fit rows, end to end."""
    row_starts: NDArray[np.int64]
    circles: NDArray[np.int32]
    """For each fit row: itself and its nearest rows."""
    circle_size: int
    """How many of those form its circle. The rest stand in for rows that are left out."""
    mean_steps: NDArray[np.int16]
    """Each circle's mean, in steps of the grid, which takes half the memory."""
    usual_similarity: float

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        units = len({query.unit for query in queries})
        terms = count_units(queries, lambda query: query.terms)
        numbers = {term: number for number, term in enumerate(terms)}
        rows = [sorted({numbers[term] for term in query.terms}) for query in queries]
        familiar = {term for term, count in terms.items() if count >= _FAMILIAR * units}
        known = min(len(query.neighbors) for query in queries)
        size = 1 + min(round(math.sqrt(len(queries)) / 5), NEIGHBORS - 1, known)
        circles = np.array([[row, *q.neighbors[:known]] for row, q in enumerate(queries)])
        vectors = queries[0].index.vectors
        means = np.empty(vectors.shape, np.int16)
        for row, circle in enumerate(circles):
            means[row] = on_grid(vectors[circle[:size]].mean(axis=0)) * GRID
        return cls(
            units=units,
            terms=numbers,
            counts=np.array([*terms.values(), 0], np.int32),
            pairs=count_units(
                queries,
                lambda q: [" ".join(two) for two in pairwise(q.terms) if familiar.issuperset(two)],
            ),
            row_terms=np.array([number for row in rows for number in row], dtype=np.int32),
            row_starts=np.cumsum([0, *map(len, rows)], dtype=np.int64),
            circles=circles.astype(np.int32),
            circle_size=size,
            mean_steps=means,
            usual_similarity=float(np.median([query.similarities[0] for query in queries])),
        )

    @property
    def means(self) -> Vectors:
        return np.divide(self.mean_steps, GRID, dtype=np.float32)

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        return [*map(self._read, queries, self._distances(queries), *self._wording(queries))]

    def _read(self, query: Query, distance: float, new: int, off_topic: float) -> Reading:
        signals = {
            FAR: max(distance, _ROUNDING) + _OFF_TOPIC_WEIGHT * off_topic,
            NEW_TERMS: new / (len(query.terms) + 3),
            "new_pairing": max(self._new_pairings(query).values(), default=0.0),
        }
        for code, passage in query.middle.items():
            signals[code] = passage.distance
        features = {"distance": distance, "new_term_share": new / max(len(query.terms), 1)}
        return Reading(signals, features)

    def explain(self, query: Query, code: str) -> str:
        if code == NEW_TERMS:
            new = [t for t in query.terms if self.counts[self.terms.get(t, -1)] <= query.in_fit]
            return f"words that the baseline never has: {quoted(new)}"
        if code == "new_pairing":
            pairings = self._new_pairings(query)
            ranked = sorted(pairings, key=lambda pair: -pairings[pair])
            return f"familiar terms in an order that the baseline never has: {quoted(ranked, 2)}"
        if passage := query.middle.get(code):
            if code == ODD_QUESTION:
                return f"its question is unlike those usual in that place: {passage.text[:80]!r}"
            return f"its middle has text unlike the rest and the baseline: {passage.text[:80]!r}"
        nearest = float(query.similarities[0])
        if nearest >= self.usual_similarity:
            return f"far from every usual topic, though one odd prompt is {nearest:.0%} similar"
        return (
            f"unlike the usual topics: the nearest prompt is {max(nearest, 0):.0%} similar; "
            f"usual is about {self.usual_similarity:.0%}"
        )

    def _distances(self, queries: Sequence[Query]) -> list[float]:
        """The cosine distance to the nearest mean of a circle.

        A mean keeps what its prompts share and loses their accidents of wording, so one stray
        row in the baseline does not make its surroundings usual.
        """
        nearest, similarities = neighborhoods(queries, _CANDIDATES)
        vectors = np.array([query.vector for query in queries])
        means = self.mean_steps[nearest].astype(np.float32)
        cosines = np.vecdot(means, vectors[:, None]) / self._lengths[nearest]
        for query, own in zip(queries, cosines, strict=True):
            if query.in_fit:
                self._leave_out(query, own)
        highest = cosines.max(axis=1, where=np.isfinite(similarities), initial=-1)
        return [1 - each for each in highest.tolist()]

    def _leave_out(self, query: Query, cosines: Vectors) -> None:
        """Fit rows help to set the threshold, so each meets the circles that a new row would."""
        circles = self.circles[query.neighbors[:_CANDIDATES]]
        others = query.index.units[circles] != query.unit
        for place in np.flatnonzero(~others[:, : self.circle_size].all(axis=1)):
            rows = circles[place, others[place]][: self.circle_size]
            cosines[place] = unit_length(query.index.vectors[rows].sum(axis=0)) @ query.vector

    def _wording(self, queries: Sequence[Query]) -> tuple[list[int], list[float]]:
        """For each query: how many of its terms are new, and the share of them, weighted by
        rarity, that none of its neighbours has."""
        unknown = len(self.terms)
        terms = np.array([self.terms.get(t, unknown) for q in queries for t in q.terms], np.intp)
        owners = np.arange(len(queries)).repeat([len(query.terms) for query in queries])
        own = np.array([query.in_fit for query in queries], np.intp)[owners]
        others = np.maximum(self.counts[terms] - own, 0)
        rarities = self._rarities[own, others]
        totals = np.full(len(queries), _PRIOR_RARITY)
        np.add.at(totals, owners, rarities)
        strange = ~self._among_neighbors(queries, terms, owners)
        missing = np.bincount(owners, rarities * strange, len(queries))
        new = np.bincount(owners[others == 0], minlength=len(queries))
        return new.tolist(), (missing / totals).tolist()

    def _among_neighbors(self, queries: Sequence[Query], terms: Labels, owners: Labels) -> Mask:
        """For each term, whether a neighbour of the query that owns it has it too."""
        rows = np.concatenate([query.neighbors for query in queries])
        starts = self.row_starts[rows]
        sizes = self.row_starts[rows + 1] - starts
        shifts = starts - (sizes.cumsum() - sizes)
        theirs = self.row_terms[np.arange(sizes.sum()) + shifts.repeat(sizes)]  # End to end.
        whose = np.arange(len(queries)).repeat([len(query.neighbors) for query in queries])
        # A column for each of the batch's terms, and column 0 for all others.
        columns = np.zeros(len(self.counts), np.intp)
        asked = np.unique(terms)
        columns[asked] = np.arange(1, len(asked) + 1)
        found = np.zeros((len(queries), len(asked) + 1), bool)
        found[whose.repeat(sizes), columns[theirs]] = True
        return found[owners, columns[terms]]

    def _new_pairings(self, query: Query) -> dict[str, float]:
        """Unseen pairs of familiar terms, each with how common its terms are."""
        own = query.in_fit
        familiar = self._familiar
        return {
            pair: familiar[first] * familiar[second] / self.units**2
            for first, second in pairwise(query.terms)
            if first in familiar and second in familiar
            if self.pairs.get(pair := f"{first} {second}", 0) <= own
        }

    @cached_property
    def _familiar(self) -> dict[str, int]:
        counts = zip(self.terms, self.counts.tolist(), strict=False)
        return {term: n for term, n in counts if n >= _FAMILIAR * self.units}

    @cached_property
    def _rarities(self) -> Floats:
        """By `Query.in_fit`, and by the number of other units that have a term."""
        counts = range(1, self.units + 2)
        return np.array([[math.log((self.units - own + 1) / n) for n in counts] for own in (0, 1)])

    @cached_property
    def _lengths(self) -> Vectors:
        """In steps of the grid."""
        means = self.means
        return np.asarray(np.sqrt(np.vecdot(means, means) + 1e-9) * GRID)
