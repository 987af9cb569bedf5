"""What every engine promises."""

from collections.abc import Generator, Iterable, Sequence
from typing import Protocol

from oodguard._core.scored import Scored
from oodguard._core.vectors import Embedder
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.records import Trace

Results = list[Scored | None]
"""One for each trace of a batch. None where scoring that trace raised an error."""


class Engine(Protocol):
    """It only computes. Reading, redaction and storing stay with the caller."""

    @property
    def embedder(self) -> Embedder:
        """The configured model, run on this engine."""

    def assess(
        self, baseline: FittedBaseline, batches: Iterable[Sequence[Trace]]
    ) -> Generator[Results, None, None]:
        """In order. It may read a bounded way ahead of what it has given back."""
