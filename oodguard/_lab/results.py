"""What a run of the lab found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Self

from oodguard._lab.tasks import Kind


@dataclass(frozen=True, slots=True, kw_only=True)
class ConditionResult:
    """Shares and means over its cases."""

    name: str
    shift: Kind
    exact_match: float
    """Of the whole chain: reasoning and answer."""
    reasoning_match: float
    answer_match: float
    edit_distance: float
    bleu: float
    tgc: float
    flagged: float
    paper: str | None


@dataclass(frozen=True, slots=True)
class Flags:
    """Prompts, counted by whether oodguard flagged them and whether the model then failed."""

    flagged_wrong: int
    flagged_right: int
    passed_wrong: int
    passed_right: int

    @classmethod
    def of(cls, flagged: Sequence[bool], right: Sequence[bool]) -> Self:
        pairs = list(zip(flagged, right, strict=True))
        return cls(*(pairs.count((flag, ok)) for flag in (True, False) for ok in (False, True)))


@dataclass(frozen=True, slots=True)
class TrafficSample:
    """A sample of traffic: the model's error on it, and each measure of how far it has moved."""

    name: str
    error: float
    measures: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Patch:
    """Exact match by condition, after fine-tuning on examples of one shift."""

    shift: str
    examples: int
    """Those trained on."""
    held_out: int
    exact_match: Mapping[str, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class LabResult:
    seed: int
    parameters: int
    cases: int
    """In each condition."""
    conditions: Sequence[ConditionResult]
    patch: Patch
    exact_match_by_tgc: Mapping[int, float]
    flags: Flags
    windows: Sequence[TrafficSample]
    tracking: Mapping[str, float | None]
    """Spearman's correlation of each measure with the error, over the windows."""

    def mean(self, field: str, shift: Kind) -> float:
        return fmean(getattr(each, field) for each in self.conditions if each.shift == shift)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
