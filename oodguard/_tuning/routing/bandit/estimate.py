"""How a way of choosing would have done, judged from the calls that were made."""

import math
from dataclasses import dataclass

import numpy as np

from oodguard._tuning.routing.bandit.experience import Floats
from oodguard._tuning.routing.bandit.replay import History

_Z = 1.959964


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    accuracy: float
    accuracy_interval: tuple[float, float]
    output_tokens: float
    effective_prompts: float
    """How many plain observations the weighted ones are worth."""


def estimate(history: History, policy: Floats, logged: Floats) -> Estimate | None:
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
    effective = total**2 / float(np.square(weights).sum())
    # Heavy weights may fall on the rarer outcome, and then the prompts are worth still fewer.
    variance = float(np.square(gains - accuracy * weights).sum()) / total**2
    size = min(effective, accuracy * (1 - accuracy) / variance) if variance > 1e-12 else effective
    tokens = float((cells * np.nan_to_num(history.tokens)).sum()) / total
    return Estimate(
        accuracy=accuracy,
        accuracy_interval=_wilson(accuracy, size),
        output_tokens=tokens,
        effective_prompts=effective,
    )


def _wilson(share: float, size: float) -> tuple[float, float]:
    pull = _Z**2 / size
    middle = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)
