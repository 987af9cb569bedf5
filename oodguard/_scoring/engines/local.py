"""What every engine promises, and the one that is this process or a cluster's node."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from oodguard._core.scored import Scored
from oodguard._core.vectors import Embedder
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.errors import OodguardError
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


@dataclass(frozen=True, slots=True)
class LocalEngine:
    load: Callable[[], Embedder]

    @property
    def embedder(self) -> Embedder:
        return self.load()

    def assess(
        self, baseline: FittedBaseline, batches: Iterable[Sequence[Trace]]
    ) -> Generator[Results, None, None]:
        return (assess_batch(baseline, self.embedder, batch) for batch in batches)


def assess_batch(baseline: FittedBaseline, embedder: Embedder, batch: Sequence[Trace]) -> Results:
    try:
        return [*baseline.assess(batch, embedder)]
    except OodguardError:
        raise
    except Exception:
        if len(batch) == 1:
            return [None]
        return [assess_batch(baseline, embedder, [trace])[0] for trace in batch]
