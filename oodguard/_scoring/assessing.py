"""Assessing traces: on request, and from the queue of stored ones."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain

from sqlalchemy import Connection

from oodguard._core.collector import collector_paused
from oodguard._core.copying import copy_with
from oodguard._core.rounds import AppsFailedError
from oodguard._core.scored import RiskPredictor, Scored, with_risk
from oodguard._core.storable import storable_text
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import prepare
from oodguard._ingest.overload import claim_sample
from oodguard._ingest.store import pending, totals, traces
from oodguard._scoring.baselines import StoredBaseline, active_baseline, embedder_for
from oodguard._scoring.conformal.archive import MEASUREMENT
from oodguard._scoring.pace import Pace
from oodguard._scoring.store import assessments, baselines, ratings
from oodguard._scoring.text.words import word_count
from oodguard._trace.errors import DamagedError, OodguardError
from oodguard._trace.records import AXES, Advance, Trace

log = logging.getLogger(__name__)

ABANDONED_AFTER = timedelta(seconds=30)
"""When a claim may be taken over. A slow worker's effort is then wasted, but does no harm."""

# A trace claimed this often may be what kills the worker: it is scored alone, then given up.
_SUSPECT_CLAIMS = 4
_MOST_CLAIMS = 8
# What so many turns would score is not worth sampling: with few apps it takes only seconds.
_SPARED_TURNS = 3


def assess(
    workspace: Workspace,
    app: str,
    incoming: Sequence[Trace],
    *,
    baseline: StoredBaseline | None = None,
    advance: Advance | None = None,
) -> list[Scored]:
    """Scores against the given baseline, or else the app's active one. Stores nothing."""
    prepared = [prepare(workspace, trace) for trace in incoming]
    return assess_prepared(
        workspace, baseline or active_baseline(workspace, app), prepared, advance
    )


def assess_prepared(
    workspace: Workspace,
    baseline: StoredBaseline,
    prepared: Sequence[Trace],
    advance: Advance | None = None,
) -> list[Scored]:
    """For traces that are redacted already: stored ones, and those that `prepare` gave."""
    # Read first: embedding empties the processor's cache, and a query after it takes longer.
    model = risk_model_for(workspace, baseline.info.app, baseline.version)
    results = baseline.fitted.assess(prepared, embedder_for(workspace, baseline), advance)
    return stamped(results, baseline.version, model)


def risk_model_for(workspace: Workspace, app: str, version: int) -> RiskPredictor | None:
    with workspace.database.read() as connection:
        return workspace.hooks.risk_model(connection, app, version)


def stamped(results: Sequence[Scored], version: int, model: RiskPredictor | None) -> list[Scored]:
    """With the version of the baseline that scored them, and their risk if it is known."""
    results = [copy_with(s, assessment=copy_with(s.assessment, baseline=version)) for s in results]
    return [replace(s, assessment=with_risk(model, s)) for s in results] if model else results


def score_pending(
    workspace: Workspace, app: str | None = None, advance: Advance | None = None
) -> int:
    """Scores all that waits in one app or in all, even what a dead worker had claimed."""
    done = 0
    for abandoned_after in (ABANDONED_AFTER, timedelta(0)):
        while count := score_in_turn(workspace, app, abandoned_after):
            done += count
            if advance:
                advance(count)
    return done


def score_in_turn(
    workspace: Workspace,
    app: str | None = None,
    abandoned_after: timedelta = ABANDONED_AFTER,
    paces: defaultdict[str, Pace] | None = None,
) -> int:
    """A batch of each app's live traffic, and of all else that waits if that is keeping up.

    So a live trace waits for one other batch at most, and no app starves another. A worker that
    keeps `paces` bounds its batches in time, and takes a sample first when it is behind.
    """
    problems: dict[str, Exception] = {}

    def batches(priority: pending.Priority) -> Iterator[tuple[str, int]]:
        with workspace.database.read() as connection:
            found = pending.apps_waiting(connection, priority)
        due = [each.name for each in found if (each.name == app if app else each.baseline)]
        for name in (each for each in due if each not in problems):
            pace = None if paces is None else paces[name]
            try:
                yield (
                    name,
                    score_batch(workspace, name, abandoned_after, [priority], pace, len(due)),
                )
            except Exception as error:  # One app's trouble must not leave the others unscored.
                problems[name] = error

    done, others = 0, chain(batches("deferred"), batches("backfill"))
    while True:
        began, live = datetime.now(UTC), dict(batches("live"))
        done += sum(live.values())
        if _is_behind(workspace, live, began, abandoned_after) or not (other := next(others, None)):
            break
        done += other[1]
    if problems and paces is not None:
        raise AppsFailedError(problems, done)
    if problems and not done:
        raise next(iter(problems.values()))
    return done


def _is_behind(
    workspace: Workspace, scored: Collection[str], began: datetime, abandoned_after: timedelta
) -> bool:
    """Whether the batches of these apps left out live traces that had come before them."""
    if not scored:
        return False
    with suppress(DamagedError), workspace.database.read() as connection:
        left = (pending.since(connection, app, ["live"], began - abandoned_after) for app in scored)
        return any(received < began for received in filter(None, left))
    return False


