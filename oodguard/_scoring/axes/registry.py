"""The axes that a baseline is fitted with: three of the prompt, and those that measures declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from oodguard._scoring.axes.base import Axis, Reading
from oodguard._scoring.axes.format import FormatAxis
from oodguard._scoring.axes.length import LengthAxis
from oodguard._scoring.axes.task import TaskAxis
from oodguard._scoring.measures.base import Scoring, Signal
from oodguard._scoring.measures.registry import MEASURES, Measures
from oodguard._scoring.prompts.query import Query
from oodguard._trace.records import AxisName


@dataclass(frozen=True, eq=False)
class MeasuredAxis:
    name: AxisName
    fitted: dict[str, Any]
    """By the code of each signal, what its measure learned."""

    @classmethod
    def all_of(cls, measures: Measures) -> list[Self]:
        by_axis: dict[AxisName, dict[str, Any]] = {}
        for name, measure in MEASURES.items():
            for code, scoring in measure.scorings.items():
                by_axis.setdefault(scoring.axis, {})[code] = measures.fitted[name]
        return [cls(*each) for each in by_axis.items()]

    @property
    def signals(self) -> Mapping[str, Signal]:
        return {code: scoring.signal for code, scoring in self._scorings.items()}

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        return [Reading(self._values(query), {}) for query in queries]

    def explain(self, query: Query, code: str) -> str:
        return self._scorings[code].explain(self.fitted[code], query)

    def _values(self, query: Query) -> dict[str, float]:
        return {
            code: max(scoring.sign * float(query.columns[scoring.column]), scoring.least)
            for code, scoring in self._scorings.items()
            if scoring.column in query.columns
        }

    @cached_property
    def _scorings(self) -> dict[str, Scoring[Any]]:
        declared = (each for measure in MEASURES.values() for each in measure.scorings.items())
        return {code: scoring for code, scoring in declared if code in self.fitted}


def fit_axes(queries: Sequence[Query], measures: Measures) -> list[Axis]:
    """`queries` are the fit part, whose rows are what `Query.neighbors` point to."""
    of_prompts = (TaskAxis.fit(queries), LengthAxis.fit(queries), FormatAxis.fit(queries))
    return [*of_prompts, *MeasuredAxis.all_of(measures)]
