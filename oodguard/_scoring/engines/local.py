"""The engine that is this process. A node of a cluster runs one too."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass

from oodguard._core.vectors import Embedder
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.engines.base import Results
from oodguard._trace.errors import OodguardError
from oodguard._trace.records import Trace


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
