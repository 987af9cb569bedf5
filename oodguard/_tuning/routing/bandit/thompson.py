"""Thompson sampling, with each choice's probability known.

river's own contextual policy, LinUCB, is deterministic, and so has no probabilities to log. This
one stands on the same regression.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from oodguard._core.vectors import Vectors
from oodguard._sdk.choice import Choice, Menu
from oodguard._tuning.routing.bandit.experience import Experience, Floats
from oodguard._tuning.routing.bandit.regression import (
    EVEN_ODDS,
    OWN_WEIGHTS,
    SHARED,
    ChoiceMatrix,
    Regression,
)

EXPLORATION = 0.02
"""The share of calls that is spread evenly over the choices, whatever is known.

It lets a choice that has got better be noticed, and costs at most two points of accuracy.
"""

# Exact Thompson sampling explores more than pays, so its distribution is narrowed by this factor.
_NARROWING = 1.5


@dataclass(frozen=True, slots=True)
class Odds:
    names: tuple[str, ...]
    probabilities: Floats
    best: int | None
    """None while nothing is known."""

    def draw(self, rng: np.random.Generator) -> Choice:
        drawn = int(rng.choice(len(self.names), p=self.probabilities))
        probability = float(self.probabilities[drawn])
        return Choice(self.names[drawn], probability, "best" if drawn == self.best else "explored")


class Bandit:
    """Unchanging, and safe to share among threads."""

    def __init__(self, experience: Experience) -> None:
        self._experience = experience
        design = ChoiceMatrix(experience.factors)
        self._right = Regression(design, design.right, design.likeliest_own_weight())
        self._tokens = Regression(design, design.tokens, OWN_WEIGHTS[0])

    def odds(self, context: Vectors, menu: Menu) -> Odds:
        """Each choice's odds against the best one are the odds that it is really the better."""
        names, count = menu.names, len(menu.names)
        if count == 1 or not self._experience.factors:
            return Odds(names, np.full(count, 1 / count), 0 if count == 1 else None)
        inputs = [1.0, *self._experience.features(context).tolist()]
        # The shared part is the same for every choice, so it drops out of each comparison.
        rewards = [
            self._right.mean(name, inputs) - menu.token_price * self._tokens.mean(name, inputs)
            for name in names
        ]
        best, leads = int(np.argmax(rewards)), np.zeros(count)
        for other in set(range(count)) - {best}:
            doubt = self._right.doubt(names[best], names[other], inputs)
            leads[other] = (rewards[best] - rewards[other]) / doubt
        weights = np.exp(log_ndtr(-_NARROWING * leads) - log_ndtr(_NARROWING * leads))
        return Odds(names, (1 - EXPLORATION) * weights / weights.sum() + EXPLORATION / count, best)

    def expectations(self, contexts: Vectors) -> dict[str, tuple[float, float]]:
        """Each known choice's accuracy and tokens, were it given all of these prompts."""
        if not len(contexts):
            return {}
        inputs = [1.0, *self._experience.features(contexts.mean(axis=0)).tolist()]
        expected = {}
        for name in self._experience.factors:
            right, tokens = (
                each.mean(SHARED, inputs) + each.mean(name, inputs)
                for each in (self._right, self._tokens)
            )
            expected[name] = (min(max(EVEN_ODDS + right, 0.0), 1.0), max(tokens, 0.0))
        return expected
