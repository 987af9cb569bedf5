"""How the baseline spells its words and strings them together."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._scoring.axes.usual import count_units
from oodguard._scoring.measures.table import Floats
from oodguard._scoring.prompts.query import Query

_Integers = NDArray[np.int64]

# A token of fewer units has too few pairs to learn from.
_LEAST_UNITS = 4
# Kneser and Ney's, near the 0.75 that is usual for bigrams.
_DISCOUNT = 0.8
# The share of words that is assumed to be noise. It bounds what one word can count against it.
_NOISE_RATE = 0.1
# Tokens too rare to have statistics of their own are pooled.
_EDGE, _NUMBER, _RARE_WORD, _RARE_NAME, _RARE_MARK = range(5)
_POOLS = 5


@dataclass(frozen=True, eq=False)
class WordOrder:
    """A Kneser-Ney bigram model, asked of each word whether the text reads better without it."""

    numbers: dict[str, int]
    pairs: _Integers
    """Sorted keys of the pairs of token numbers that were seen."""
    counts: _Integers
    """In how many units each pair stands."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        seen = count_units(queries, lambda query: query.tokens)
        common = [t for t, count in seen.items() if count >= _LEAST_UNITS and not t[0].isdigit()]
        numbers = {token: number for number, token in enumerate(common, _POOLS)}
        by_unit: dict[int, list[Query]] = {}
        for query in queries:
            by_unit.setdefault(query.unit, []).append(query)
        counts: Counter[tuple[int, int]] = Counter()
        for members in by_unit.values():
            counts.update({*pairwise(_chain(members, numbers))})
        seen_pairs = sorted(counts)
        return cls(
            numbers,
            pairs=np.array([left << 32 | right for left, right in seen_pairs]),
            counts=np.array([counts[pair] for pair in seen_pairs]),
        )

    def noise(self, queries: Sequence[Query]) -> list[float]:
        """The log odds that a tenth of the words were thrown in at random, damped for length."""
        odds = self.odds(queries)
        owners = np.arange(len(queries)).repeat([len(query.tokens) + 1 for query in queries])
        are_words = odds > 0
        odds, owners = odds[are_words], owners[are_words]
        sums = np.bincount(owners, np.log1p(_NOISE_RATE * (odds - 1)), len(queries))
        noise: list[float] = (sums / np.sqrt(np.bincount(owners, None, len(queries)) + 5)).tolist()
        return noise

    def odds(self, queries: Sequence[Query]) -> Floats:
        """For each token, how much likelier its text is if it is noise. 0 if it is no word.

        The queries' tokens lie end to end, and a 0 follows those of each.
        """
        chain = np.array([*_chain(queries, self.numbers), _EDGE])
        size = len(chain)
        # Each neighbouring pair, and then each pair that leaving a token out would make.
        lefts = np.concatenate((chain[:-1], chain[:-2]))
        rights = np.concatenate((chain[1:], chain[2:]))
        own, repeated = np.zeros(len(lefts), np.int64), np.zeros(size - 2, bool)
        start = 0
        for query in queries:
            end = start + len(query.tokens)
            if query.in_fit:
                own[start : end + 1] = 1
            stems = [token[:5].lower().rstrip("s") for token in query.tokens]
            if len(set(stems)) < len(stems):
                uses = Counter(stems)
                repeated[start:end] = [uses[stem] > 1 for stem in stems]
            start = end + 1
        lift = self._lift(lefts, rights, own)
        around, across = lift[: size - 2] * lift[1 : size - 1], lift[size - 1 :]
        # Noise draws rare words far more often than people do, but seldom the same one twice.
        # A prompt's own subject comes up again, often with another ending.
        prior = self._noise_prior[chain[1:-1]]
        prior[repeated & (prior > 1)] = 0.3
        odds: Floats = prior * (0.9 * across + 0.1) / around
        return odds

    def _lift(self, lefts: _Integers, rights: _Integers, own: _Integers) -> Floats:
        """P(right | left) / P(right). `own` is 1 for a pair that was counted from its own text."""
        keys = lefts << 32 | rights
        places = self.pairs[:-1].searchsorted(keys)
        counts = self.counts[places] * (self.pairs[places] == keys) - own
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


def _chain(queries: Sequence[Query], numbers: Mapping[str, int]) -> list[int]:
    """The numbers of the tokens, with an edge before, between and after the texts."""
    chain = [_EDGE]
    for query in queries:
        chain += [numbers.get(token) or _pool(token[0]) for token in query.tokens]
        chain.append(_EDGE)
    return chain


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
