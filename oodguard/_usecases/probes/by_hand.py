"""Probing a file, or chosen stored traces."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from oodguard._errors import InputError, NotFoundError
from oodguard._probes.results import ProbeResult
from oodguard._records import Period, Trace
from oodguard._store import probes, traces
from oodguard._store.traces import StoredTrace
from oodguard._targets.cost import Cost
from oodguard._usecases.baselines import active_baseline
from oodguard._usecases.probes.prober import Prober
from oodguard._usecases.probes.recording import other_contexts, probe_stored, record
from oodguard._usecases.workspace import Workspace

T = TypeVar("T")

_BATCH = 16
_MOST_CONTEXTS = 50


def target_name(workspace: Workspace, app: str, named: str | None) -> str:
    if name := named or workspace.settings.probes.apps.get(app):
        return name
    known = ", ".join(workspace.settings.targets)
    raise InputError(
        "Name the model to ask with --target: "
        + (f"one of {known}." if known else "for example, --target URL --model NAME.")
    )


def choose_stored(
    workspace: Workspace, app: str, ids: Sequence[str], period: Period, limit: int, flagged: bool
) -> list[StoredTrace]:
    """Those with the ids, or else the newest."""
    with workspace.database.read() as connection:
        if not ids:
            return probes.newest_traces(connection, app, period, limit, flagged_only=flagged)
        found = {name: traces.by_id(connection, name, app) for name in ids}
    if missing := [name for name, each in found.items() if each is None]:
        raise NotFoundError(f"App '{app}' has no trace with the id {missing[0]!r}.")
    return list(filter(None, found.values()))


def calibrate(prober: Prober) -> None:
    active_baseline(prober.workspace, prober.app)  # Says what to do if there is none.
    for batch in _batches(prober, prober.unprobed_rows().items()):
        prober.calibrate(dict(batch))


def probe_file(prober: Prober, rows: Iterable[Trace]) -> Iterator[tuple[Trace, ProbeResult]]:
    """Stores nothing but the cache. Ends early if the runner halts."""
    for batch, contexts in _with_contexts(prober, rows):
        yield from zip(batch, prober.probe(batch, contexts=contexts), strict=True)


def probe_chosen(
    prober: Prober, stored: Sequence[StoredTrace]
) -> Iterator[tuple[Trace, ProbeResult]]:
    for batch in _batches(prober, stored):
        results = probe_stored(prober, batch)
        if is_own_target(prober):
            record(prober, batch, results)
        yield from zip((each.trace for each in batch), results, strict=True)


def is_own_target(prober: Prober) -> bool:
    """Another model than the app's own says nothing of the risk of its traces."""
    return prober.workspace.settings.probes.apps.get(prober.app) in (None, prober.runner.name)


def cost_of_file(prober: Prober, rows: Iterable[Trace]) -> Cost:
    batches = _with_contexts(prober, rows)
    return sum((prober.cost(batch, contexts=contexts) for batch, contexts in batches), Cost())


def cost_of_chosen(prober: Prober, stored: Sequence[StoredTrace]) -> Cost:
    costs = (
        prober.cost([s.trace for s in batch], [s.key for s in batch], other_contexts(prober, batch))
        for batch in _batches(prober, stored)
    )
    return sum(costs, Cost())


def _with_contexts(
    prober: Prober, rows: Iterable[Trace]
) -> Iterator[tuple[list[Trace], list[str]]]:
    contexts: list[str] = []
    for batch in _batches(prober, rows):
        contexts += [trace.context for trace in batch if trace.context]
        contexts = contexts[-_MOST_CONTEXTS:]
        yield batch, contexts


def _batches(prober: Prober, items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    size = max(_BATCH, prober.runner.settings.concurrency or 0)
    while not prober.runner.halted and (batch := list(islice(remaining, size))):
        yield batch
