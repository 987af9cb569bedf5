"""The fall of accuracy with length, as the Gaussian that Zhao et al. (arXiv 2508.01191) found."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import chdtri

from oodguard._core.intervals import LEVEL

# The curve has three parameters.
_LEAST_LENGTHS = 3
# The fit's chi-squared limits need a fair number of observations.
_LEAST_UNITS = 20
# The range of widths that is searched, as multiples of the span of lengths.
_NARROWEST, _WIDEST = 0.005, 20.0
# No answer is taken to be impossible, or one lucky guess far out would set the width.
_FLOOR = 1e-3


@dataclass(frozen=True, slots=True)
class LengthFit:
    """accuracy = peak * exp(-(length - center)^2 / (2 * width^2))"""

    peak: float
    center: float
    width: float
    width_low: float
    width_high: float | None
    """None where a flat line fits about as well."""
    p_value: float
    """Against accuracy that does not depend on length."""

    @property
    def falls(self) -> bool:
        return self.p_value < LEVEL

    def accuracy_at(self, length: float) -> float:
        return self.peak * math.exp(-(((length - self.center) / self.width) ** 2) / 2)


def fit_length(
    answers: Sequence[tuple[int, float, bool]], center: float | None = None
) -> LengthFit | None:
    """Fits by maximum likelihood to (unit, length, right) triples. None if they are too few.

    A unit's answers share one observation's weight. `center` is fitted unless it is known.
    """
    sizes = Counter(unit for unit, _, _ in answers)
    lengths, group = np.unique([length for _, length, _ in answers], return_inverse=True)
    if len(lengths) < _LEAST_LENGTHS or len(sizes) < _LEAST_UNITS:
        return None
    start, span = float(lengths[0]), float(np.ptp(lengths))
    curve = _Curve(
        lengths=(lengths - start) / span,
        right=np.bincount(group, [right / sizes[unit] for unit, _, right in answers]),
        wrong=np.bincount(group, [(not right) / sizes[unit] for unit, _, right in answers]),
        center=None if center is None else (center - start) / span,
    )
    narrowest, widest = math.log(_NARROWEST), math.log(_WIDEST)
    best, (peak, middle, log_width) = curve.best((narrowest, widest))
    allowed = best + float(chdtri(1, LEVEL))

    # The width's interval is a profile likelihood's: where the deviance reaches `allowed`.
    def excess(log_width: float) -> float:
        return curve.best((log_width, log_width))[0] - allowed

    def edge(limit: float) -> float | None:
        if excess(limit) <= 0 or excess(log_width) >= 0:
            return None
        return span * math.exp(brentq(excess, limit, log_width, xtol=0.01))

    gain = max(curve.flat_deviance() - best, 0)
    return LengthFit(
        peak=peak,
        center=start + span * middle,
        width=span * math.exp(log_width),
        width_low=edge(narrowest) or 0.0,
        width_high=edge(widest),
        p_value=max(math.exp(-gain / 2), 1e-300),  # Chi-squared, with two degrees of freedom.
    )


@dataclass(frozen=True, slots=True, eq=False)
class _Curve:
    """The answers at each length, on a scale where lengths run from 0 to 1."""

    lengths: NDArray[np.float64]
    right: NDArray[np.number]
    wrong: NDArray[np.number]
    center: float | None

    def deviance(self, parameters: NDArray[np.float64]) -> float:
        peak, center, log_width = parameters
        fall = np.exp(-(((self.lengths - center) / math.exp(log_width)) ** 2) / 2)
        chance = _FLOOR + (1 - 2 * _FLOOR) * peak * fall
        return float(-2 * (self.right @ np.log(chance) + self.wrong @ np.log1p(-chance)))

    def flat_deviance(self) -> float:
        share = self.right.sum() / (self.right.sum() + self.wrong.sum())
        return self.deviance(np.array([share, 0, 50]))

    def best(self, log_widths: tuple[float, float]) -> tuple[float, list[float]]:
        """The least deviance and its parameters. A coarse grid finds the right valley first."""
        centers = (0.0, 1.0) if self.center is None else (self.center, self.center)
        starts = [
            np.array([peak, center, log_width])
            for peak in (0.3, 0.9)
            for center in np.unique(np.linspace(*centers, 13))
            for log_width in np.unique(np.linspace(*log_widths, 9))
        ]
        start = min(starts, key=self.deviance)
        found = minimize(self.deviance, start, bounds=[(0, 1), centers, log_widths])
        return float(found.fun), found.x.tolist()
