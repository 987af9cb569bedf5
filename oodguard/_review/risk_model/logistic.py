"""Logistic regression with a normal prior on each weight. scikit-learn's must be centred on 0."""

import numpy as np

from oodguard._core.intervals import Floats

# Newton's method takes about six steps to this precision.
_MOST_STEPS, _SETTLED = 100, 1e-8
# It only keeps the intercept finite where the rows have one outcome.
_INTERCEPT_SCALE = 100.0


def logistic(
    values: Floats, wrong: Floats, weights: Floats, means: Floats, scales: Floats
) -> tuple[Floats, float]:
    """The likeliest weights and intercept, where the weights' priors have these means and scales.

    >>> values, wrong = np.array([[0.0], [1.0]]), np.array([1.0, 0.0])
    >>> logistic(values, wrong, np.ones(2), np.ones(1), np.array([0.01]))[0].round(2)
    array([1.])
    """
    center = values.mean(axis=0)
    start = (values - center) @ means
    design = np.column_stack([(values - center) * scales, np.full(len(values), _INTERCEPT_SCALE)])

    def loss(guess: Floats) -> float:
        odds = start + design @ guess
        return float(weights @ (np.logaddexp(0, odds) - wrong * odds) + guess @ guess / 2)

    guess = np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        chances = (1 + np.tanh((start + design @ guess) / 2)) / 2
        slope = (weights * (chances - wrong)) @ design + guess
        curvature = (design.T * (weights * chances * (1 - chances))) @ design + np.eye(len(guess))
        step, before = np.linalg.solve(curvature, slope), loss(guess)
        if slope @ step < _SETTLED:
            break
        while loss(guess - step) > before:  # Far from the best, a whole step can overshoot.
            step /= 2
        guess -= step
    raw = means + guess[:-1] * scales
    return raw, float(guess[-1] * _INTERCEPT_SCALE - raw @ center)
