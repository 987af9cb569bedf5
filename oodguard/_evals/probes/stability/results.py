"""What probing says of one trace."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from oodguard._trace.records import AxisScore

MEASURES = (
    "self_consistency",
    "format_fragility",
    "noise_fragility",
    "reasoning_dependence",
    "context_dependence",
)


def in_words(name: str) -> str:
    """A measure or a kind, as a label."""
    return name.replace("self_", "self-").replace("_", " ").capitalize()


@dataclass(frozen=True, slots=True)
class VariantResult:
    kind: str
    """A perturbation's, `repeat`, or `intact` for the control of the reasoning probes."""
    detail: str
    moved: bool | None
    """Whether the answer changed. None where there was no answer to compare."""
    answer: str | None = None
    sent: str | None = None
    """The prompt or the reasoning as it was sent. Kept only where the answer moved."""
    problem: str | None = None
    """Why there was no answer."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbeResult:
    """Each measure is from 0 to 1, and None where it was not probed or every call failed."""

    id: str | None
    answer: str | None
    """The one under test: the trace's, or the target's first where the trace has none."""
    self_consistency: float | None = None
    """The share of unchanged repeats that gave the same answer."""
    format_fragility: float | None = None
    """How much more often the answer changes under a change of form than by chance."""
    noise_fragility: float | None = None
    reasoning_dependence: float | None = None
    """Likewise, when the reasoning is cut, replaced by filler or spoiled."""
    context_dependence: float | None = None
    axis: AxisScore | None = None
    """Set once there are probed baseline rows to calibrate on."""
    variants: tuple[VariantResult, ...] = ()
    complete: bool = True
    """False if a call that failed may work later."""

    @property
    def flipped_by(self) -> list[str]:
        moved = (each.kind for each in self.variants if each.moved)
        return list(dict.fromkeys(kind for kind in moved if kind not in ("repeat", "intact")))

    @property
    def measures(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in MEASURES}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"flipped_by": self.flipped_by}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            **{name: data[name] for name in ("id", "answer", "complete", *MEASURES)},
            axis=data["axis"] and AxisScore(**data["axis"]),
            variants=tuple(VariantResult(**each) for each in data["variants"]),
        )
