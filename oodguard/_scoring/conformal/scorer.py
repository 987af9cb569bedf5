"""Joins signals into axes, and axes into one calibrated score."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oodguard._scoring.axes.base import Axis, Reading
from oodguard._scoring.axes.task import FAR, NEW_TERMS
from oodguard._scoring.conformal.calibration import Tail
from oodguard._scoring.conformal.ranking import Ranking, Strengths
from oodguard._scoring.conformal.units import numbered
from oodguard._scoring.measures.table import Floats
from oodguard._scoring.prompts.query import Query, in_batches
from oodguard._trace.records import AxisName, AxisScore, Reason

FLAGGING: tuple[AxisName, ...] = ("task", "length", "format", "reasoning", "tools", "retrieval")
"""The axes that the score and the flag rest on. Any other is only ranked and explained."""

# Spaced geometrically from the far end, these keep a p-value to within about 2%.
_TAIL_POINTS = 600
# Near the flag rate, where the axes compete, and still some rows from the end of a small fit part.
_ALIGNED_AT = 0.03
# Enough that scales without one fold are nearly those of the whole fit part.
_FOLDS = 16
# A reason takes a score of this much, and this share of the strongest one's evidence.
_REMARKABLE = 2.0
_BESIDE_STRONGEST = 0.3


class AxisEvidence(NamedTuple):
    """What one axis makes of one trace."""

    reading: Reading
    strength: float | None
    """On a scale that all axes share. None where the axis does not apply."""


@dataclass(frozen=True, eq=False)
class ScaledAxis:
    """An axis, with the values that the fit part gives it when each row's unit is left out."""

    axis: Axis
    tails: dict[str, Tail]
    offset: float
    """Lines the axes up: in the fit part, 3% of the rows reach the same strength on each."""

    @classmethod
    def fit(cls, axis: Axis, queries: Sequence[Query]) -> tuple[Self, list[float | None]]:
        """Also gives each query's strength, on scales that its own unit had no part in."""
        # By signal, and NaN where it does not apply: a dict for each row takes ten times the room.
        columns = defaultdict[str, Floats](lambda: np.full(len(queries), np.nan))
        readings = (reading for batch in in_batches(queries) for reading in axis.measure(batch))
        for row, reading in enumerate(readings):
            for code, value in reading.signals.items():
                columns[code][row] = value
        folds = numbered(query.unit for query in queries) % _FOLDS
        pools: list[float | None] = [None] * len(queries)
        for fold in np.unique(folds):
            others = {code: values[folds != fold] for code, values in columns.items()}
            unaligned = cls(axis, _tails(axis, others), 0.0)
            for row in np.flatnonzero(folds == fold).tolist():
                read = {c: x for c, each in columns.items() if not math.isnan(x := each.item(row))}
                pools[row] = unaligned._strength(read)
        known = [each for each in pools if each is not None] or [0.0]
        offset = -math.log10(_ALIGNED_AT) - float(np.quantile(known, 1 - _ALIGNED_AT))
        scaled = cls(axis, _tails(axis, columns), offset)
        return scaled, [None if each is None else each + offset for each in pools]

    def weigh(self, queries: Sequence[Query]) -> list[AxisEvidence]:
        return [AxisEvidence(x, self._strength(x.signals)) for x in self.axis.measure(queries)]

    def reasons(self, query: Query, evidence: AxisEvidence) -> list[Reason]:
        """From the two strongest signals that are remarkable, or else from the strongest."""
        signals = evidence.reading.signals.items()
        surprises = {code: self._surprise(code, x) for code, x in signals if code in self.tails}
        ranked = sorted(surprises, key=lambda code: -surprises[code])
        least = max(_REMARKABLE, _BESIDE_STRONGEST * surprises[ranked[0]])
        telling = [c for c in ranked if surprises[c] >= least and not self.axis.signals[c].fallback]
        return [
            Reason(self.axis.name, code, self.axis.explain(query, code))
            for code in telling[:2] or ranked[:1]
        ]

    def _strength(self, signals: Mapping[str, float]) -> float | None:
        """The signals' surprises, pooled as `ranking.pool` does it. Most are looked up."""
        odds, scales = [], self._scales
        for code, value in signals.items():
            if code in scales:
                edge, values, known = scales[code]
                if value <= edge:
                    odds.append(known[bisect_left(values, value)])
                else:
                    odds.append(10.0 ** self._surprise(code, value))
        return math.log10(sum(odds)) + self.offset if odds else None

    def _surprise(self, code: str, value: float) -> float:
        return self.tails[code].surprise(value) + self._discounts[code]

    @cached_property
    def _scales(self) -> dict[str, tuple[float, list[float], list[float]]]:
        """By signal: its tail's edge and values, and 10 ** surprise at each, short of the edge."""
        return {
            code: (t.edge, t.values, [10.0 ** (discount - math.log10(p)) for p in t.shares])
            for code, discount in self._discounts.items()
            if (t := self.tails.get(code))
        }

    @cached_property
    def _discounts(self) -> dict[str, float]:
        return {code: math.log10(signal.weight) for code, signal in self.axis.signals.items()}


