"""How the baseline spells its words and strings them together."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._scoring.axes.usual import Floats, count_units
from oodguard._scoring.query import Query

_LEAST_UNITS = 4
_DISCOUNT = 0.8
_NOISE_RATE = 0.1
# Tokens too rare to have statistics of their own are pooled.
_EDGE, _NUMBER, _RARE_WORD, _RARE_NAME, _RARE_MARK = range(5)
_POOLS = 5


@dataclass(frozen=True, eq=False)
class WordOrder:
    """A Kneser-Ney bigram model, asked of each word whether the text reads better without it."""

    numbers: dict[str, int]
    pairs: NDArray[np.int64]
    """Sorted keys of the pairs of token numbers that were seen."""
    counts: NDArray[np.int64]
    """In how many units each pair stands."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        seen = count_units(queries, lambda query: query.tokens)
        common = [t for t, count in seen.items() if count >= _LEAST_UNITS and not t[0].isdigit()]
        numbers = {token: number for number, token in enumerate(common, _POOLS)}
        by_unit: dict[int, list[NDArray[np.int64]]] = {}
        for query in queries:
            chain = _chain(query, numbers)
            by_unit.setdefault(query.unit, []).append(chain[:-1] << 32 | chain[1:])
        keys = np.concatenate([np.unique(np.concatenate(each)) for each in by_unit.values()])
        return cls(numbers, *np.unique(keys, return_counts=True))

    def noise(self, query: Query) -> float:
        """The log odds that a tenth of the words were thrown in at random, damped for length."""
        odds = self.odds(query)
        odds = odds[odds > 0]
        return float(np.log1p(_NOISE_RATE * (odds - 1)).sum()) / math.sqrt(len(odds) + 5)

    def odds(self, query: Query) -> Floats:
        """For each token, how much likelier the text is if it is noise. 0 if it is no word."""
        chain = _chain(query, self.numbers)
        size = len(chain)
        # Each neighbouring pair, and then each pair that leaving a token out would make.
        lefts = np.concatenate((chain[:-1], chain[:-2]))
        rights = np.concatenate((chain[1:], chain[2:]))
        lift = self._lift(lefts, rights, own=size - 1 if query.in_fit else 0)
        around, across = lift[: size - 2] * lift[1 : size - 1], lift[size - 1 :]
        # Noise draws rare words far more often than people do, but seldom the same one twice.
        # A prompt's own subject comes up again, often with another ending.
        stems = [token[:5].lower().rstrip("s") for token in query.tokens]
        prior = self._noise_prior[chain[1:-1]]
        if len(set(stems)) < len(stems):
            uses = Counter(stems)
            prior[(prior > 1) & np.array([uses[stem] > 1 for stem in stems])] = 0.3
        odds: Floats = prior * (0.9 * across + 0.1) / around
        return odds

    def _lift(self, lefts: NDArray[np.int64], rights: NDArray[np.int64], own: int) -> Floats:
        """P(right | left) / P(right). The first `own` pairs were counted from this very text."""
        keys = lefts << 32 | rights
        places = self.pairs[:-1].searchsorted(keys)
        counts = self.counts[places] * (self.pairs[places] == keys)
        if own:
            counts[:own] -= 1
        seen = np.maximum(counts - _DISCOUNT, 0.0)
        totals, reserves, continuations, frequencies = self._margins
        smoothed = seen + reserves[lefts] * continuations[rights]
        lift: Floats = smoothed / totals[lefts] / frequencies[rights]
        return lift

    @cached_property
    def _margins(self) -> tuple[NDArray[np.floating], ...]:
        size = len(self.numbers) + _POOLS
        lefts, rights = self.pairs >> 32, self.pairs & 0xFFFFFFFF
        return (
            np.bincount(lefts, self.counts, size) + _DISCOUNT,
            (np.bincount(lefts, minlength=size) + 1) * _DISCOUNT,
            (np.bincount(rights, minlength=size) + 0.5) / len(self.pairs),
            (np.bincount(rights, self.counts, size) + 0.5) / self.counts.sum(),
        )

    @cached_property
    def _noise_prior(self) -> Floats:
        """How much likelier each token is as noise than as text."""
        frequencies = self._margins[3]
        prior = 0.4 + 0.6 / len(frequencies) / frequencies
        prior[_RARE_WORD] = 0.4 + 0.4 / max(frequencies[_RARE_WORD], 0.005)
        prior[_RARE_NAME] = 0.3
        prior[[_EDGE, _NUMBER, _RARE_MARK]] = 0
        for token, number in self.numbers.items():
            if not token[0].isalpha():
                prior[number] = 0
            elif token[0].isupper():
                prior[number] = 0.3
        return prior


def _chain(query: Query, numbers: Mapping[str, int]) -> NDArray[np.int64]:
    return np.array([_EDGE, *[numbers.get(t) or _pool(t[0]) for t in query.tokens], _EDGE])


def _pool(initial: str) -> int:
    if initial.isalpha():
        return _RARE_NAME if initial.isupper() else _RARE_WORD
    return _NUMBER if initial.isdigit() else _RARE_MARK


@dataclass(frozen=True, eq=False)
class Spelling:
    """Tells a new word of the usual language from a typo, gibberish or another language."""

    known: frozenset[str]
    """Terms that are in several units."""
    triples: dict[str, int]
    """In how many of the baseline's distinct terms each run of three letters stands."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        terms = count_units(queries, lambda query: query.terms)
        triples = Counter(triple for term in terms for triple in dict.fromkeys(_triples(term)))
        return cls(frozenset(term for term, count in terms.items() if count > 1), dict(triples))

    def oddities(self, query: Query) -> dict[str, float]:
        """How odd each unknown term looks, from 0 to 1."""
        own, found = query.in_fit, {}
        for term in dict.fromkeys(query.terms):
            if term not in self.known:
                rarest = min(self.triples.get(triple, own) for triple in _triples(term)) - own
                found[term] = 1 / math.sqrt(1 + rarest)
        return found


def _triples(term: str) -> list[str]:
    padded = f" {term[:24]} "
    return [padded[start : start + 3] for start in range(len(padded) - 2)]
