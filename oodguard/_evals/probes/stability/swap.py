"""Whether today's replies to a fixed set of prompts come from the model that gave the first ones.

If they do, any of a prompt's replies could as well have been today's. That gives an exact
permutation test, which needs no assumption about how the model's replies vary.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from oodguard._evals.probes.stability.agreement import Same
from oodguard._evals.targets.calls import answer_of
from oodguard._scoring.text.words import words
from oodguard._trace.payloads.draft import Reply

# The first replies are paid for once and the others daily. These give each prompt 15 orderings.
FIRST_REPLIES = 4
DAILY_REPLIES = 2
LEAST_COMPARED = 4
"""With fewer prompts, not even a new answer to each could reach the default level."""

_DAYS_A_MONTH = 30.44
_STEPS = 20
"""A prompt's statistic is rounded to this many steps a unit, so that sums can be convolved.

The test is exact for any number. More would cost time, and fewer would lose power to ties.
"""
# An edit distance costs the square of the length, and a style shows from the start.
_WORDS_COMPARED = 500

FirstAndToday = tuple[Sequence[Reply], Sequence[Reply]]
"""One prompt's first replies, and today's."""
Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class SwapTest:
    p_value: float
    """Corrected for the number of views."""
    views: dict[str, float]
    """The corrected p-value of each view: `answers`, `wording`, `length` and `model name`."""
    prompts: int
    changed: int
    """How many prompts got, today, only answers that they had not got before."""

    @property
    def is_evidence(self) -> bool:
        return self.prompts >= LEAST_COMPARED


def daily_level(false_incidents_a_month: float) -> float:
    """The p-value at or below which a day opens an incident."""
    return false_incidents_a_month / _DAYS_A_MONTH


def compare_days(groups: Sequence[FirstAndToday], same: Same) -> SwapTest:
    groups = [(first, today) for first, today in groups if first and today]

    def differ(one: Reply, other: Reply) -> float:
        # In a fixed order, so that which reply is today's cannot matter.
        return not same(*sorted((answer_of(one), answer_of(other))))

    lengths = [_length_gaps(group) for group in groups]
    uncorrected = {
        "answers": _p_value([_energies(group, differ) for group in groups]),
        "wording": _p_value([_energies(group, _wording_distance) for group in groups]),
        "length": 2 * min(_p_value(lengths), _p_value([-gaps for gaps in lengths])),
        "model name": _p_value([_energies(g, lambda a, b: a.model != b.model) for g in groups]),
    }
    views = {name: min(1.0, p * len(uncorrected)) for name, p in uncorrected.items()}
    changed = sum(all(differ(a, b) for a in first for b in today) for first, today in groups)
    return SwapTest(min(views.values()), views, len(groups), changed)


def _splits(group: FirstAndToday) -> NDArray[np.float64]:
    """A row of signed weights for each choice of today's replies. The true choice is the last."""
    first, today = map(len, group)
    weights = np.full((math.comb(first + today, today), first + today), -1 / first)
    for row, chosen in zip(weights, combinations(range(first + today), today), strict=True):
        row[list(chosen)] = 1 / today
    return weights


def _energies(group: FirstAndToday, distance: Callable[[Reply, Reply], float]) -> Floats:
    """The energy distance between the two sides of each split."""
    replies = [*group[0], *group[1]]
    distances = np.zeros((len(replies), len(replies)))
    for one, other in combinations(range(len(replies)), 2):
        distances[one, other] = distances[other, one] = distance(replies[one], replies[other])
    weights = _splits(group)
    energies: Floats = -((weights @ distances) * weights).sum(axis=1)
    return energies


def _length_gaps(group: FirstAndToday) -> Floats:
    """Each split's difference in log length: in tokens if reported, as reasoning may be hidden."""
    replies = [*group[0], *group[1]]
    counted = all(reply.output_tokens for reply in replies)
    sizes = [reply.output_tokens or 0 if counted else len(_words(reply)) for reply in replies]
    gaps: Floats = np.clip(_splits(group) @ np.log1p(sizes), -1, 1)
    return gaps


def _wording_distance(one: Reply, other: Reply) -> float:
    return Indel.normalized_distance(_words(one)[:_WORDS_COMPARED], _words(other)[:_WORDS_COMPARED])


def _words(reply: Reply) -> list[str]:
    return words(f"{reply.reasoning or ''} {answer_of(reply)}")


def _p_value(statistics: Sequence[Floats]) -> float:
    """The chance that one value drawn for each prompt sums to as much as the last ones do."""
    # The first rounding keeps values that are equal but for float error in the same step.
    steps = [np.rint(np.round(each * _STEPS, 6)).astype(int) for each in statistics]
    steps = [each - each.min() for each in steps]
    null = reduce(np.convolve, (np.bincount(each) / len(each) for each in steps), np.ones(1))
    return float(np.clip(null[sum(each[-1] for each in steps) :].sum(), 1e-300, 1))
