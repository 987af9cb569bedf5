"""How far a judge agrees with the verdicts on the blind sample, and which judge to lean on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oodguard._core.intervals import Floats, clopper_pearson, effective_size
from oodguard._review.rules.weights import Selected
from oodguard._scoring.prior import Stratum

BEYOND_CHANCE = 2.0
"""In standard errors. A judge that knows nothing gets this far in about one sample of forty."""


@dataclass(frozen=True, slots=True)
class JudgedShare:
    """A judge's own random sample of the cases that have no verdict, as sums of its weights."""

    weight: float = 0
    faulted: float = 0
    squares: float = 0
    """The sum of w(w - 1), which is 0 where the judge saw every case."""

    def __add__(self, other: "JudgedShare") -> "JudgedShare":
        return JudgedShare(
            self.weight + other.weight, self.faulted + other.faulted, self.squares + other.squares
        )


@dataclass(frozen=True, slots=True)
class Judgements:
    """What one judge said in a period. To *fault* a case is to give the answer that is not good."""

    judge: str
    faults: Mapping[int, bool | None]
    """By the key of an item of the blind sample. None where it was asked and gave no score."""
    traffic: Mapping[Stratum, JudgedShare]


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """A judge against the verdicts on the blind sample, weighted as the error rate is."""

    judge: str
    compared: int
    rate: float | None
    """The share on which the two agree, with `low` and `high` as its 95% interval."""
    low: float
    high: float
    caught: float | None
    """The share of wrong answers that it faults."""
    false_alarms: float | None
    """The share of right answers that it faults."""
    narrows: bool = False
    """Whether the error rate's interval is narrower for it."""

    def __str__(self) -> str:
        if self.rate is None:
            return f"Judge {self.judge} has no verdict of the blind sample to be compared with yet."
        shares = {"wrong": self.caught, "right": self.false_alarms}
        faults = (f"{x:.0%} of the {kind} answers" for kind, x in shares.items() if x is not None)
        return (
            f"Judge {self.judge} agrees with {self.rate:.0%} ({self.low:.0%} to {self.high:.0%}) "
            f"of the blind sample's verdicts ({self.compared:,}), and faults "
            f"{' and '.join(faults)}. It {'narrows' if self.narrows else 'does not narrow'} the "
            "error rate's interval."
        )


def agreement(said: Judgements, sample: Sequence[tuple[Selected, float]]) -> Agreement:
    right, wrong = table = _table(said, sample)
    weights = np.array([weight for item, weight in sample if said.faults.get(item.key) is not None])
    same = None
    if len(weights):
        same = clopper_pearson(float(table.trace() / table.sum()), effective_size(weights))
    return Agreement(
        judge=said.judge,
        compared=len(weights),
        rate=same.value if same else None,
        low=same.low if same else 0.0,
        high=same.high if same else 1.0,
        caught=float(wrong[1] / wrong.sum()) if wrong.any() else None,
        false_alarms=float(right[1] / right.sum()) if right.any() else None,
    )


def most_telling(
    judges: Sequence[Judgements], sample: Sequence[tuple[Selected, float]]
) -> Judgements | None:
    """The one whose faults go most clearly with wrong answers."""
    unweighted = [(item, 1.0) for item, _ in sample]
    return max(judges, key=lambda each: _standard_errors(_table(each, unweighted)), default=None)


def _table(said: Judgements, sample: Sequence[tuple[Selected, float]]) -> Floats:
    """Rows for right and wrong answers, and columns for passed and faulted."""
    table = np.zeros((2, 2))
    for item, weight in sample:
        if (fault := said.faults.get(item.key)) is not None:
            table[int(bool(item.wrong)), int(fault)] += weight
    return table


def _standard_errors(counts: Floats) -> float:
    """The signed root of Pearson's chi-squared."""
    margins = counts.sum(axis=0).prod() * counts.sum(axis=1).prod()
    return float(np.linalg.det(counts)) * math.sqrt(counts.sum() / margins) if margins else 0.0
