"""Does reasoning help here? The modes side by side, overall and in each topic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from oodguard._core.intervals import LEVEL, Bounds, clustered_mean, mean_of
from oodguard._scoring.conformal.units import Labels
from oodguard._tuning.advice.analysis.classes import Classes, classes_of, macro_f1
from oodguard._tuning.advice.analysis.contrast import contrast, holm, stratify
from oodguard._tuning.advice.analysis.outcomes import Floats, Outcomes, commonest

# Every pair is compared in every topic. A field with more values than these is free text.
MOST_MODES = 12
MOST_TOPICS = 100
FEWEST_UNITS = 6
"""Fewer pairs than this cannot differ at the 5% level, even if one mode wins them all."""
# A mode that was hardly used must not keep the others from having a winner.
_ENOUGH_UNITS = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class ModeResult:
    mode: str
    traces: int
    units: int
    accuracy: float
    accuracy_interval: Bounds
    macro_f1: float | None
    macro_f1_interval: Bounds | None
    input_tokens: float | None
    output_tokens: float | None
    """The mean for a call, reasoning included."""
    output_tokens_interval: Bounds | None
    tokens_estimated: bool
    compared: bool
    """False for a mode with too few units, which then neither wins nor loses."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModePair:
    """`mode` is the one that is ahead, so `difference` is never negative."""

    mode: str
    against: str
    difference: float
    interval: Bounds
    p_value: float
    """Corrected for every comparison in the advice."""
    clear: bool
    paired: bool
    units: int
    models_differ: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Standings:
    topic: str | None
    """None for all topics together."""
    best_mode: str | None
    """The mode that is clearly ahead of every other."""
    modes: tuple[ModeResult, ...]
    """The most accurate first."""
    comparisons: tuple[ModePair, ...]
    no_macro_f1: str | None
    """The reason, where there is none."""

    def of(self, mode: str) -> ModeResult:
        return next(each for each in self.modes if each.mode == mode)

    @property
    def leader(self) -> str:
        """The mode that is ahead of the most others, clearly or not. There must be a mode."""
        leads = [each.mode for each in self.comparisons] or [self.modes[0].mode]
        return max(leads, key=leads.count)

    @property
    def closest(self) -> ModePair | None:
        """The leader against its nearest rival."""
        ahead = (each for each in self.comparisons if each.mode == self.leader)
        return min(ahead, key=lambda each: each.difference, default=None)


def compare_modes(
    outcomes: Outcomes, rng: np.random.Generator
) -> tuple[Standings, tuple[Standings, ...]]:
    """Overall and by topic. The chance of any false winner, in all of them together, is `LEVEL`."""
    names = commonest(outcomes.mode, MOST_MODES)
    outcomes = outcomes.where(np.array([mode in names for mode in outcomes.mode], bool))
    topics = sorted(commonest(outcomes.topic, MOST_TOPICS)) if len(set(outcomes.topic)) > 1 else []
    overall, *by_topic = _decided(
        [
            _standings(None, outcomes, rng),
            *(_standings(name, outcomes.where(outcomes.topic == name), rng) for name in topics),
        ]
    )
    return overall, tuple(by_topic)


def accuracy_of(outcomes: Outcomes) -> tuple[float, Bounds]:
    scores = zip(outcomes.unit.tolist(), outcomes.correct.tolist(), strict=True)
    estimate = mean_of(scores)
    assert estimate
    return estimate.value, estimate.bounds


def _standings(topic: str | None, outcomes: Outcomes, rng: np.random.Generator) -> Standings:
    parts = {name: outcomes.where(outcomes.mode == name) for name in sorted(set(outcomes.mode))}
    classes = classes_of(outcomes) if parts else Classes()
    second_largest = sorted([0, 0, *(part.units for part in parts.values())])[-2]
    least = max(FEWEST_UNITS, min(_ENOUGH_UNITS, second_largest / 2))
    modes = [_result(name, part, classes, least, rng) for name, part in parts.items()]
    modes.sort(key=lambda each: -each.accuracy)
    return Standings(
        topic=topic,
        best_mode=None,
        modes=tuple(modes),
        comparisons=tuple(_comparisons(outcomes, [each.mode for each in modes if each.compared])),
        no_macro_f1=classes.why_not,
    )


def _result(
    mode: str, outcomes: Outcomes, classes: Classes, least_units: float, rng: np.random.Generator
) -> ModeResult:
    accuracy, interval = accuracy_of(outcomes)
    f1, f1_interval = macro_f1(outcomes, classes, rng) or (None, None)
    return ModeResult(
        mode=mode,
        traces=len(outcomes),
        units=outcomes.units,
        accuracy=accuracy,
        accuracy_interval=interval,
        macro_f1=f1,
        macro_f1_interval=f1_interval,
        input_tokens=_mean(outcomes.input_tokens),
        output_tokens=_mean(outcomes.output_tokens),
        output_tokens_interval=_mean_interval(outcomes.output_tokens, outcomes.unit),
        tokens_estimated=bool((outcomes.estimated & np.isfinite(outcomes.output_tokens)).any()),
        compared=outcomes.units >= least_units,
    )


def _comparisons(outcomes: Outcomes, modes: list[str]) -> Iterator[ModePair]:
    """With p-values that are not corrected yet."""
    for one, other in combinations(modes, 2):
        both = outcomes.where((outcomes.mode == one) | (outcomes.mode == other))
        first = both.mode == one
        design = stratify(both, first)
        if found := contrast(both.correct, first, design.strata, both.unit, paired=design.paired):
            low, high = found.interval
            ahead = found.difference >= 0
            yield ModePair(
                mode=one if ahead else other,
                against=other if ahead else one,
                difference=abs(found.difference),
                interval=(low, high) if ahead else (-high, -low),
                p_value=found.p_value,
                clear=False,
                paired=found.paired,
                units=found.units,
                models_differ=design.models_differ,
            )


def _decided(tables: list[Standings]) -> Iterator[Standings]:
    """The overall comparisons start with half of the level, however many topics there are."""
    overall = len(tables[0].comparisons)
    p_values = np.array([each.p_value for table in tables for each in table.comparisons])
    weights = np.full(len(p_values), 1 / max(len(p_values) - overall, 1))
    weights[:overall] = 1 / max(overall, 1)
    corrected = iter(holm(p_values, weights).tolist())
    for table in tables:
        comparisons = tuple(
            replace(each, p_value=p_value, clear=p_value <= LEVEL)
            for each, p_value in zip(table.comparisons, corrected, strict=False)
        )
        wins = [each.mode for each in comparisons if each.clear]
        rivals = sum(each.compared for each in table.modes) - 1
        best = next((mode for mode in wins if wins.count(mode) == rivals), None)
        yield replace(table, best_mode=best, comparisons=comparisons)


def _mean(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return math.fsum(known) / len(known) if len(known) else None


def _mean_interval(counts: Floats, units: Labels) -> Bounds | None:
    known = np.isfinite(counts)
    found = clustered_mean(counts[known], units[known])
    return (max(found.low, 0.0), found.high) if found else None
