"""The axes that a baseline is fitted with."""

from collections.abc import Sequence

from oodguard._scoring.axes.base import Axis
from oodguard._scoring.axes.format import FormatAxis
from oodguard._scoring.axes.length import LengthAxis
from oodguard._scoring.axes.measured import MeasuredAxis
from oodguard._scoring.axes.task import TaskAxis
from oodguard._scoring.measures.registry import Measures
from oodguard._scoring.prompts.query import Query


def fit_axes(queries: Sequence[Query], measures: Measures) -> list[Axis]:
    """`queries` are the fit part, whose rows are what `Query.neighbors` point to."""
    of_prompts = (TaskAxis.fit(queries), LengthAxis.fit(queries), FormatAxis.fit(queries))
    return [*of_prompts, *MeasuredAxis.all_of(measures)]
