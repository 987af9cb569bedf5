"""What to do with the verdicts that exist only because the review queue chose their traces."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oodguard._tuning.advice.analysis.outcomes import Outcome

LEAST_SAMPLED = 50
# A few very heavy items would otherwise thin all the others away.
_MOST_WEIGHT_TRIMMED = 0.05


def like_traffic(judged: Sequence[Outcome], weights: Mapping[int, float]) -> list[Outcome] | None:
    """A part of the verdicts in which every trace of the traffic had the same chance to be.

    `weights` says how many traces each item of the queue's random sample stands for. Any other
    stands for itself. Each is kept with a chance in proportion to that, so that every later test
    holds as it is, with no weights. None if too little of the sample would be left.
    """
    if len(weights) < LEAST_SAMPLED:
        return None
    stands_for = np.array([weights.get(outcome.key, 1.0) for outcome in judged])
    falling = np.sort(stands_for)[::-1]
    trimmed = np.cumsum(falling) - falling * np.arange(1, len(falling) + 1)
    cap = falling[trimmed <= _MOST_WEIGHT_TRIMMED * falling.sum()][-1]
    kept = [
        replace(outcome, reviewed=False)
        for outcome, weight in zip(judged, stands_for, strict=True)
        if _lot(outcome) * cap < weight
    ]
    return kept if sum(outcome.key in weights for outcome in kept) >= LEAST_SAMPLED else None


def _lot(outcome: Outcome) -> float:
    """From 0 to 1, and the same for both halves of a pair."""
    return int(outcome.question[:8], 16) / 16**8
