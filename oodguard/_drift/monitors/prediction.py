"""Predicting a reply from its prompt, so that replies are compared like with like."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodguard._drift.monitors.observations import Floats, Ints
from oodguard._trace.records import Trace

_FOLDS = 8
_PENALTY = 0.5
_LEAST_WITH_A_LABEL = 10
_MOST_LABELS = 32
# Scaled up, a label or the constant all but escapes the penalty.
_LABEL_SCALE = 10.0


@dataclass(frozen=True, slots=True)
class Design:
    """What a prediction may rest on: the prompt's meaning and size, and the call's labels."""

    labels: dict[tuple[str, str], int]
    sizes: tuple[float, float]

    @classmethod
    def fit(cls, traces: Sequence[Trace], cores: Sequence[str]) -> Self:
        counts = Counter(label for trace in traces for label in _labels(trace))
        varied = [
            label
            for label, count in counts.most_common(_MOST_LABELS)
            if _LEAST_WITH_A_LABEL <= count <= len(traces) - _LEAST_WITH_A_LABEL
        ]
        sizes = [math.log1p(len(core)) for core in cores]
        return cls({label: i for i, label in enumerate(varied)}, (min(sizes), max(sizes)))

    def matrix(self, traces: Sequence[Trace], cores: Sequence[str], vectors: Floats) -> Floats:
        marks = np.zeros((len(traces), len(self.labels) + 1))
        marks[:, -1] = _LABEL_SCALE
        for row, trace in enumerate(traces if self.labels else ()):
            marks[row, [self.labels[x] for x in _labels(trace) if x in self.labels]] = _LABEL_SCALE
        sizes = np.clip(np.log1p([len(core) for core in cores]), *self.sizes) - np.mean(self.sizes)
        return np.column_stack([vectors, sizes, marks])


def _labels(trace: Trace) -> list[tuple[str, str]]:
    named = (("mode", trace.mode), ("model", trace.model), ("persona", trace.persona))
    return [(field, value) for field, value in named if value]


def fit_ridge(design: Floats, targets: Floats, units: Ints) -> tuple[Floats, Floats]:
    """The weights, and for each row a prediction made without its unit.

    So the baseline's own errors are as large as those of live traffic will be.
    """
    gram = design.T @ design + _PENALTY * np.eye(design.shape[1])
    moments = design.T @ targets
    held_out = np.empty_like(targets)
    folds = np.unique(units, return_inverse=True)[1] % _FOLDS
    for fold in np.unique(folds):
        x, y = design[folds == fold], targets[folds == fold]
        held_out[folds == fold] = x @ np.linalg.solve(gram - x.T @ x, moments - x.T @ y)
    return np.linalg.solve(gram, moments).astype(np.float64), held_out
