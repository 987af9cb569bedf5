"""What another model answered to a call's request, and how far that is from the call's answer."""

from dataclasses import dataclass
from typing import Literal

from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.suspicion.weighing import DISAGREEMENT

AnswerType = Literal["tool_calls", "json", "choice", "literal", "number", "formula", "text"]

PARTLY = 0.5
"""Neither agreement nor, since that takes more, disagreement."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SecondOpinion:
    target: str
    model: str | None = None
    answer: str | None = None
    reasoning: str | None = None
    compared_as: AnswerType | None = None
    disagreement: float | None = None
    """From 0 to 1. Null where there is no opinion, and `problem` then says why."""
    problem: str | None = None

    @property
    def disagrees(self) -> bool:
        return (self.disagreement or 0) > PARTLY

    @property
    def headline(self) -> str:
        who = self.model or self.target
        if self.disagreement is None:
            return f"{who} gave no opinion: {self.problem}."
        partly = "agrees" if self.disagreement < PARTLY / 2 else "agrees in part"
        return f"{who} {'disagrees' if self.disagrees else partly}."

    @property
    def late_result(self) -> LateResult:
        """It moves the call's suspicion, and through that its risk."""
        columns = {} if self.disagreement is None else {DISAGREEMENT: self.disagreement}
        return LateResult("opinion", None, (), columns)
