"""The worker's part: the daily set, baseline rows, flagged traces and a random sample."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, zip_longest
from random import Random

from oodguard._errors import InputError, UnavailableError
from oodguard._probes.calls import Failure
from oodguard._probes.plan import obstacle
from oodguard._probes.results import ProbeResult
from oodguard._store import apps, probe_turns, traces
from oodguard._store import probes as stored_probes
from oodguard._store.apps import App
from oodguard._usecases.intake import storable_text
from oodguard._usecases.probes.daily import check_daily
from oodguard._usecases.probes.prober import Prober, plan_from
from oodguard._usecases.probes.recording import record, stored_batch
from oodguard._usecases.targets import (
    NamedTarget,
    expire_replies,
    find_target,
    left_today,
    open_runner,
)
from oodguard._usecases.workspace import Workspace

log = logging.getLogger(__name__)

_BATCH = 8
_NEWEST = 20_000
_TURN = timedelta(seconds=30)
_REST = timedelta(minutes=1)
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
    return sum(_take_turn(workspace, app, now or datetime.now(UTC)) for app in ready)


def _take_turn(workspace: Workspace, app: App, now: datetime) -> int:
    with workspace.database.write() as connection:
        if not probe_turns.take(connection, app.name, now, now + _TURN):
            return 0
    done, problem, next_turn = 0, None, now
    try:
        with _renewing(workspace, app.name):
            done, halted = _work(workspace, app, now)
        # The provider's own words come after the colon. They may quote a prompt.
        problem = halted.message.partition(": ")[0] if halted else None
        if halted and halted.code != "capped":
            next_turn = max(now, datetime.now(UTC)) + _REST
    except InputError as error:
        problem = str(error)
    finally:
        with workspace.database.write() as connection:
            known = probe_turns.problem(connection, app.name)
            probe_turns.set_problem(connection, app.name, problem and storable_text(problem))
            probe_turns.hold(connection, app.name, next_turn)
    if problem and not known:
        log.warning("Probing app %r has paused: %s", app.name, problem)
    return done


@contextmanager
def _renewing(workspace: Workspace, app: str) -> Iterator[None]:
    """A turn is short and renewed, so that it soon passes on from a worker that has died."""
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_TURN.total_seconds() / 3):
            with suppress(UnavailableError), workspace.database.write() as connection:
                probe_turns.hold(connection, app, datetime.now(UTC) + _TURN)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()


def _work(workspace: Workspace, app: App, now: datetime) -> tuple[int, Failure | None]:
    settings = workspace.settings.probes
    target = find_target(workspace, settings.apps[app.name])
    with open_runner(workspace, target) as runner:
        prober = Prober(workspace, app.name, runner, plan_from(settings))
        done = check_daily(prober, now)
        if unprobed := list(prober.unprobed_rows().items()):
            # Another choice each hour, so that rows that always time out cannot block the rest.
            batch = Random(now.hour).sample(unprobed, min(_BATCH, len(unprobed)))
            done += prober.calibrate(dict(batch))
        calibrated = not unprobed or prober.axis()
        if calibrated and not runner.halted and _is_within_pace(workspace, target, now):
            done += _probe_waiting(prober, app)
        return done, runner.halted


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
    asked = [each for each in stored if each.trace.status == "ok" and not obstacle(each.trace)]
    batch = stored_batch(prober, asked)
    # The others get an empty result, so that they are not chosen again.
    blanks = {each.key: ProbeResult(id=each.trace.id, answer=None) for each in stored}
    return record(prober, blanks | dict(zip(batch.keys, prober.probe(batch), strict=True)))
