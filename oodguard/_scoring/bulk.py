"""Scoring many traces on an engine. Reading, redaction and storing stay in this process."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

from oodguard._core.batches import batches, size_of
from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import prepare
from oodguard._ingest.store import pending, traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._scoring.assessing import (
    ABANDONED_AFTER,
    assess_prepared,
    risk_model_for,
    score_pending,
    stamped,
    store_scored,
)
from oodguard._scoring.baselines import StoredBaseline, active_baseline, embedder_for
from oodguard._scoring.engines.local import Engine, LocalEngine, Results
from oodguard._trace.records import Advance, Trace

_Row = TypeVar("_Row")
# Few enough to hold several batches in memory, and enough for the embedder to sort by length.
_BATCH = 512


@contextmanager
def open_engine(workspace: Workspace, name: str) -> Iterator[Engine]:
    if name == "local":
        yield LocalEngine(workspace)
        return
    from oodguard._scoring.engines.ray_session import ray_session

    with ray_session():
        from oodguard._scoring.engines.ray_data import RayEngine

        yield RayEngine(workspace)


def assess_all(
    workspace: Workspace, engine: Engine, baseline: StoredBaseline, incoming: Iterable[Trace]
) -> Generator[Scored, None, None]:
    """In order and in flat memory. Stores nothing."""
    source = (prepare(workspace, trace) for trace in incoming)
    batched = batches(source, _BATCH, size_of)
    with closing(_assessed(workspace, engine, baseline, batched, lambda trace: trace)) as done:
        for batch, results in done:
            for trace, scored in zip(batch, results, strict=True):
                # One that failed is tried again here, where its error can be raised.
                yield scored or assess_prepared(workspace, baseline, [trace])[0]


def assess_stored(
    workspace: Workspace,
    engine: Engine,
    baseline: StoredBaseline,
    batched: Iterable[Sequence[StoredTrace]],
) -> Generator[dict[int, Scored], None, None]:
    """Each batch's results by key, without the traces that raised an error."""
    with closing(_assessed(workspace, engine, baseline, batched, lambda row: row.trace)) as done:
        for batch, results in done:
            yield {row.key: scored for row, scored in zip(batch, results, strict=True) if scored}


def score_waiting(workspace: Workspace, engine: Engine, app: str, advance: Advance) -> int:
    """Empties an app's queue, beside any workers that are doing the same."""
    done = 0
    if not isinstance(engine, LocalEngine):  # The worker's own loop is the local way.
        while count := _score_claimable(workspace, engine, app, advance):
            done += count
    # What is left had a dead worker's claim on it, or raised an error and is to be set aside.
    return done + score_pending(workspace, app, advance)


def _score_claimable(workspace: Workspace, engine: Engine, app: str, advance: Advance) -> int:
    """Until there is none, or the active baseline changes."""
    baseline, size = active_baseline(workspace, app), workspace.settings.worker.batch_size
    model = risk_model_for(workspace, app, baseline.version)
    # Fixed, so that batches that are long under way are not claimed a second time.
    abandoned = datetime.now(UTC) - ABANDONED_AFTER
    held: set[int] = set()

    def claim() -> list[StoredTrace]:
        with workspace.database.write() as connection:
            keys = pending.claim(connection, app, size, datetime.now(UTC), abandoned)
            held.update(keys)
            return traces.by_keys(connection, keys)

    done = 0
    try:
        with closing(assess_stored(workspace, engine, baseline, iter(claim, []))) as results:
            for by_key in results:
                store_scored(workspace, baseline, by_key, model)
                held -= by_key.keys()
                done += len(by_key)
                advance(len(by_key))
                if active_baseline(workspace, app).info != baseline.info:
                    break
    finally:
        left = iter(held)
        while keys := [*islice(left, size)]:
            with workspace.database.write() as connection:
                pending.release(connection, keys)
    return done


def _assessed(
    workspace: Workspace,
    engine: Engine,
    baseline: StoredBaseline,
    batched: Iterable[Sequence[_Row]],
    trace_of: Callable[[_Row], Trace],
) -> Generator[tuple[Sequence[_Row], Results], None, None]:
    embedder_for(workspace, baseline)
    under_way: deque[Sequence[_Row]] = deque()

    def handed_over() -> Iterator[list[Trace]]:
        for batch in batched:
            under_way.append(batch)
            yield [trace_of(row) for row in batch]

    with closing(engine.assess(baseline.fitted, handed_over())) as answers:
        for results in answers:
            model = risk_model_for(workspace, baseline.info.app, baseline.version)
            good = iter(stamped([*filter(None, results)], baseline.version, model))
            yield under_way.popleft(), [each and next(good) for each in results]
