"""Accuracy against the length of the reasoning, among questions that are about as hard."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oodguard._core.intervals import LEVEL, Bounds
from oodguard._scoring.conformal.units import Labels, numbered
from oodguard._tuning.advice.analysis.contrast import Contrast, Effects, contrast
from oodguard._tuning.advice.analysis.outcomes import (
    Floats,
    Mask,
    Outcomes,
    crossed,
    first_rows,
    means_by,
    quantile_bins,
)

Shape = Literal["inverted_u", "falls", "rises", "unclear"]

# Ten to a band.
FEWEST_UNITS = 50
# The fewest that show a peak apart from its neighbours and both ends.
_BINS = 5
# Finer bands, once each would have 500 units.
_FINE_BINS = 8
_UNITS_FOR_FINE_BINS = 4_000
# Repeats of a prompt are the better evidence, unless they speak for little of the traffic.
_LEAST_REPEATED_SHARE = 0.2


@dataclass(frozen=True, slots=True, kw_only=True)
class Band:
    tokens: tuple[int, int]
    traces: int
    accuracy: float
    adjusted: float
    """Had it met questions of the usual difficulty."""
    adjusted_interval: Bounds


@dataclass(frozen=True, slots=True, kw_only=True)
class LengthResult:
    shape: Shape
    best_range: tuple[int, int] | None
    """In tokens of reasoning. Only an inverted U has one."""
    paired: bool
    """Whether lengths are compared within repeats of one question."""
    scaled_to: int | None
    """Where usual lengths differ much, each is rescaled to a question that takes this many."""
    bands: tuple[Band, ...]
    unfinished: int
    """Traces left out because they were cut off or gave no answer."""


def length_effect(outcomes: Outcomes) -> LengthResult | None:
    """None with too few traces that have reasoning, or too few lengths."""
    reasoned = outcomes.reasoning_tokens > 0
    # Those that never reach an answer are long and wrong by construction. A log with hardly any
    # answers just did not record them.
    recorded = outcomes.finished.sum() >= 0.1 * len(outcomes)
    used = reasoned & outcomes.finished if recorded else reasoned
    unfinished = int(reasoned.sum() - used.sum())
    difficulty, outcomes = _outcome_of_others(outcomes)[used], outcomes.where(used)
    if outcomes.units < FEWEST_UNITS:
        return None
    strata, paired = _strata(outcomes, difficulty)
    varied = _varies(strata, outcomes.reasoning_tokens)
    outcomes, strata = outcomes.where(varied), crossed(strata[varied])
    if outcomes.units < FEWEST_UNITS:
        return None

    logs = np.log(outcomes.reasoning_tokens)
    # Rounded, so that lengths which are equal but for the arithmetic share a band.
    above_usual = (logs - means_by(strata, logs)[strata]).round(9)
    typical = round(float(np.exp(logs.mean())))
    curves = [
        _Curve(outcomes, strata, paired, outcomes.reasoning_tokens, None),
        _Curve(outcomes, strata, paired, typical * np.exp(above_usual), typical),
    ]
    if above_usual.var() < logs.var() / 2:
        curves.reverse()
    curve, best = next(((c, best) for c in curves if (best := c.best_range())), (curves[0], None))
    if len(bands := curve.bands()) < 2:
        return None
    trend = curve.between(above_usual > 0, above_usual <= 0)
    shape: Shape = "inverted_u" if best else "unclear"
    if not best and trend and trend.p_value <= LEVEL:
        shape = "rises" if trend.difference > 0 else "falls"
    return LengthResult(
        shape=shape,
        best_range=best,
        paired=paired,
        scaled_to=curve.scaled_to,
        bands=bands,
        unfinished=unfinished,
    )


@dataclass(frozen=True, slots=True, eq=False)
class _Curve:
    outcomes: Outcomes
    strata: Labels
    paired: bool
    tokens: Floats
    scaled_to: int | None

    def best_range(self) -> tuple[int, int] | None:
        """Around an inner band that is clearly above both the shortest and the longest.

        On a curve that only rises or only falls, one of the two is false for every band. So the
        level is shared among the bands, and a two-sided p-value pays for trying two scales.
        """
        bins = self._bins()
        last = int(bins.max())
        inner = range(1, last)

        def lead(band: int, over: int) -> float:
            found = self.between(bins == band, bins == over)
            return found.p_value if found and found.difference > 0 else 1.0

        peaks = [b for b in inner if max(lead(b, 0), lead(b, last)) <= LEVEL / len(inner)]
        if not peaks:
            return None
        bands = self.bands()
        low = high = peak = max(peaks, key=lambda band: bands[band].adjusted)
        while low - 1 in inner and lead(peak, low - 1) > LEVEL:
            low -= 1
        while high + 1 in inner and lead(peak, high + 1) > LEVEL:
            high += 1
        return bands[low].tokens[0], bands[high].tokens[1]

    def between(self, these: Mask, those: Mask) -> Contrast | None:
        rows = these | those
        correct, units = self.outcomes.correct[rows], self.outcomes.unit[rows]
        return contrast(correct, these[rows], self.strata[rows], units, paired=self.paired)

    def bands(self) -> tuple[Band, ...]:
        bins, correct = self._bins(), self.outcomes.correct
        effects = Effects.of(correct, bins, self.strata, self.outcomes.unit)
        return tuple(
            Band(
                tokens=(round(self.tokens[rows].min()), round(self.tokens[rows].max())),
                traces=int(rows.sum()),
                accuracy=float(correct[rows].mean()),
                adjusted=adjusted,
                adjusted_interval=interval,
            )
            for band, (adjusted, interval) in enumerate(effects.adjusted())
            for rows in [bins == band]
        )

    def _bins(self) -> Labels:
        fine = self.outcomes.units >= _UNITS_FOR_FINE_BINS
        return quantile_bins(self.tokens, _FINE_BINS if fine else _BINS)


def _strata(outcomes: Outcomes, difficulty: Labels) -> tuple[Labels, bool]:
    """Repeats of a question where there are enough. Else questions that look equally hard."""
    setting = crossed(outcomes.model, numbered(outcomes.mode), outcomes.reviewed)
    repeats = crossed(setting, outcomes.question, numbered(outcomes.persona))
    repeated = _varies(repeats, outcomes.reasoning_tokens)
    if repeated.mean() >= _LEAST_REPEATED_SHARE and outcomes.where(repeated).units >= FEWEST_UNITS:
        return repeats, True
    topics = numbered(outcomes.topic)
    sizes = np.zeros(len(outcomes), np.intp)
    for topic in np.flatnonzero(np.bincount(topics) >= FEWEST_UNITS):
        sizes[topics == topic] = quantile_bins(outcomes.prompt_size[topics == topic], 3)
    return crossed(setting, topics, sizes, difficulty), False


def _outcome_of_others(outcomes: Outcomes) -> Labels:
    """How other modes and models did on each row's question: 0 unknown, 1 all wrong to 4 right."""
    questions = crossed(outcomes.question)
    own = crossed(questions, outcomes.model, numbered(outcomes.mode))
    others = np.bincount(questions)[questions] - np.bincount(own)[own]
    right = np.bincount(questions, outcomes.correct)[questions]
    share = (right - np.bincount(own, outcomes.correct)[own]) / np.maximum(others, 1)
    return np.where(others, 1 + np.rint(3 * share), 0).astype(np.intp)


def _varies(strata: Labels, values: Floats) -> Mask:
    """For each row, whether its stratum holds more than one value."""
    differs = values != values[first_rows(strata)][strata]
    return np.bincount(strata, differs)[strata] > 0
