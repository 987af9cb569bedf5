"""What every axis promises."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from oodguard._scoring.measures.base import Signal
from oodguard._scoring.prompts.query import Query
from oodguard._trace.records import AxisName


class Reading(NamedTuple):
    signals: Mapping[str, float]
    """By code; larger is more unusual. Empty where the axis does not apply to the trace."""
    features: Mapping[str, float]
    """Plain measurements of the prompt, for the risk model."""


class Axis(Protocol):
    """A frozen dataclass of arrays and plain values, so that the archive can store it."""

    @property
    def name(self) -> AxisName: ...

    @property
    def signals(self) -> Mapping[str, Signal]: ...

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        """Finite values, which leave out a query's own unit if it is in the fit part.

        Queries come together so that array work is done once. No reading depends on the others.
        """

    def explain(self, query: Query, code: str) -> str:
        """One line on what the signal saw, and what is usual."""
