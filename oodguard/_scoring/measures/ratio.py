"""An amount that a call takes, such as time or money, over what a similar call usually takes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from oodguard._scoring.measures.expectation import Expectation
from oodguard._scoring.measures.table import Floats
from oodguard._scoring.prompts.query import Query


@dataclass(frozen=True, eq=False)
class Ratio(ABC):
    norm: Expectation
    median_error: float
    """Cache hits pull a mean far below what the other calls take."""
    proportional: ClassVar[slice]
    """The columns of `given` past whose highest usual value a call may take more in proportion."""

    @staticmethod
    @abstractmethod
    def logs(queries: Sequence[Query]) -> Floats:
        """Of each call's amount."""

    @staticmethod
    @abstractmethod
    def given(queries: Sequence[Query]) -> Floats:
        """What the amount is expected to depend on, a row for each call."""

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self | None:
        if not (norm := Expectation.fit(queries, cls.logs(queries), cls.given(queries))):
            return None
        return cls(norm, float(np.median(cls(norm, 0).ratios(queries))))

    def ratios(self, queries: Sequence[Query]) -> Floats:
        """The log of each amount over the expected one."""
        given = self.given(queries)
        expected = self.norm.predict(queries, given)[0][:, 0] + self.median_error
        beyond = (given - self.norm.trend.highs)[:, self.proportional].clip(0).max(axis=1)
        return np.asarray(self.logs(queries) - expected - beyond)

    def usual(self, query: Query) -> float:
        return float(np.exp(self.logs([query])[0] - self.ratios([query])[0]))
