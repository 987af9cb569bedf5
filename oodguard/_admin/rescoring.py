"""The backfill: scoring stored traffic again with the active baseline, and so with its model.

An assessment is replaced where it stands in the scored stream, so no monitor reads it twice. It
names its baseline, so a run that is started again knows what is left.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from sqlalchemy import Connection

from oodguard._core.scored import Scored
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._ingest.redaction import require_text
from oodguard._ingest.store import span_calls, totals, traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._review.counting import recounting
from oodguard._review.risk import model_in_force, update_risk
from oodguard._review.store import queue
from oodguard._scoring.assessing import assess_prepared, counts_of, risk_model_for
from oodguard._scoring.baselines import StoredBaseline, active_baseline, embedder_for
from oodguard._scoring.bulk import assess_stored
from oodguard._scoring.conformal.archive import MEASUREMENT
from oodguard._scoring.engines.local import Engine
from oodguard._scoring.measures.late import with_late_results
from oodguard._scoring.store import assessments, baselines, stale
from oodguard._trace.errors import ConflictError
from oodguard._trace.records import Advance, Period
from oodguard._trace.textless import has_text


@dataclass(frozen=True, slots=True)
class Backfill:
    """What there is to do."""

    baseline: StoredBaseline
    period: Period
    traces: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Rescored:
    app: str
    baseline: int
    rescored: int = 0
    flagged_before: int = 0
    flagged: int = 0
    skipped: int = 0
    """They raised an error, and keep their old assessments."""


def plan(workspace: Workspace, app: str, period: Period) -> Backfill:
    """Whatever can be refused is refused before an engine is started."""
    require_text(workspace, "They cannot be scored again.")
    baseline = active_baseline(workspace, app)
    embedder_for(workspace, baseline)
    with workspace.database.read() as connection:
        read = monitor_states.progress(connection, app)
        unread = assessments.after(connection, app, read.position, 1)
        count = stale.count(connection, app, baseline.version, period)
    if count and unread and read.baseline not in (None, baseline.version):
        raise ConflictError(
            f"The monitors of app '{app}' are still reading traces with baseline {read.baseline}. "
            "Let the worker catch up, or run `oodguard worker --once`, and then try again."
        )
    return Backfill(baseline, period, count)


def rescore(workspace: Workspace, engine: Engine, todo: Backfill, advance: Advance) -> Rescored:
    """Commits a batch at a time, so an interrupted run is finished by running it again."""
    baseline, app, version = todo.baseline, todo.baseline.info.app, todo.baseline.version
    model = risk_model_for(workspace, app, version)
    sent = answered = rescored = before = flagged = 0

    def batches() -> Iterator[list[StoredTrace]]:
        nonlocal sent
        position, size = 0, workspace.settings.worker.batch_size
        while True:
            with workspace.database.read() as connection:
                batch, position = stale.after(connection, app, version, todo.period, position, size)
            if not batch:
                return
            sent += len(batch)
            yield batch

    with closing(assess_stored(workspace, engine, baseline, batches())) as results:
        for by_key in results:
            with workspace.database.write() as connection:
                changes = _replace(connection, baseline, by_key, done_by=version)
                if model_in_force(connection, app, version) != model:  # Fitted meanwhile.
                    update_risk(connection, app, by_key)
            answered += len(by_key)
            rescored += len(changes)
            before += sum(old.assessment.flagged for old, _ in changes)
            flagged += sum(new.assessment.flagged for _, new in changes)
            advance(len(by_key))
    return Rescored(
        app=app,
        baseline=version,
        rescored=rescored,
        flagged_before=before,
        flagged=flagged,
        skipped=sent - answered,
    )


def rescore_revised(workspace: Workspace) -> int:
    """The worker's step, for calls that a late span or log has added to since they were scored."""
    with workspace.database.read() as connection:
        if not (due := span_calls.next_revised(connection, workspace.settings.worker.batch_size)):
            return 0
    app, keys = due
    with workspace.database.write() as connection:
        keys = next(traces.pages_by_size(connection, keys), keys)
        # First, so that one that is revised again meanwhile is marked again, and none fails twice.
        span_calls.unmark_revised(connection, keys)
        found = {s.key: s.trace for s in traces.by_keys(connection, keys) if has_text(s.trace)}
    baseline = active_baseline(workspace, app)
    scored = assess_prepared(workspace, baseline, [*found.values()])
    with workspace.database.write() as connection:
        _replace(connection, baseline, dict(zip(found, scored, strict=True)), done_by=None)
    return len(keys)


def _replace(
    connection: Connection,
    baseline: StoredBaseline,
    by_key: Mapping[int, Scored],
    *,
    done_by: int | None,
) -> list[tuple[Scored, Scored]]:
    """Moves each trace in the totals as it replaces its assessment. Returns the old and the new."""
    app = baseline.info.app
    apps.lock(connection, app)
    if baselines.find(connection, app, None) != baseline.info:
        raise ConflictError("The active baseline has changed meanwhile. Run this again.")
    rows = stale.lock(connection, done_by, by_key)
    old = {row.key: row.scored for row in rows}
    new = {key: with_late_results(old[key], by_key[key]) for key in old}
    # The forecast stays: the error estimate needs one that was made before the verdict was known.
    with recounting(connection, app, new):
        assessments.revise(connection, new, MEASUREMENT)
        update_risk(connection, app, [key for key in new if new[key] is not by_key[key]])

    undone = [(time, name, -n) for each in old.values() for time, name, n in counts_of(each)]
    totals.add(connection, app, [*undone, *(c for each in new.values() for c in counts_of(each))])
    for key in queue.among(connection, new):
        topic = new[key].topic
        keywords = [*baseline.fitted.topics[topic].keywords]
        queue.update(connection, [key], topic=topic, keywords=keywords)
    return [(old[key], new[key]) for key in new]
