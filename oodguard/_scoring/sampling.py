"""Uniform samples of traffic, in flat memory, that keep conversations whole."""

import hashlib
import heapq
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from oodguard._core.formatting import counted
from oodguard._core.storable import storable_trace
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import prepare
from oodguard._ingest.tombstones import living_members, without_erased_words
from oodguard._trace.errors import NotFoundError
from oodguard._trace.records import Trace, answered_by_fallback

# A session is drawn whole unless it would be more than a fortieth of the sample, and 50 calls. Then
# it is drawn in runs, so that one constant id still gives a sample from all over the log.
_LEAST_RUNS, _SHORTEST_RUN = 40, 50
# It bounds memory. A session that falls out starts its count again, and so stays in its first run.
_MOST_OPEN_SESSIONS = 50_000


class _Call(Protocol):
    @property
    def session(self) -> str | None: ...


C = TypeVar("C", bound=_Call)


def uniform(calls: Iterable[C], size: int, name: Callable[[C], str] | None = None) -> list[C]:
    """Up to `size` of them, in the order given. The same calls give the same sample.

    A call with no session is drawn by its `name`, or else by its place. With names, a sample of
    a sample and of more calls is still uniform over them all.
    """
    seen: OrderedDict[str, int] = OrderedDict()
    run = max(size // _LEAST_RUNS, _SHORTEST_RUN)

    def drawn() -> Iterator[tuple[bytes, int, C]]:
        for row, call in enumerate(calls):
            if call.session:
                seen[call.session] = count = seen.pop(call.session, -1) + 1
                if len(seen) > _MOST_OPEN_SESSIONS:
                    seen.popitem(last=False)
                lot = f"{count // run} of {call.session}"
            else:
                lot = name(call) if name else str(row)
            yield hashlib.blake2b(lot.encode(errors="replace"), digest_size=8).digest(), row, call

    return [call for *_, call in sorted(heapq.nsmallest(size, drawn()), key=lambda draw: draw[1])]


@dataclass(frozen=True, slots=True)
class Sample:
    """The traces to fit a baseline to, and where they came from."""

    traces: Sequence[Trace]
    source: str
    notes: tuple[str, ...] = ()
    """For the user: what was left out."""
    failure_rate: float | None = None
    """Where the failed calls are not among the traces any more."""


def sample(workspace: Workspace, incoming: Iterable[Trace], source: str) -> Sample:
    """All the traces, or a repeatable uniform sample if there are over `baseline.max_size`."""
    fallbacks = 0

    def answered() -> Iterator[Trace]:
        nonlocal fallbacks
        for trace in incoming:
            if answered_by_fallback(trace):
                fallbacks += 1
            else:
                # Else each call that is held has a copy of its history.
                yield storable_trace(trace) if trace.history else trace

    kept = uniform(answered(), workspace.settings.baseline.max_size)
    with workspace.database.read() as connection:
        living = living_members(connection, [prepare(workspace, trace) for trace in kept])
        living = without_erased_words(connection, living)
    left_out = {
        "a guard's fallback answered": fallbacks,
        "`forget` erased": len(kept) - len(living),
    }
    notes = (f"Left out {counted(n, 'call')} that {why}." for why, n in left_out.items() if n)
    return Sample(living, source, tuple(notes))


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
