"""A fitted risk model: a few coefficients, stored as JSON."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

from oodguard._core.scored import Scored
from oodguard._review.risk_model.features import Features, all_features, has_reply, prompt_features

FORMAT = 1
"""Raise it when a feature changes its meaning: older models are then ignored and fitted again."""

# About one in a thousand: no number of verdicts that a team gives could bear out more.
_LARGEST_LOG_ODDS = 7.0


@dataclass(frozen=True, slots=True)
class Term:
    """One feature's part in the log odds."""

    weight: float
    low: float
    high: float
    """With `low`, the range that was seen. The model does not extrapolate past it."""
    absent: float
    """What stands in for a missing value."""

    def of(self, value: float | None) -> float:
        return self.weight * (
            self.absent if value is None else min(max(value, self.low), self.high)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Predictor:
    """A calibrated logistic regression, and how it did on verdicts that it had not seen."""

    used: bool
    why: str
    """Why it is used, or why not."""
    verdicts: int
    wrong: int
    auroc: float | None = None
    score_auroc: float | None = None
    """The AUROC of the plain score, on the same verdicts."""
    suspicion_auroc: float | None = None
    """That of suspicion. None for a prompt alone, and for a model of 0.1.0."""
    calibration_error: float | None = None
    intercept: float = 0.0
    terms: Mapping[str, Term]

    def chance(self, features: Features) -> float:
        odds = self.intercept + sum(term.of(features.get(n)) for n, term in self.terms.items())
        return 1 / (1 + math.exp(-min(max(odds, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)))


@dataclass(frozen=True, slots=True, kw_only=True)
class RiskModel:
    full: Predictor
    """For a trace with its reply."""
    prompt: Predictor
    """For a query alone. It is validated by itself, since most signs are in the reply."""
    notes: tuple[str, ...] = ()

    def risk(self, scored: Scored) -> float | None:
        predictor, read = (
            (self.full, all_features) if has_reply(scored.trace) else (self.prompt, prompt_features)
        )
        return round(predictor.chance(read(scored)), 4) if predictor.used else None

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self | None:
        """None for a model of another format."""
        data = json.loads(text)
        if data["format"] != FORMAT:
            return None
        full, prompt = (
            Predictor(**part | {"terms": {n: Term(**term) for n, term in part["terms"].items()}})
            for part in (data["full"], data["prompt"])
        )
        return cls(full=full, prompt=prompt, notes=tuple(data["notes"]))
