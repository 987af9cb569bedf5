"""Choosing the traces to fit a baseline to."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from oodguard._core.formatting import counted
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import prepare
from oodguard._ingest.tombstones import living_members, without_erased_words
from oodguard._scoring.conformal.drawing import draw
from oodguard._trace.errors import NotFoundError
from oodguard._trace.records import Trace, answered_by_fallback


@dataclass(frozen=True, slots=True)
class Sample:
    """The traces to fit a baseline to, and where they came from."""

    traces: Sequence[Trace]
    source: str
    notes: tuple[str, ...] = ()
    """For the user: what was left out."""
    failure_rate: float | None = None
    """Where the failed calls are not among the traces any more."""


def sample(
    workspace: Workspace,
    incoming: Iterable[Trace],
    source: str,
    name: Callable[[Trace], str] | None = None,
) -> Sample:
    """All the traces, or a repeatable uniform sample if they are more than a baseline may keep."""
    fallbacks = 0

    def answered() -> Iterator[Trace]:
        nonlocal fallbacks
        for trace in incoming:
            if answered_by_fallback(trace):
                fallbacks += 1
            else:
                yield trace

    most, prepared = workspace.settings.baseline, partial(prepare, workspace)
    drawn = draw(answered(), most.max_size, most.max_megabytes, name=name, prepare=prepared)
    with workspace.database.read() as connection:
        living = without_erased_words(connection, living_members(connection, drawn.traces))
    left_out = {
        "a guard's fallback answered": fallbacks,
        "`forget` erased": len(drawn.traces) - len(living),
    }
    notes = (f"Left out {counted(n, 'call')} that {why}." for why, n in left_out.items() if n)
    return Sample(living, source, (*drawn.notes, *notes))


def without(taken: Sample, ids: Collection[str]) -> Sample:
    if not ids:
        return taken
    if unknown := set(ids) - {trace.id for trace in taken.traces}:
        raise NotFoundError(
            f"No trace in {taken.source} has the id {', '.join(sorted(unknown))}. "
            "`oodguard baseline show` lists the ids of the oddest members."
        )
    kept = [trace for trace in taken.traces if trace.id not in ids]
    source = f"{taken.source}, less {len(taken.traces) - len(kept)} excluded"
    return replace(taken, traces=kept, source=source)
