"""Ridge logistic regression on named features, some of which may be missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oodguard._core.intervals import Floats
from oodguard._review.risk_model.features import Features
from oodguard._review.risk_model.model import Term

# A rarer feature could only memorise its traces.
_LEAST_SEEN = 3
# Columns. Newton's method costs their square, and words must not crowd out the measurements.
_MOST_WORDS = 150
_MOST_OTHERS = 150
# How large an effect is expected before any verdict, in log odds: for one standard deviation
# of a measurement, and for an indicator by its kind. These are the ridge penalty.
_EFFECT = 0.16
_EFFECT_OF = {"check": 2.0, "answer": 1.0, "model": 0.7, "mode": 0.7, "topic": 0.2, "word": 0.16}
_STRONG_EFFECT = {"axis.probe": 1.0, "probe_disagreement": 1.0}


@dataclass(frozen=True, slots=True, eq=False)
class FeatureMatrix:
    """Features as a matrix, scaled so that one penalty suits every column. It reads no verdict."""

    names: list[str]
    values: Floats
    absent: Floats
    scales: Floats

    @classmethod
    def of(cls, rows: Sequence[Features]) -> Self:
        seen = Counter(name for row in rows for name in row)
        common = [name for name, count in seen.most_common() if count >= _LEAST_SEEN]
        words = [name for name in common if name.startswith("word=")]
        others = [name for name in common if not name.startswith("word=")]
        names = sorted(words[:_MOST_WORDS] + others[:_MOST_OTHERS])
        values = np.array([[row.get(name, np.nan) for name in names] for row in rows])
        indicator = np.array(["=" in name for name in names])
        absent = np.where(indicator, 0.0, np.nanmean(values, axis=0))
        spread = np.where(indicator, 1.0, np.nanstd(values, axis=0))
        scales = np.array([_effect(name) for name in names]) / np.where(
            spread > 1e-9, spread, np.inf
        )
        return cls(names, np.where(np.isnan(values), absent, values), absent, scales)

    def terms(self, weights: Floats) -> dict[str, Term]:
        columns = (weights, self.values.min(axis=0), self.values.max(axis=0), self.absent)
        rows = zip(self.names, np.column_stack(columns).tolist(), strict=True)
        return {name: Term(*row) for name, row in rows if row[0]}

    def fit(self, rows: NDArray[np.bool_], wrong: Floats, weights: Floats) -> tuple[Floats, float]:
        """The weights of the raw values, and the intercept, from the rows that are marked."""
        return logistic(self.values[rows], wrong[rows], weights[rows], self.scales)


def _effect(name: str) -> float:
    kind, indicator, _ = name.partition("=")
    return _EFFECT_OF[kind] if indicator else _STRONG_EFFECT.get(name, _EFFECT)


def logistic(
    values: Floats, wrong: Floats, weights: Floats, scales: Floats
) -> tuple[Floats, float]:
    """Weights and intercept, where each weight has a normal prior of the given scale."""
    # Imported here because scikit-learn takes a second to load, and scoring does not need it.
    from sklearn.linear_model import LogisticRegression

    center = values.mean(axis=0)
    fitted = LogisticRegression(solver="newton-cholesky").fit(
        (values - center) * scales, wrong, weights
    )
    raw = fitted.coef_[0] * scales
    return raw, float(fitted.intercept_[0] - raw @ center)
