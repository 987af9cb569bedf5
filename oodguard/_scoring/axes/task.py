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
from oodguard._scoring.axes.usual import count_units, unseen
from oodguard._scoring.measures.base import Signal
from oodguard._scoring.prompts.middles import ODD_PASSAGE, ODD_QUESTION, STRAY_QUESTION
from oodguard._scoring.prompts.nearest import on_grid, unit_length
from oodguard._scoring.prompts.query import NEIGHBORS, Query
from oodguard._scoring.text.words import quoted
from oodguard._trace.records import AxisName

FAR = "far_from_baseline"
NEW_TERMS = "new_terms"

# The nearest mean is almost always that of a near row, so the rest need not be tried.
_CANDIDATES = 10
# Small, so that rare words rank prompts at a like distance and do not outweigh it.
_OFF_TOPIC_WEIGHT = 0.15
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
    """In how many units each term stands. Its place in this dict is its number."""
    pairs: dict[str, int]
    """The same for familiar terms that stand side by side."""
    row_terms: NDArray[np.int32]
    """The term numbers of all fit rows, end to end."""
    row_starts: NDArray[np.int64]
    circles: NDArray[np.int32]
    """For each fit row: itself and its nearest rows."""
    circle_size: int
    """How many of those form its circle. The rest stand in for rows that are left out."""
    means: Vectors
    """Of each circle."""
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
        means = np.empty_like(vectors)
        for row, circle in enumerate(circles):
            means[row] = on_grid(vectors[circle[:size]].mean(axis=0))
        return cls(
            units=units,
            terms=terms,
            pairs=count_units(
                queries,
                lambda q: [" ".join(two) for two in pairwise(q.terms) if familiar.issuperset(two)],
            ),
            row_terms=np.array([number for row in rows for number in row], dtype=np.int32),
            row_starts=np.cumsum([0, *map(len, rows)], dtype=np.int64),
            circles=circles.astype(np.int32),
            circle_size=size,
            means=means,
            usual_similarity=float(np.median([query.similarities[0] for query in queries])),
        )

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        return [*map(self._read, queries)]

    def _read(self, query: Query) -> Reading:
        distance = self._distance(query)
        new = len(unseen(query.terms, self.terms, query))
        signals = {
            FAR: max(distance, _ROUNDING) + _OFF_TOPIC_WEIGHT * self._off_topic(query),
            NEW_TERMS: new / (len(query.terms) + 3),
            "new_pairing": max(self._new_pairings(query).values(), default=0.0),
        }
        signals |= {code: passage.distance for code, passage in query.middle.items()}
        features = {"distance": distance, "new_term_share": new / max(len(query.terms), 1)}
        return Reading(signals, features)

    def explain(self, query: Query, code: str) -> str:
        if code == NEW_TERMS:
            new = unseen(query.terms, self.terms, query)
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

    def _distance(self, query: Query) -> float:
        """The cosine distance to the nearest mean of a circle.

        A mean keeps what its prompts share and loses their accidents of wording, so one stray
        row in the baseline does not make its surroundings usual.
        """
        nearest = query.neighbors[:_CANDIDATES]
        means = self.means.take(nearest, axis=0)
        cosines = means @ query.vector / self._lengths[nearest]
        if query.in_fit:
            # Fit rows help to set the threshold, so each meets the circles that a new row would.
            circles = self.circles[nearest]
            others = query.index.units[circles] != query.unit
            for place in np.flatnonzero(~others[:, : self.circle_size].all(axis=1)):
                rows = circles[place, others[place]][: self.circle_size]
                cosines[place] = unit_length(query.index.vectors[rows].sum(axis=0)) @ query.vector
        return 1 - float(cosines.max())

    def _off_topic(self, query: Query) -> float:
        """The share of its terms, weighted by rarity, that none of its neighbours has."""
        strangers, terms_by_row = set(query.terms), self._terms_by_row
        for row in query.neighbors.tolist():
            strangers.difference_update(terms_by_row[row])
            if not strangers:
                return 0.0
        own, missing, total = query.in_fit, 0.0, 5.0
        for term in query.terms:
            rarity = math.log((self.units - own + 1) / (self.terms.get(term, own) - own + 1))
            total += rarity
            if term in strangers:
                missing += rarity
        return missing / total

    def _new_pairings(self, query: Query) -> dict[str, float]:
        """Unseen pairs of familiar terms, each with how common its terms are."""
        least, own = _FAMILIAR * self.units, query.in_fit
        counts = [self.terms.get(term, 0) for term in query.terms]
        return {
            pair: first * second / self.units**2
            for (first, second), two in zip(pairwise(counts), pairwise(query.terms), strict=True)
            if first >= least <= second and self.pairs.get(pair := " ".join(two), 0) <= own
        }

    @cached_property
    def _lengths(self) -> Vectors:
        return np.asarray(np.sqrt(np.vecdot(self.means, self.means) + 1e-9))

    @cached_property
    def _terms_by_row(self) -> list[tuple[str, ...]]:
        named = np.array([*self.terms], dtype=object)[self.row_terms].tolist()
        return [tuple(named[start:end]) for start, end in pairwise(self.row_starts.tolist())]
