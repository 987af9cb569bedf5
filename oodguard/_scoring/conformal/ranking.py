"""One p-value from all the axes, in which oddities on one axis cannot hide a shift on another.

Usual rows are taken away one at a time, oddest first, and a trace's p-value is the share that had
gone when it would itself have been taken. An axis that has taken more than its share sits out
until the others catch up. The p-value stays exact, because who sits out depends only on the rows
already taken (Tukey 1947 and Fraser 1951, on statistically equivalent blocks).
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from oodguard._scoring.conformal.calibration import LEAST_BLOCKS, Tail, Threshold, share_beyond
from oodguard._trace.records import AxisName

Strengths = Mapping[AxisName, float | None]
_Axes = tuple[AxisName, ...]

# The task axis ranks all traffic. The others are mostly noise until they are in their own
# far tail, so they enter at this surprise, and lag by a little to leave the task its share.
_GATE = 2.6
_LAG = 0.2
# Shares of the rows taken so far: for the task or the other axes together, and for one of those.
# Both are above what clean traffic gives them, so they seldom bind without strays.
_SIDE_SHARE = 2 / 3
_AXIS_SHARE = 0.45
# An oddity that is more common than this is usual traffic, which the axes' own scales learn.
_STRAYS = 0.02
# A row is a stray if it is ten times as rare as the oddest of so many rows should be.
_STRAY_MARGIN = 1.0
# For the rounding in a sum of weights.
_SLACK = 1e-9


def pool(surprises: Iterable[float]) -> float:
    """A soft maximum: the harmonic mean of the p-values, up to a constant."""
    return math.log10(sum([10.0**surprise for surprise in surprises]))


def combine(strengths: Strengths, axes: Sequence[AxisName]) -> float:
    """One statistic from those axes. It never rises when a strength is taken away."""
    voices = _voices(strengths, axes)
    return pool(voices.values()) if voices else -math.inf


def _voices(strengths: Strengths, axes: Sequence[AxisName]) -> dict[AxisName, float]:
    gate = _GATE if "task" in axes else -math.inf
    return {
        name: strength if name == "task" else strength - _LAG
        for name in axes
        if (strength := strengths.get(name)) is not None and (name == "task" or strength >= gate)
    }


def _leader(strengths: Strengths, axes: _Axes) -> AxisName:
    voices = _voices(strengths, axes)
    return max(voices, key=voices.__getitem__)


class Rank(NamedTuple):
    score: float
    p_value: float
    leader: AxisName
    """The axis that did most to give it this rank."""


@dataclass(frozen=True, eq=False)
class Ranking:
    turns: list[tuple[_Axes, Tail]]
    """Each set of axes that took rows, with where it took them. The first has every axis."""
    total: float
    """The weight of the usual rows."""
    strictest: float
    """The least p-value that will do as a threshold. Below it, strays would decide."""

    @classmethod
    def of(cls, usual: Sequence[Strengths], weights: Sequence[float]) -> Self:
        every, total = tuple(usual[0]), sum(weights)
        cuts = defaultdict[_Axes, dict[float, float]](dict)
        steps = [*_take_away(usual, weights)]
        for axes, statistic, gone in steps:
            cuts[axes].setdefault(statistic, (gone + 1) / (total + 1))
        last = [statistic for _, statistic, gone in steps if gone < LEAST_BLOCKS - 1 + _SLACK][-1]
        blocks = LEAST_BLOCKS + (last > math.log10(total) + _STRAY_MARGIN)
        scale = Tail.of([combine(row, every) for row in usual], 1.0)
        turns = [
            (axes, replace(scale, values=[*taken][::-1], shares=[1.0, *[*taken.values()][::-1]]))
            for axes, taken in cuts.items()
        ]
        return cls(turns, total, (blocks + _SLACK) / (total + 1))

    def threshold(self, units: float, flag_rate: float) -> Threshold:
        """The highest p-value that keeps the rate, where the rows are worth so many units."""
        p_values = np.sort([share for _, tail in self.turns for share in tail.shares[1:]])
        odder = (p_values * (self.total + 1) - 1) / self.total
        bounds = share_beyond(odder * units, units)
        strictest = self.strictest
        if bounds[0] > flag_rate:
            # The rate cannot be promised anyway. With many rows to a unit, the two oddest would
            # flag next to nothing, and leave no turn for most axes.
            strictest = max(strictest, min(LEAST_BLOCKS / (units + 1), flag_rate / 2))
        last = np.count_nonzero((bounds <= flag_rate) | (p_values <= strictest)) - 1
        kept = flag_rate if bounds[last] <= flag_rate else math.ceil(bounds[last] * 1e3) / 1e3
        return Threshold(p_value=float(p_values[last]), flag_rate=kept)

    def rank(self, strengths: Strengths) -> Rank:
        (axes, whole), *others = self.turns
        statistic = combine(strengths, axes)
        score, p_value = whole.score(statistic), whole.p_value(statistic)
        for some, tail in others:
            if (sooner := tail.p_value(combine(strengths, some))) < p_value:
                score, p_value, axes = -math.log10(sooner), sooner, some
        return Rank(score, p_value, _leader(strengths, axes))


def _take_away(
    usual: Sequence[Strengths], weights: Sequence[float]
) -> Iterator[tuple[_Axes, float, float]]:
    """For each row in turn: the axes that took it, their statistic, and the weight gone before."""
    every, left = tuple(usual[0]), set(range(len(usual)))
    shared = max(LEAST_BLOCKS + 1, _STRAYS * sum(weights))
    queues: dict[_Axes, list[tuple[float, int]]] = {}
    taken = dict.fromkeys(every, 0.0)
    while left:
        gone = sum(taken.values())
        axes = _within_their_shares(taken) if gone < shared else every
        if axes not in queues:
            queues[axes] = sorted((combine(usual[row], axes), row) for row in left)
        statistic, row = queues[axes].pop()
        if row in left:
            left.remove(row)
            taken[_leader(usual[row], axes)] += weights[row]
            yield axes, statistic, gone


def _within_their_shares(taken: Mapping[AxisName, float]) -> _Axes:
    """The task has half a row's grace, so that a small baseline can get past one stray topic."""
    gone = sum(taken.values())
    if gone - taken["task"] > _SIDE_SHARE * gone:
        return ("task",)
    most = dict.fromkeys(taken, _AXIS_SHARE * gone) | {"task": _SIDE_SHARE * gone + 0.5}
    return tuple(name for name in taken if taken[name] <= most[name]) or tuple(taken)
