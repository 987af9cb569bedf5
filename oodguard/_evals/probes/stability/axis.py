"""The probe axis: how much less steady an answer is than the baseline's answers are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._scoring.conformal.calibration import Tail
from oodguard._trace.records import AxisScore, Reason

LEAST_ROWS = 19
"""With fewer, no p-value could reach 0.05."""

# Less than one repeat in four, so that fragility only orders answers that are equally consistent.
# Its real weight is learned from verdicts, where the two are separate features.
_FRAGILITY_WEIGHT = 0.2
# Looser than the other axes' 0.01, which a few dozen probed baseline rows could never reach.
_NOTEWORTHY = 0.1

Measures = Mapping[str, float | None]


def unsteadiness(measures: Measures) -> float | None:
    if (consistency := measures["self_consistency"]) is None:
        return None
    return round(1 - consistency + _FRAGILITY_WEIGHT * (measures["format_fragility"] or 0), 6)


@dataclass(frozen=True, slots=True)
class ProbeAxis:
    tail: Tail

    @classmethod
    def of(cls, baseline: Iterable[Measures]) -> Self | None:
        """From the measures of probed baseline rows. None if they are too few."""
        usual = [value for value in map(unsteadiness, baseline) if value is not None]
        # The resolution is one repeat in the default four.
        return cls(Tail.of(usual, resolution=0.25)) if len(usual) >= LEAST_ROWS else None

    def score(self, result: ProbeResult) -> AxisScore | None:
        if (value := unsteadiness(result.measures)) is None:
            return None
        # The last term keeps the order of values that no baseline row lies between.
        return AxisScore(self.tail.score(value) + 0.01 * value, self.tail.p_value(value))


def features(result: ProbeResult) -> dict[str, float]:
    """The features that a probed trace adds to those of the risk model."""
    consistency = result.self_consistency
    found = {
        "probe_disagreement": None if consistency is None else 1 - consistency,
        "probe_fragility": result.format_fragility,
        "probe_noise_fragility": result.noise_fragility,
    }
    return {name: value for name, value in found.items() if value is not None}


def reasons(result: ProbeResult) -> list[Reason]:
    repeats = [v.moved for v in result.variants if v.kind == "repeat" and v.moved is not None]
    rare = result.axis is not None and result.axis.p_value <= _NOTEWORTHY
    found = []
    if any(repeats) and (rare or 2 * sum(repeats) >= len(repeats)):
        message = f"{sum(repeats)} of {len(repeats)} unchanged repeats gave another answer"
        found.append(Reason("probe", "inconsistent", message))
    fragility = result.format_fragility or 0
    if fragility and result.flipped_by and (rare or fragility >= 0.5):
        message = f"the answer changed with: {', '.join(result.flipped_by)}"
        found.append(Reason("probe", "fragile", message))
    return found
