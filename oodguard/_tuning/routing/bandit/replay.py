"""How a new router, or any way of choosing, would have done on calls whose outcomes are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodguard._core.intervals import Bounds, clopper_pearson, effective_size
from oodguard._core.vectors import Vectors
from oodguard._sdk.choice import Menu
from oodguard._trace.records import Advance
from oodguard._tuning.routing.bandit.experience import WINDOW, Experience, Floats, JudgedCalls
from oodguard._tuning.routing.bandit.thompson import Bandit

# The worker learns every few seconds. A replay does when this much is new, to stay quick.
_LEAST_NEW, _LEAST_GROWTH = 20, 0.08


@dataclass(frozen=True, slots=True)
class History:
    """A row for each prompt, and a column for each choice. NaN where it did not run."""

    contexts: Vectors
    right: Floats
    tokens: Floats

    def in_order(self, order: Sequence[int] | NDArray[np.intp]) -> "History":
        return History(self.contexts[order], self.right[order], self.tokens[order])


@dataclass(frozen=True, slots=True)
class Run:
    picks: NDArray[np.intp]
    probabilities: Floats
    """Those that every choice had, row by row."""


def replay(
    history: History,
    menu: Menu,
    rng: np.random.Generator,
    *,
    delay: int = 0,
    advance: Advance | None = None,
) -> Run:
    """The router sees each prompt, and `delay` prompts later the outcome of its own pick.

    Where its pick did not run, it learns nothing from that prompt.
    """
    count = len(history.contexts)
    picks, probabilities = np.zeros(count, np.intp), np.zeros(history.right.shape)
    bandit, learned_to = Bandit(Experience.none()), 0
    for row in range(count):
        if row - delay - learned_to >= max(_LEAST_NEW, _LEAST_GROWTH * learned_to):
            learned_to = row - delay
            bandit = Bandit(Experience.of(_seen(history, menu, picks[:learned_to])))
        odds = bandit.odds(history.contexts[row], menu)
        picks[row], probabilities[row] = menu.names.index(odds.draw(rng)), odds.probabilities
        if advance:
            advance(1)
    return Run(picks, probabilities)


def _seen(history: History, menu: Menu, picks: NDArray[np.intp]) -> JudgedCalls:
    known = np.isfinite(history.right[np.arange(len(picks)), picks])
    rows = np.flatnonzero(known)[::-1][:WINDOW]
    cells = (rows, picks[rows])
    names = [menu.names[pick] for pick in picks[rows]]
    return JudgedCalls(history.contexts[rows], names, history.right[cells], history.tokens[cells])


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyValue:
    accuracy: float
    accuracy_interval: Bounds
    output_tokens: float
    effective_prompts: float
    """How many plain observations the weighted ones are worth."""


def estimate(history: History, policy: Floats, logged: Floats) -> PolicyValue | None:
    """Self-normalised inverse propensity weighting. None if the policy agrees with no call.

    `policy` holds each choice's probability, row by row, and `logged` the probability with which
    each outcome was observed. Where every choice ran, that is 1 and this is the plain mean.
    """
    cells = np.where(np.isfinite(history.right), policy / logged, 0.0)
    weights = cells.sum(axis=1)
    if not (total := float(weights.sum())):
        return None
    gains = (cells * np.nan_to_num(history.right)).sum(axis=1)
    accuracy = min(float(gains.sum()) / total, 1.0)
    effective = effective_size(weights)
    # Heavy weights may fall on the rarer outcome, and then the prompts are worth still fewer.
    variance = float(np.square(gains - accuracy * weights).sum()) / total**2
    size = min(effective, accuracy * (1 - accuracy) / variance) if variance > 1e-12 else effective
    tokens = float((cells * np.nan_to_num(history.tokens)).sum()) / total
    return PolicyValue(
        accuracy=accuracy,
        accuracy_interval=clopper_pearson(accuracy, size).bounds,
        output_tokens=tokens,
        effective_prompts=effective,
    )
