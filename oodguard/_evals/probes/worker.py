"""The worker's part: the daily set, baseline rows, flagged traces and a random sample."""

import logging
from datetime import UTC, datetime, timedelta
from itertools import chain, zip_longest
from random import Random

from oodguard._core.leases import lease
from oodguard._core.storable import storable_text
from oodguard._core.store import apps
from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._evals.probes.daily import check_daily
from oodguard._evals.probes.prober import Prober, plan_from, record, stored_batch
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.probes.store import probes as stored_probes
from oodguard._evals.targets.calls import Failure
from oodguard._evals.targets.opening import (
    NamedTarget,
    expire_replies,
    find_target,
    left_today,
    open_runner,
)
from oodguard._ingest.store import traces
from oodguard._trace.errors import InputError

log = logging.getLogger(__name__)

# Traces in one turn. Each takes many calls, and the other apps wait meanwhile.
_BATCH = 8
# Bounds the search for unprobed traces. The cap would never reach older ones.
_NEWEST = 20_000
# After a failure the target is tried again soon if that is cheap, and in any case the same day.
_REST, _LONGEST_REST = timedelta(minutes=1), timedelta(hours=3)
# The share of the daily cap that trying a broken target may use.
_CAP_FOR_FAILURES = 0.05
# The rest of the cap is released through the day, so that an incident at night is probed too.
_FREE_AT_MIDNIGHT = 0.5


def probe_in_turn(workspace: Workspace, now: datetime | None = None) -> int:
    """A bounded piece of work for each app that has a target. Returns 0 if there was none."""
    expire_replies(workspace)
    names = workspace.settings.probes.apps
    if not names or not workspace.settings.privacy.keep_text:
        return 0
    with workspace.database.read() as connection:
        ready = [app for app in apps.every(connection) if app.name in names and app.baseline]
    return sum(_take_turn(workspace, app.name, now or datetime.now(UTC)) for app in ready)


def _take_turn(workspace: Workspace, name: str, now: datetime) -> int:
    with lease(workspace, f"probes/{name}") as held:
        # Read under the lease: the worker that had it may just have begun a rest.
        with workspace.database.read() as connection:
            app = apps.find(connection, name)
        if not held or not app or now < (app.probes_rest_until or now):
            return 0
        try:
            done, halted, spent = _work(workspace, app, now)
            # The provider's own words come after the colon. They may quote a prompt.
            problem = halted.message.partition(": ")[0] if halted else None
            failing = halted is not None and halted.code != "capped"
        except InputError as error:
            done, problem, spent, failing = 0, str(error), 0, True
        # The first turn to fail may have spent much on calls that worked.
        rest = _rest_after(spent) if app.probes_rest_until else _REST
        rest_until = max(now, datetime.now(UTC)) + rest if failing else None
        problem = problem and storable_text(problem)
        if (problem, rest_until) != (app.probe_problem, app.probes_rest_until):
            with workspace.database.write() as connection:
                apps.pause_probes(connection, name, problem, rest_until)
    if problem and not app.probe_problem:
        log.warning("Probing app %r has paused: %s", name, problem)
    return done


def _rest_after(spent: float) -> timedelta:
    """Long enough that a target which keeps failing takes only a little of the day's cap."""
    return max(_REST, min(timedelta(days=spent / _CAP_FOR_FAILURES), _LONGEST_REST))


def _work(workspace: Workspace, app: App, now: datetime) -> tuple[int, Failure | None, float]:
    """How much was done, what halted it, and the share of the daily cap that it took."""
    settings = workspace.settings.probes
    target = find_target(workspace, settings.apps[app.name])
    before = left_today(workspace, target)
    with open_runner(workspace, target) as runner:
        prober = Prober(workspace, app.name, runner, plan_from(settings))
        if app.probes_rest_until:
            prober.try_target(Random(now.timestamp()))
        done = 0 if runner.halted else _probe_due(prober, app, target, now)
    after, cap = left_today(workspace, target), target.settings
    calls, tokens = before.calls - after.calls, before.tokens - after.tokens
    spent = max(calls / max(cap.daily_calls, 1), tokens / max(cap.daily_tokens, 1))
    return done, runner.halted, spent


def _probe_due(prober: Prober, app: App, target: NamedTarget, now: datetime) -> int:
    if prober.baseline and not prober.usual_rows(1):
        why = prober.obstacle(prober.baseline.fitted.members[0])
        prober.runner.halt(Failure("denied", f"no row of the baseline can be asked, as {why}"))
        return 0
    done = check_daily(prober, now)
    if unprobed := list(prober.unprobed_rows().items()):
        # Another choice each hour, so that rows that always time out cannot block the rest.
        batch = Random(now.hour).sample(unprobed, min(_BATCH, len(unprobed)))
        done += prober.calibrate(dict(batch))
    calibrated = not unprobed or prober.axis()
    if calibrated and not prober.runner.halted and _is_within_pace(prober.workspace, target, now):
        done += _probe_waiting(prober, app)
    return done


def _is_within_pace(workspace: Workspace, target: NamedTarget, now: datetime) -> bool:
    day_left = 1 - (now.hour + 1) / 24
    held_back, left = (1 - _FREE_AT_MIDNIGHT) * day_left, left_today(workspace, target)
    cap = target.settings
    return left.calls >= held_back * cap.daily_calls and left.tokens >= held_back * cap.daily_tokens


def _probe_waiting(prober: Prober, app: App) -> int:
    """Flagged and sampled traces take turns, so that a flood of flags cannot starve the sample."""
    rate = prober.workspace.settings.probes.sample_rate
    with prober.workspace.database.read() as connection:
        queues = stored_probes.waiting(connection, app.name, app.position - _NEWEST, rate, _BATCH)
        keys = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*queues))))
        stored = traces.by_keys(connection, list(keys)[:_BATCH])
    if not stored:
        return 0
    asked = [s for s in stored if s.trace.status == "ok" and not prober.obstacle(s.trace)]
    batch = stored_batch(prober, asked)
    # The others get an empty result, so that they are not chosen again.
    blanks = {each.key: ProbeResult(id=each.trace.id, answer=None) for each in stored}
    return record(prober, blanks | dict(zip(batch.keys, prober.probe(batch), strict=True)))
