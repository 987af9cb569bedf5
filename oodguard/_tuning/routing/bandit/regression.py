"""river's Bayesian linear regression of a call's outcome on its prompt and its choice.

An outcome is a part that all choices share (how hard the prompt is) plus a part of the choice's
own. So each verdict teaches something about every choice, and a new choice starts as an average
one of which little is known.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from river.linear_model import BayesianLinearRegression

from oodguard._tuning.routing.bandit.experience import Floats

_LEVEL, _WEIGHT = 0.5, 0.4
"""Prior standard deviations in the shared part: of its level, and of each feature's weight.

Both are wide, since accuracy may be anywhere from 0 to 1, and differ by as much between prompts.
"""
# Before any verdict, a choice is expected within about 20 points of the average.
_OWN_LEVEL = 0.2
OWN_WEIGHTS = (0.3, 0.2, 0.12, 0.07)
"""How much the choices' merits vary with the prompt. The verdicts decide among these."""
# A narrower prior explores less, and so would seldom find out that it is wrong. Each step must
# earn this much log evidence: odds of 20 to 1.
_STEP_COST = 3.0
_NOISE_PRECISION = 5.0  # An answer that is right 70% of the time has a variance of 0.2.
EVEN_ODDS = 0.5
SHARED = ""
"""Stands for the shared part where a choice is named."""


class ChoiceMatrix:
    """The rows of all choices, as one regression's."""

    def __init__(self, factors: Mapping[str, Floats]) -> None:
        rows = np.vstack(list(factors.values()) or [np.zeros((0, 3))])
        owners = np.array([name for name, factor in factors.items() for _ in factor])
        inputs = rows[:, :-2].T
        self._inputs = {SHARED: inputs} | {name: inputs * (owners == name) for name in factors}
        self.right, self.tokens = rows[:, -2] - EVEN_ODDS * inputs[0], rows[:, -1]

    def columns(self, own_weight: float) -> dict[str, Any]:
        return {
            name: column
            for owner, inputs in self._inputs.items()
            for name, column in _named(owner, inputs, own_weight).items()
        }

    def likeliest_own_weight(self) -> float:
        evidence = [self._evidence(each) - _STEP_COST * n for n, each in enumerate(OWN_WEIGHTS)]
        return OWN_WEIGHTS[int(np.argmax(evidence))]

    def _evidence(self, own_weight: float) -> float:
        """The log marginal likelihood of the verdicts, but for a constant."""
        inputs = np.array(list(self.columns(own_weight).values()))
        covariance = inputs.T @ inputs + np.eye(len(self.right)) / _NOISE_PRECISION
        misfit = self.right @ np.linalg.solve(covariance, self.right)
        return -float(misfit + np.linalg.slogdet(covariance)[1]) / 2


class Regression:
    """river has one prior for all weights, so the inputs are scaled by their own."""

    def __init__(self, design: ChoiceMatrix, target: Floats, own_weight: float) -> None:
        self._own_weight = own_weight
        self._model = BayesianLinearRegression(alpha=1, beta=_NOISE_PRECISION)
        if len(target):
            self._model.learn_many(pa.table(design.columns(own_weight)), pa.chunked_array([target]))

    def mean(self, owner: str, inputs: Sequence[float]) -> float:
        return float(self._model.predict_one(_named(owner, inputs, self._own_weight)))

    def doubt(self, one: str, other: str, inputs: Sequence[float]) -> float:
        """The standard deviation of the difference between two means."""
        difference = _named(one, inputs, self._own_weight)
        difference |= _named(other, [-each for each in inputs], self._own_weight)
        variance = self._model.predict_dist_one(difference).sigma ** 2 - 1 / _NOISE_PRECISION
        return math.sqrt(max(variance, 1e-12))


def _named(owner: str, inputs: Iterable[Any], own_weight: float) -> dict[Any, Any]:
    """A level and features as river takes them: one row's values, or columns of them."""
    level, weight = (_LEVEL, _WEIGHT) if owner == SHARED else (_OWN_LEVEL, own_weight)
    return {f"{n} {owner}": value * (weight if n else level) for n, value in enumerate(inputs)}
