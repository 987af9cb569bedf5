"""What every engine promises, and the one that is this process or a cluster's node."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from oodguard._core.scored import Scored
from oodguard._core.vectors import Embedder
from oodguard._core.workspace import Workspace
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.errors import OodguardError
from oodguard._trace.records import Trace

Results = list[Scored | None]
"""One for each trace of a batch. None where scoring that trace raised an error."""


class Engine(Protocol):
    """It only computes. Reading, redaction and storing stay with the caller."""

    @property
    def embedder(self) -> Embedder:
        """What a new baseline is fitted with, run on this engine."""

    def assess(
        self, baseline: FittedBaseline, batches: Iterable[Sequence[Trace]]
    ) -> Generator[Results, None, None]:
        """In order. It may read a bounded way ahead of what it has given back."""


@dataclass(frozen=True, slots=True)
class LocalEngine:
    workspace: Workspace

    @property
    def embedder(self) -> Embedder:
        return self.workspace.embedder

    def assess(
        self, baseline: FittedBaseline, batches: Iterable[Sequence[Trace]]
    ) -> Generator[Results, None, None]:
        embedder = self.workspace.embedder_matching(baseline.fingerprint)
        return (assess_batch(baseline, embedder, batch) for batch in batches)


def assess_batch(baseline: FittedBaseline, embedder: Embedder, batch: Sequence[Trace]) -> Results:
    try:
        return [*baseline.assess(batch, embedder)]
    except OodguardError:
        raise
    except Exception:
        if len(batch) == 1:
            return [None]
        return [assess_batch(baseline, embedder, [trace])[0] for trace in batch]
