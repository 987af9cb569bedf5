"""The worker's part: the daily set, baseline rows, flagged traces and a random sample."""

from datetime import UTC, datetime
from functools import partial
from random import Random

from oodguard._core.store import apps
from oodguard._core.store.apps import App
from oodguard._core.workspace import Workspace
from oodguard._evals.probes.daily import check_daily
from oodguard._evals.probes.prober import Prober, plan_from, record, stored_batch
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.probes.store import probes as stored_probes
from oodguard._evals.targets.calls import Failure
from oodguard._evals.targets.opening import expire_replies
from oodguard._evals.targets.picking import in_turns
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.turns import Duty, is_within_pace, pause_of, take_turn
from oodguard._ingest.store import traces

# Traces in one turn. Each takes many calls, and the other apps wait meanwhile.
_BATCH = 8


def probe_in_turn(workspace: Workspace, now: datetime | None = None) -> int:
    """A bounded piece of work for each app that has a target. Returns 0 if there was none."""
    expire_replies(workspace)
    targets, now = workspace.settings.probes.apps, now or datetime.now(UTC)
    if not targets or not workspace.settings.privacy.keep_text:
        return 0
    with workspace.database.read() as connection:
        ready = [app for app in apps.every(connection) if app.name in targets and app.baseline]
    done = 0
    for app in ready:
        duty = Duty("probes", app.name, targets[app.name])
        # The daily set and the calibration cannot wait for a later hour's part of the cap.
        work = partial(_probe_due, workspace, duty, app, now)
        done += take_turn(workspace, duty, work, now, paced=False)
    return done


def _probe_due(workspace: Workspace, duty: Duty, app: App, now: datetime, runner: Runner) -> int:
    prober = Prober(workspace, app.name, runner, plan_from(workspace.settings.probes))
    if (pause := pause_of(workspace, duty)) and pause.until:
        prober.try_target(Random(now.timestamp()))
    if prober.baseline and not prober.usual_rows(1):
        why = prober.obstacle(prober.baseline.fitted.members[0])
        runner.halt(Failure("denied", f"no row of the baseline can be asked, as {why}"))
    if runner.halted:
        return 0
    done = check_daily(prober, now)
    if unprobed := list(prober.unprobed_rows().items()):
        # Another choice each hour, so that rows that always time out cannot block the rest.
        batch = Random(now.hour).sample(unprobed, min(_BATCH, len(unprobed)))
        done += prober.calibrate(dict(batch))
    calibrated = not unprobed or prober.axis()
    if calibrated and not prober.runner.halted and is_within_pace(workspace, duty, now):
        done += _probe_waiting(prober, app)
    return done


def _probe_waiting(prober: Prober, app: App) -> int:
    rate = prober.workspace.settings.probes.sample_rate
    with prober.workspace.database.read() as connection:
        picks = in_turns(*stored_probes.waiting(connection, app, rate, _BATCH))[:_BATCH]
        stored = traces.by_keys(connection, [pick.key for pick in picks])
    if not stored:
        return 0
    asked = [s for s in stored if s.trace.status == "ok" and not prober.obstacle(s.trace)]
    batch = stored_batch(prober, asked)
    # The others get an empty result, so that they are not chosen again.
    blanks = {each.key: ProbeResult(id=each.trace.id, answer=None) for each in stored}
    results = dict(zip(batch.keys, prober.probe(batch), strict=True))
    return record(prober, blanks | results, dict(picks))
