"""Which traces join the queue: a random sample of all, and the riskiest suspects."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oodguard._core.vectors import Vectors
from oodguard._incidents.incident import NEW_TRAFFIC_SHARE

Keys = NDArray[np.int64]

NEAR_DUPLICATE = 0.92
"""The cosine from which two prompts are one case.

A rule of thumb that errs high: to join two cases hides one, and to part one only costs a review.
"""

# Suspects are oversampled: they are rare, and need an error rate of their own.
_LEAST_SUSPECT_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Allowance:
    """How many items of each kind the day may have had so far."""

    sample: int
    picks: int


def allowance(budget: int, sample_share: float, arrived: int, expected: float) -> Allowance:
    """How much of the day's budget may have been spent by now.

    It follows the traffic: `arrived` has been scored today, and `expected` is still to come. So
    the morning cannot spend the evening's share, and a log that comes at once gets it all.
    """
    progress = arrived / (arrived + expected) if expected else 1.0
    sample = min(budget, max(1, round(budget * sample_share)))
    return Allowance(math.ceil(sample * progress), math.ceil((budget - sample) * progress))


def draw_sample(
    suspects: Keys, quiet: Keys, size: int, rng: np.random.Generator, new: Collection[int] = ()
) -> dict[int, float]:
    """At most `size` keys, each with the chance that it had. No key has a chance of 0.

    `new` are those of an input drift's traffic, which join the suspects and raise their share.
    """
    total = len(suspects) + len(quiet)
    if not (size := min(size, total)):
        return {}
    is_new = np.isin(quiet, [*new])
    suspects, quiet = np.append(suspects, quiet[is_new]), quiet[~is_new]
    share = max(NEW_TRAFFIC_SHARE if new else _LEAST_SUSPECT_SHARE, len(suspects) / total)
    due = max(min(size * share, len(suspects)), size - len(quiet))
    # Rounding at random keeps the chances exact, even where there is room for one item only.
    count = math.floor(due + rng.random())
    return {
        int(key): min(1.0, expected / len(keys))
        for keys, expected, drawn in ((suspects, due, count), (quiet, size - due, size - count))
        for key in rng.choice(keys, drawn, replace=False)
    }


@dataclass(frozen=True, slots=True)
class Picks:
    leaders: list[int]
    """One trace for each group, riskiest first. One that is also sampled uses up no budget."""
    duplicates: dict[int, int]
    """For each near-duplicate, the item that stands for it."""


def pick_riskiest(
    candidates: Sequence[int],
    vectors: Vectors,
    size: int,
    *,
    sampled: Collection[int] = (),
    queued: int = 0,
) -> Picks:
    """One item for each group of near-duplicates, from candidates in order of falling risk.

    The first `queued` candidates are items already, which later ones may be grouped with.
    """
    leaders: list[int] = []
    duplicates: dict[int, int] = {}
    free = np.arange(len(candidates)) >= queued
    for row, key in enumerate(candidates):
        if row >= queued:
            if size <= 0:
                break
            if not free[row]:
                continue
            leaders.append(key)
            size -= key not in sampled
            free[row] = False
        alike = np.flatnonzero(free & (vectors @ vectors[row] >= NEAR_DUPLICATE))
        duplicates |= {candidates[other]: key for other in alike.tolist()}
        free[alike] = False
    return Picks(leaders, duplicates)


def choose_escorts(
    sample: Collection[int], picks: Sequence[int], rng: np.random.Generator
) -> dict[int, int]:
    """For each sampled item, a pick whose place in the queue it shares.

    Its place then says nothing about it, and however far down the reviewers get, the sampled
    items that they reach are a random part of the sample.
    """
    return {key: picks[int(rng.integers(len(picks)))] for key in sample} if picks else {}
