"""Probing a file, or chosen stored traces."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from oodguard._core.workspace import Workspace
from oodguard._evals.probes.prober import ProbeBatch, Prober, record, stored_batch
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.probes.store import probes
from oodguard._evals.targets.cost import Cost
from oodguard._ingest.redaction import redactor
from oodguard._ingest.store import traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._scoring.baselines import active_baseline
from oodguard._trace.errors import InputError, NotFoundError
from oodguard._trace.records import Period, Trace

T = TypeVar("T")

# Traces whose calls keep the target busy, and few enough that results show as they come.
_BATCH = 16
# A swap needs only a few other users' contexts to draw from, however long the file.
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
    for chunk in _chunks(prober, prober.unprobed_rows().items()):
        prober.calibrate(dict(chunk))


def file_batches(prober: Prober, rows: Iterable[Trace]) -> Iterator[ProbeBatch]:
    contexts: list[str] = []
    # Like a stored trace, so that its answer is compared with redacted replies on equal terms.
    for chunk in _chunks(prober, map(redactor(prober.workspace).trace, rows)):
        contexts = [*contexts, *(each.context for each in chunk if each.context)][-_MOST_CONTEXTS:]
        yield ProbeBatch(chunk, contexts=contexts)


def stored_batches(prober: Prober, stored: Iterable[StoredTrace]) -> Iterator[ProbeBatch]:
    return (stored_batch(prober, chunk) for chunk in _chunks(prober, stored))


def probe_all(prober: Prober, batches: Iterable[ProbeBatch]) -> Iterator[tuple[Trace, ProbeResult]]:
    """Keeps the results of stored traces. Ends early if the runner halts."""
    for batch in batches:
        results = prober.probe(batch)
        if batch.keys and is_own_target(prober):
            record(prober, dict(zip(batch.keys, results, strict=True)), chances={})
        yield from zip(batch.traces, results, strict=True)


def is_own_target(prober: Prober) -> bool:
    """Another model than the app's own says nothing of the risk of its traces."""
    return prober.workspace.settings.probes.apps.get(prober.app) in (None, prober.runner.name)


def cost_of_all(prober: Prober, batches: Iterable[ProbeBatch], *, calibrating: bool) -> Cost:
    return sum(map(prober.cost, batches), prober.calibration_cost() if calibrating else Cost())


def _chunks(prober: Prober, items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    size = max(_BATCH, prober.runner.settings.concurrency or 0)
    while not prober.runner.halted and (chunk := list(islice(remaining, size))):
        yield chunk
