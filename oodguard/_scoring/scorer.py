"""Joins signals into axes, and axes into one calibrated score."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oodguard._records import AxisName, AxisScore, Reason
from oodguard._scoring.axes.base import Axis, Reading
from oodguard._scoring.calibration import Tail
from oodguard._scoring.query import Query

_TAIL_POINTS = 600
# An axis gives reasons when fewer than this share of usual traces are as unusual on it.
_REMARKABLE = 0.01
_REASONS_PER_AXIS = 2
# The task axis ranks all traffic. The others are mostly noise until they are in their own
# far tail, so they enter at this surprise, and lag by a little to leave the task its share.
_GATE = 2.2
_LAG = 0.2


@dataclass(frozen=True, slots=True)
class Evidence:
    """What one axis makes of one trace."""

    reading: Reading
    surprises: Mapping[str, float]
    """By signal, weighted."""
    strength: float | None
    """On a scale that all axes share. None where the axis does not apply."""


@dataclass(frozen=True, eq=False)
class ScaledAxis:
    """An axis, with the values that the fit part gives it when each row's unit is left out."""

    axis: Axis
    tails: dict[str, Tail]
    pooled: Tail | None

    @classmethod
    def fit(cls, kind: type[Axis], queries: Sequence[Query]) -> tuple[Self, list[float | None]]:
        """Also gives the strength of each of the queries."""
        axis = kind.fit(queries)
        measured = [axis.measure(query).signals for query in queries]
        usual: defaultdict[str, list[float]] = defaultdict(list)
        for signals in measured:
            for code, value in signals.items():
                usual[code].append(value)
        tails = {
            code: Tail.of(values, axis.signals[code].resolution, most=_TAIL_POINTS)
            for code, values in usual.items()
        }
        unpooled = cls(axis, tails, None)
        pools = [_pool(unpooled._surprises(s).values()) if s else None for s in measured]
        known = [pool for pool in pools if pool is not None]
        if not known:
            return unpooled, pools
        pooled = Tail.of(known, resolution=1.0, most=_TAIL_POINTS)
        return cls(axis, tails, pooled), [_strength(pooled, pool) for pool in pools]

    def weigh(self, query: Query) -> Evidence:
        reading = self.axis.measure(query)
        surprises = self._surprises(reading.signals)
        if not surprises or not self.pooled:
            return Evidence(reading, {}, None)
        return Evidence(reading, surprises, _strength(self.pooled, _pool(surprises.values())))

    def reasons(self, query: Query, evidence: Evidence) -> list[Reason]:
        """The strongest signal, and the next if it is remarkable by itself."""
        first, *others = sorted(evidence.surprises, key=lambda code: -evidence.surprises[code])
        least = max(-math.log10(_REMARKABLE), evidence.surprises[first] / 2)
        topic = first.partition("_")[0]
        codes = [first] + [
            code
            for code in others
            if evidence.surprises[code] >= least and code != f"{topic}_for_topic"
        ]
        return [
            Reason(self.axis.name, code, self.axis.explain(query, code))
            for code in codes[:_REASONS_PER_AXIS]
        ]

    def _surprises(self, signals: Mapping[str, float]) -> dict[str, float]:
        return {
            code: self.tails[code].surprise(value) + math.log10(self.axis.signals[code].weight)
            for code, value in signals.items()
            if code in self.tails
        }


def _pool(surprises: Iterable[float]) -> float:
    """A soft maximum: the harmonic mean of the p-values, up to a constant."""
    return math.log10(sum(10**surprise for surprise in surprises))


def _strength(pooled: Tail, pool: float | None) -> float | None:
    # The small share of the raw value breaks ties between the points that the tail keeps.
    return None if pool is None else pooled.surprise(pool) + 1e-3 * pool


def combine(strengths: Mapping[AxisName, float | None]) -> float:
    """One statistic for a trace. It never rises when an axis is taken away."""
    return _pool(
        strength if name == "task" else strength - _LAG
        for name, strength in strengths.items()
        if strength is not None and (name == "task" or strength >= _GATE)
    )


@dataclass(frozen=True, slots=True)
class Judgement:
    score: float
    p_value: float
    axes: dict[AxisName, AxisScore | None]
    evidence: dict[AxisName, Evidence]


@dataclass(frozen=True, eq=False)
class Scorer:
    """The axes, with their statistics and the combined one calibrated on held-out rows."""

    axes: list[ScaledAxis]
    by_axis: dict[AxisName, Tail]
    overall: Tail

    @classmethod
    def calibrate(
        cls,
        axes: list[ScaledAxis],
        held_out: Sequence[Mapping[AxisName, float | None]],
        weights: Sequence[float],
        rng: np.random.Generator,
    ) -> Self:
        """From the strengths of the calibration rows.

        A row that lacks an axis borrows another row's strength on it. The threshold then
        holds however much or little of live traffic comes with its reasoning.
        """
        by_axis: dict[AxisName, Tail] = {}
        filled = [dict(row) for row in held_out]
        for name in held_out[0]:
            known = [
                (strength, weight)
                for row, weight in zip(held_out, weights, strict=True)
                if (strength := row[name]) is not None
            ]
            if not known:
                continue
            values, shares = zip(*known, strict=True)
            by_axis[name] = Tail.of(values, 1.0, shares)
            for row in filled:
                if row[name] is None:
                    row[name] = values[rng.integers(len(values))]
        return cls(axes, by_axis, Tail.of([combine(row) for row in filled], 1.0, weights))

    def judge(self, query: Query) -> Judgement:
        evidence = {scaled.axis.name: scaled.weigh(query) for scaled in self.axes}
        axes: dict[AxisName, AxisScore | None] = dict.fromkeys(evidence)
        for name, tail in self.by_axis.items():
            if (strength := evidence[name].strength) is not None:
                axes[name] = AxisScore(round(tail.score(strength), 4), tail.p_value(strength))
        statistic = combine({name: evidence[name].strength for name in self.by_axis})
        score = round(self.overall.score(statistic), 4)
        return Judgement(score, self.overall.p_value(statistic), axes, evidence)

    def reasons(self, query: Query, judgement: Judgement, *, flagged: bool) -> list[Reason]:
        """From each remarkable axis, strongest first. A flagged trace always has one."""
        scores = {name: axis for name, axis in judgement.axes.items() if axis}
        ranked = sorted(scores, key=lambda name: -(judgement.evidence[name].strength or 0))
        axes = {scaled.axis.name: scaled for scaled in self.axes}
        return [
            reason
            for name in ranked
            if scores[name].score >= -math.log10(_REMARKABLE) or (flagged and name == ranked[0])
            for reason in axes[name].reasons(query, judgement.evidence[name])
        ]