def score_batch(
    workspace: Workspace,
    app: str,
    abandoned_after: timedelta = ABANDONED_AFTER,
    priorities: Sequence[pending.Priority] = pending.PRIORITIES,
    pace: Pace | None = None,
    in_round: int = 1,
) -> int:
    """Claims, scores and stores one batch. Returns how many traces it claimed.

    `in_round` is how many apps take turns.
    """
    baseline = active_baseline(workspace, app)
    embedder_for(workspace, baseline)  # A missing or wrong model must not count against a trace.
    # The screen leaves the model few prompts, too few in a usual batch to sort well by length.
    size = workspace.settings.worker.batch_size * (2 if baseline.fitted.screen else 1)
    room = pace.room(in_round) if pace else size
    size, now = min(size, room), datetime.now(UTC)
    abandoned = now - abandoned_after
    try:
        with workspace.database.write() as connection:
            if pace and pace.seconds and "live" in priorities:
                claims = claim_sample(connection, app, size, _SPARED_TURNS * room, now, abandoned)
            else:
                claims = pending.claim(connection, app, size, now, abandoned, priorities)
            claims = _any_suspect_alone(connection, claims)
    except DamagedError:  # Without a look at the traces, so that the damaged ones are set aside.
        with workspace.database.write() as connection:
            claims = pending.claim(connection, app, size, now, abandoned, priorities, by_size=False)
            claims = _any_suspect_alone(connection, claims)
    if not claims:
        return 0
    if max(claims.values()) > _MOST_CLAIMS:
        _set_aside(
            workspace, min(claims), f"The worker died {_MOST_CLAIMS} times while scoring it."
        )
        return 1
    try:
        # No sooner: a download or an upgrade may take minutes, in which other threads work on.
        with collector_paused():
            model = risk_model_for(workspace, app, baseline.version)
            began = time.monotonic()
            results = _assess_each(workspace, baseline, list(claims))
            if pace:
                pace.note(len(claims), time.monotonic() - began)
            scored = stamped([*results.values()], baseline.version, model)
            store_scored(workspace, baseline, dict(zip(results, scored, strict=True)), model)
    except (OodguardError, KeyboardInterrupt):
        with workspace.database.write() as connection:
            pending.release(connection, claims)
        raise
    return len(claims)


def _any_suspect_alone(connection: Connection, claims: dict[int, int]) -> dict[int, int]:
    if len(claims) <= 1 or max(claims.values()) < _SUSPECT_CLAIMS:
        return claims
    suspect = max(claims, key=claims.__getitem__)
    pending.release(connection, claims.keys() - {suspect})
    return {suspect: claims[suspect]}


def load_model(workspace: Workspace) -> int:
    """A job of the worker, so that a missing model shows before a trace has to wait for it."""
    with workspace.database.read() as connection:
        needed = bool(apps.every(connection))
    if needed:
        workspace.embedder  # noqa: B018
    return 0


def retry_set_aside(workspace: Workspace) -> int:
    with workspace.database.write() as connection:
        return pending.retry_set_aside(connection)


def _assess_each(
    workspace: Workspace, baseline: StoredBaseline, keys: Sequence[int]
) -> dict[int, Scored]:
    """Halves a batch that fails until the trace at fault is found, and sets that one aside."""
    try:
        with workspace.database.read() as connection:
            claimed = traces.by_keys(connection, keys)
        embedder = embedder_for(workspace, baseline)
        scored = baseline.fitted.assess([stored.trace for stored in claimed], embedder)
    except Exception as error:
        if isinstance(error, OodguardError) and not isinstance(error, DamagedError):
            raise
        if len(keys) == 1:
            _set_aside(workspace, keys[0], f"{type(error).__name__}: {error}")
            return {}
        half = len(keys) // 2
        first = _assess_each(workspace, baseline, keys[:half])
        return first | _assess_each(workspace, baseline, keys[half:])
    return {stored.key: result for stored, result in zip(claimed, scored, strict=True)}


def _set_aside(workspace: Workspace, key: int, reason: str) -> None:
    log.warning("Set a trace aside; `oodguard status` says which, and why.")
    with workspace.database.write() as connection:
        pending.set_aside(connection, key, storable_text(reason[:500]))


def store_scored(
    workspace: Workspace,
    baseline: StoredBaseline,
    by_key: Mapping[int, Scored],
    model: RiskPredictor | None,
) -> None:
    """`model` is the risk model that was in force when they were scored."""
    app = baseline.info.app
    with workspace.database.write() as connection:
        apps.lock(connection, app)
        if baselines.find(connection, app, baseline.version) != baseline.info:
            # `forget` has refitted it meanwhile, and these results may quote what was forgotten.
            pending.release(connection, by_key)
            return
        ours = pending.finish(connection, list(by_key))
        results = {key: scored for key, scored in by_key.items() if key in ours}
        # A fit that ended while these were being scored has passed them by.
        if (newer := workspace.hooks.risk_model(connection, app, baseline.version)) != model:
            results = {k: replace(s, assessment=with_risk(newer, s)) for k, s in results.items()}
        assessments.add(connection, app, results, MEASUREMENT)
        ratings.add_own(connection, app, results)
        workspace.hooks.on_scored(connection, app, results)
        totals.add(connection, app, (c for scored in results.values() for c in counts_of(scored)))


def counts_of(scored: Scored) -> Iterator[tuple[datetime, str, int]]:
    """What a scored trace adds to the hourly totals."""
    trace, assessment = scored.trace, scored.assessment
    names = {"scored"}
    if assessment.flagged:
        names.add("flagged")
    for reason in assessment.reasons:
        if reason.axis == "check":
            names |= {"failed_check", f"check.{reason.code}"}
        elif assessment.flagged and reason.axis in AXES:
            names.add(f"flagged.{reason.axis}")
    assert trace.time, "a stored trace has a time"
    yield from ((trace.time, name, 1) for name in names)
    if trace.reasoning and trace.status == "ok":
        yield trace.time, "with_reasoning", 1
        yield trace.time, "reasoning_words", round(word_count(trace.reasoning))
