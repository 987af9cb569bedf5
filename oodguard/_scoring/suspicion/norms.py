"""Where each sign usually stands in one app, and how far from that a call is."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodguard._scoring.measures.prose import reply_of
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.suspicion.signs import SIGNS, kind_of_result, read_signs

# A mean is then known to a thirtieth of its spread, and more calls would only lengthen a fit.
_MOST_FITTED = 1_000
# Fewer calls say less of a norm than the guess does.
_LEAST_CALLS = 10
# A kind of answer, such as a negative number, is rare below this share.
_RARE = 0.1
# In spreads. Past it a sign grows by its logarithm, so that none rules and none ties.
_KNEE = 3.0


@dataclass(frozen=True, slots=True)
class Norms:
    by_sign: dict[str, tuple[float, float]]
    """The usual value and the spread of each sign that the baseline shows."""
    usual_kinds: frozenset[str]
    """Of answer. Empty where the baseline has no answers."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        """From rows of the fit part that have their columns."""
        queries = queries[:: len(queries) // _MOST_FITTED + 1]
        kinds = Counter(filter(None, (kind_of_result(reply_of(query)) for query in queries)))
        least = max(_RARE * kinds.total(), _LEAST_CALLS)
        usual_kinds = frozenset(kind for kind, count in kinds.items() if count >= least)
        seen = defaultdict[str, list[float]](list)
        for query in queries:
            signs = read_signs(query.trace, query.parts.core, query.columns, usual_kinds)
            for code, value in signs.items():
                seen[code].append(value)
        by_sign = {
            # Half of the variance is the guess's, or a sign that never varies would count for all.
            code: (float(np.mean(x)), math.sqrt((float(np.var(x)) + SIGNS[code].spread ** 2) / 2))
            for code, x in seen.items()
            if len(x) >= _LEAST_CALLS
        }
        return cls(by_sign, usual_kinds)

    def deviations(self, signs: Mapping[str, float]) -> dict[str, float]:
        found = {}
        for code, value in signs.items():
            usual, spread = self.by_sign.get(code) or (SIGNS[code].usual, SIGNS[code].spread)
            far = (value - usual) / spread
            found[code] = far if abs(far) <= _KNEE else _softened(far)
        return found

    def explain(self, code: str, value: float) -> str:
        sign = SIGNS[code]
        if not sign.shown:
            return sign.phrase
        usual = f"; {sign.shown(self.by_sign[code][0])} is usual" if code in self.by_sign else ""
        return sign.phrase.format(sign.shown(value)) + usual


def _softened(far: float) -> float:
    return math.copysign(_KNEE + math.log1p(abs(far) - _KNEE), far)


GUESSED = Norms({}, frozenset())
"""For a call that was scored before there was suspicion."""
