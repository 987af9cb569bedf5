"""What every axis promises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

from oodguard._scoring.prompts.query import Query
from oodguard._trace.records import AxisName


@dataclass(frozen=True, slots=True)
class Signal:
    """One thing that an axis measures. Its code is the code of the reason that it gives."""

    resolution: float
    """A change that plainly matters, even where the baseline never varies."""
    weight: float = 1.0
    """Its claim on the axis's false flags, from 0 to 1."""
    strays: float = 0.001
    """The share of the fit part that may be extreme on it without hiding a real shift."""
    fallback: bool = False
    """Gives a reason only where no plainer signal of the axis does."""


@dataclass(frozen=True, slots=True)
class Reading:
    signals: Mapping[str, float]
    """By code; larger is more unusual. Empty where the axis does not apply to the trace."""
    features: Mapping[str, float]
    """Plain measurements, for monitors and the risk model."""


class Axis(Protocol):
    """A frozen dataclass of arrays and plain values, so that the archive can store it."""

    name: ClassVar[AxisName]
    signals: ClassVar[dict[str, Signal]]

    @classmethod
    def fit(cls, queries: Sequence[Query]) -> Self:
        """Learns from the fit part, whose rows are what `Query.neighbors` point to."""

    def measure(self, queries: Sequence[Query]) -> list[Reading]:
        """Finite values, which leave out a query's own unit if it is in the fit part.

        Queries come together so that array work is done once. No reading depends on the others.
        """

    def explain(self, query: Query, code: str) -> str:
        """One line on what the signal saw, and what is usual."""
