"""Turns measurements into surprise, p-values and a threshold."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.9
"""How sure we are that a threshold flags no more than the promised share of usual traffic."""
LEAST_BLOCKS = 2
"""However small a baseline is, the threshold is no stricter than its second oddest row."""


@dataclass(frozen=True, slots=True)
class Tail:
    """Where a value stands among usual ones, of which the larger are the more unusual."""

    values: list[float]
    """Distinct and rising."""
    shares: list[float]
    """The conformal p-value at each value, and then the one past them all."""
    edge: float
    """Where the usual values become too sparse to rank by."""
    decade: float
    """The step in value over which the p-value falls tenfold."""

    @classmethod
    def of(
        cls,
        usual: Sequence[float],
        resolution: float,
        weights: Sequence[float] | None = None,
        most: int | None = None,
        strays: float = 0.001,
    ) -> Self:
        """`resolution` is the least `decade`, for a measurement that is constant in the baseline.

        With `most`, only about so many values are kept, and those mostly from the far end.
        The `edge` lies below the top `strays` of the values, which may be junk.
        """
        values, which = np.unique(usual, return_inverse=True)
        at_least = np.bincount(which, weights)[::-1].cumsum()[::-1]
        total = at_least[0] + 1
        if most and len(values) > most:
            kept = np.unique(len(values) - np.geomspace(1, len(values), most).round().astype(int))
            # A value between two that are kept gets the larger p-value of that stretch.
            values, at_least = values[kept], at_least[np.append(0, kept[:-1] + 1)]
        falling = np.sort(usual)[::-1]
        edge = min(max(1, int(strays * len(falling))), len(falling) - 1)
        inner = min(max(10 * (edge + 1), len(falling) // 20), len(falling) // 2)
        decades = math.log10((inner + 1) / (edge + 1))
        decade = (falling[edge] - falling[inner]) / decades if decades > 0 else 0.0
        return cls(
            values=values.tolist(),
            shares=((np.append(at_least, 0) + 1) / total).tolist(),
            edge=float(falling[edge]),
            decade=max(float(decade), resolution),
        )

    def p_value(self, value: float) -> float:
        """The share of usual values at least as large, counting this one. Ties count in full."""
        return self.shares[bisect_left(self.values, value)]

    def surprise(self, value: float) -> float:
        """-log10 of the p-value, and more for each doubling of the distance past the edge."""
        rarity = -math.log10(self.shares[bisect_left(self.values, value)])
        return rarity + self._doublings(value - self.edge) if value > self.edge else rarity

    def score(self, value: float) -> float:
        """-log10 of the p-value as far as the usual values go, and still rising after them."""
        beyond = self._doublings(value - self.values[-1]) if value > self.values[-1] else 0.0
        return beyond - math.log10(self.p_value(value))

    def _doublings(self, excess: float) -> float:
        return 2 * math.log2(1 + excess / (2 * self.decade))


@dataclass(frozen=True, slots=True)
class Threshold:
    p_value: float
    """A trace is flagged at or below this."""
    flag_rate: float
    """The share of usual traffic that it keeps to: the one asked for, if the rows allow."""


def share_beyond(odder: ArrayLike, units: float) -> NDArray[np.float64]:
    """At most this share of usual traffic lies beyond a row that has `odder` units beyond it.

    Beyond the k-th oddest of n, the share is Beta(k, n + 1 - k) (Vovk 2012, "Conditional validity
    of inductive conformal predictors"). For sessions, both counts are effective ones.
    """
    from scipy.special import betaincinv

    return np.asarray(betaincinv(np.add(odder, 1), np.subtract(units, odder), CONFIDENCE))


def units_needed(flag_rate: float, odder: int = LEAST_BLOCKS - 1) -> int:
    """The fewest independent units that can promise the rate.

    >>> units_needed(0.01), units_needed(0.01, odder=2)
    (388, 531)
    """

    def suffice(units: int) -> bool:
        return bool(share_beyond(odder, units) <= flag_rate)

    return bisect_left(range(10**12), True, lo=odder + 1, key=suffice)