def _tails(axis: Axis, columns: Mapping[str, Floats]) -> dict[str, Tail]:
    return {
        code: Tail.of(values, signal.resolution, most=_TAIL_POINTS, strays=signal.strays)
        for code, signal in axis.signals.items()
        if code in columns and (values := columns[code][~np.isnan(columns[code])].tolist())
    }


class Judgement(NamedTuple):
    score: float
    p_value: float
    leader: AxisName
    axes: dict[AxisName, AxisScore | None]
    evidence: dict[AxisName, AxisEvidence]

    @property
    def features(self) -> dict[str, float]:
        features: dict[str, float] = {}
        for evidence in self.evidence.values():
            features |= evidence.reading.features
        return features


@dataclass(frozen=True, eq=False)
class Scorer:
    """The axes, with their strengths and the overall rank calibrated on usual rows."""

    axes: list[ScaledAxis]
    by_axis: dict[AxisName, Tail]
    overall: Ranking

    @classmethod
    def calibrate(
        cls,
        axes: list[ScaledAxis],
        usual: Sequence[Strengths],
        weights: Sequence[float],
        held_out: int,
        rng: np.random.Generator,
    ) -> Self:
        """The first `held_out` rows are the calibration part. Only they set each axis's p-values,
        so that the fit part remains a fresh test of those.

        A row that lacks an axis borrows another row's strength on it. The threshold then
        holds however much or little of live traffic comes with its reasoning.
        """
        by_axis: dict[AxisName, Tail] = {}
        filled: list[dict[AxisName, float]] = [{} for _ in usual]
        for name in usual[0]:
            known = {row: x for row, each in enumerate(usual) if (x := each[name]) is not None}
            if held := [row for row in known if row < held_out]:
                shares = [weights[row] for row in held]
                by_axis[name] = Tail.of([known[row] for row in held], 1.0, shares)
            if held and name in FLAGGING:
                borrowed = rng.choice([*known.values()], len(usual)).tolist()
                for row, each in enumerate(filled):
                    each[name] = known.get(row, borrowed[row])
        return cls(axes, by_axis, Ranking.of(filled, weights))

    def judge(self, queries: Sequence[Query]) -> list[Judgement]:
        used = [scaled for scaled in self.axes if scaled.tails]
        # An axis at a time, so that its code and tables stay in the processor's cache.
        weighed = [scaled.weigh(queries) for scaled in used]
        names = [scaled.axis.name for scaled in used]
        return [
            self._join(dict(zip(names, row, strict=True))) for row in zip(*weighed, strict=True)
        ]

    def _join(self, evidence: dict[AxisName, AxisEvidence]) -> Judgement:
        axes: dict[AxisName, AxisScore | None] = dict.fromkeys(FLAGGING)
        for name, tail in self.by_axis.items():
            if (strength := evidence[name].strength) is not None:
                axes[name] = AxisScore(round(tail.score(strength), 4), tail.p_value(strength))
        rank = self.overall.rank({name: evidence[name].strength for name in self._ranked})
        return Judgement(round(rank.score, 4), rank.p_value, rank.leader, axes, evidence)

    def reasons(self, query: Query, judgement: Judgement, *, at_least_one: bool) -> list[Reason]:
        """From each remarkable axis, strongest first, and those that cannot flag last."""
        if not at_least_one and all(a.score < _REMARKABLE for a in judgement.axes.values() if a):
            return []
        return self._for_the_score(query, judgement, at_least_one) + [
            reason
            for scaled in self.axes
            if (name := scaled.axis.name) not in FLAGGING
            if (axis := judgement.axes.get(name)) and axis.score >= _REMARKABLE
            for reason in scaled.reasons(query, judgement.evidence[name])
        ]

    @cached_property
    def _ranked(self) -> list[AxisName]:
        return [name for name in self.by_axis if name in FLAGGING]

    def _for_the_score(
        self, query: Query, judgement: Judgement, at_least_one: bool
    ) -> list[Reason]:
        strengths = {name: judgement.evidence[name].strength or 0.0 for name in self._ranked}
        least = _BESIDE_STRONGEST * max(strengths.values())
        telling = [
            name
            for name in self._ranked
            if (at_least_one and name == judgement.leader)
            or (
                (axis := judgement.axes[name])
                and axis.score >= _REMARKABLE
                and strengths[name] >= least
            )
        ]
        axes = {scaled.axis.name: scaled for scaled in self.axes}
        found = [
            axes[name].reasons(query, judgement.evidence[name])
            for name in sorted(telling, key=lambda name: -strengths[name])
        ]
        # Another topic brings other lengths and punctuation with it, so it is the one to lead.
        # Distance alone does not show one: a wrapper moves a short prompt's vector too.
        for reasons in found:
            if {reason.code for reason in reasons} == {FAR, NEW_TERMS}:
                return reasons + [others[0] for others in found if others is not reasons]
        return [reason for reasons in found for reason in reasons]
