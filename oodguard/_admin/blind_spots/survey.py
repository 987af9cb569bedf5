"""Looking at each part that a call passes through on its way to an alert."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from oodguard._admin.blind_spots import storage
from oodguard._admin.blind_spots.judges import unread_judgements
from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._core.formatting import app_flag, counted, number
from oodguard._core.periods import ago, span_in_words
from oodguard._core.settings.settings import FILE_NAME
from oodguard._core.store import apps, heartbeats
from oodguard._core.store.apps import App
from oodguard._core.store.heartbeats import Heartbeat
from oodguard._core.workspace import Workspace
from oodguard._evals.targets.target import shown
from oodguard._evals.targets.turns import duties, pause_of
from oodguard._ingest.drops import MENDS, UNREAD, is_lost, known_reason
from oodguard._ingest.overload import scored_share
from oodguard._ingest.store import drops, pending
from oodguard._scoring.store import baselines
from oodguard._scoring.warm_up import warm_up_of
from oodguard._sdk import segments
from oodguard._trace.errors import DamagedError, UnavailableError
from oodguard._trace.records import Period

STEADY_JOBS = frozenset({"scoring", "monitors", "alerts"})
"""They take short steps, so one that has been silent for minutes hangs."""

# Without any one of these, no incident is found or sent.
_VITAL_JOBS = STEADY_JOBS | {"spool", "model", "warm_up"}
# A step takes seconds, even on a busy machine.
_HANGS_AFTER = timedelta(minutes=5)
# What went wrong in the night is still shown in the morning.
_RECENT = timedelta(hours=24)
# A live trace usually waits for seconds. After an hour, its page would be of little use.
_LATE, _TOO_LATE = timedelta(minutes=5), timedelta(hours=1)
# So many in a row are not set aside for faults of their own.
_NEWEST = 20
# The worker surveys every few seconds, and a queue may hold millions. `status` counts them all.
_MOST_COUNTED = 10_000
# What an app goes without, and the table of the settings that asks for it.
_DUTIES = {
    "probes": ("is not being probed", "probes.apps"),
    "opinions": ("gets no second opinions", "opinions.apps"),
    "judges": ("is not being judged by '{}'", "judges"),
}


def blind_spots(workspace: Workspace, now: datetime) -> list[BlindSpot]:
    """Empty only if all is watched. A database that is away or damaged is one more of them."""
    found: list[BlindSpot] = []
    try:
        for spot in _survey(workspace, now):
            found.append(spot)  # noqa: PERF402  What was found before an error is kept.
    except DamagedError as error:
        found.append(BlindSpot("damage", "page", str(error)))
    except UnavailableError as error:
        found.append(BlindSpot("database", "page", str(error)))
    return list(dict.fromkeys(found))


def worker_seen(beats: Mapping[str, Heartbeat]) -> Heartbeat | None:
    return max((beat for beat in beats.values() if beat.is_job), key=lambda b: b.time, default=None)


def _survey(workspace: Workspace, now: datetime) -> Iterator[BlindSpot]:
    database = workspace.database
    if full := storage.unwritable(workspace):
        yield full
    with database.read() as connection:
        beats, every = heartbeats.every(connection), apps.every(connection)
        if damage := beats.get(heartbeats.DAMAGE):
            yield BlindSpot("damage", "page", str(damage.error))
        if not full:  # Heartbeats cannot be written then, and so say nothing.
            yield from _worker(workspace, connection, beats, now)
            yield from _connectors(workspace, beats, now)
            for problem in heartbeats.settings_problems(beats, now):
                yield BlindSpot("settings", "ticket", problem)
        yield from _lost_calls(connection, now)
        queued = pending.apps_with_any(connection)
    for app in (each for each in every if each.name in queued or not each.baseline):
        try:
            with database.read() as connection:
                yield from _scoring(workspace, connection, app, now)
        except DamagedError as error:
            yield BlindSpot("damage", "page", str(error))
    yield from _duties(workspace, every)
    yield from unread_judgements(workspace, now - _RECENT)
    if not full:
        yield from storage.filling(workspace, now)


def _worker(
    workspace: Workspace, connection: Connection, beats: Mapping[str, Heartbeat], now: datetime
) -> Iterator[BlindSpot]:
    last = worker_seen(beats)
    running = heartbeats.is_running("worker", last, beats, now)
    if not running:
        spooled = segments.stats(segments.folder_for(workspace.settings.home))
        work_waits = any(each.st_size for each in spooled) or any(
            pending.has_waiting(connection, app.name) for app in apps.every(connection)
        )
        seen = f"The worker last ran {ago(last.time, now)}" if last else "No worker has run"
        yield BlindSpot(
            "worker",
            "page" if work_waits else "note",
            f"{seen}, so nothing is scored and no alert is sent.",
            "Start `oodguard serve`, or `oodguard worker` alone.",
        )
    for job in (beat for beat in beats.values() if beat.is_job):
        silent = now - job.time
        if job.error and silent < _RECENT:
            vital = job.name in _VITAL_JOBS
            yield BlindSpot("jobs", "page" if vital else "ticket", f"{job.name}: {job.error}")
        elif running and job.name in STEADY_JOBS and silent > _HANGS_AFTER:
            message = f"{job.name}: it has not finished a step for {span_in_words(silent)}."
            yield BlindSpot("jobs", "page", message, "Read the worker's log, and restart it.")


def _connectors(
    workspace: Workspace, beats: Mapping[str, Heartbeat], now: datetime
) -> Iterator[BlindSpot]:
    for name, connector in workspace.settings.connectors.items():
        beat = beats.get(f"connector.{name}")
        if beat is None or not beat.is_fresh(now):
            message = f"Connector '{name}' is not running."
            mend = "Start `oodguard serve` or the worker, with this file of settings."
        elif beat.error:
            message = f"Connector '{name}' fails: {beat.error}"
            mend = f"Check [connectors.{name}] in {FILE_NAME}."
        else:
            continue
        yield BlindSpot("connectors", "ticket", message, mend, connector.app)


def _lost_calls(connection: Connection, now: datetime) -> Iterator[BlindSpot]:
    for (app, reason), count in sorted(drops.summed(connection, Period(now - _RECENT)).items()):
        calls = counted(count, "call")
        if reason == UNREAD:
            message = f"In the last day no reply could be read in {calls} of app '{app}'."
            yield BlindSpot("replies", "ticket", message, MENDS[reason], app)
        elif is_lost(reason):
            message = f"In the last day app '{app}' lost {calls} ({reason})."
            yield BlindSpot("drops", "ticket", message, MENDS[known_reason(reason)], app)


def _scoring(
    workspace: Workspace, connection: Connection, app: App, now: datetime
) -> Iterator[BlindSpot]:
    name, baseline = app.name, baselines.find(connection, app.name)
    if baseline is None:
        yield _no_baseline(workspace, connection, name)
        return
    queue = pending.backlog(connection, name, _MOST_COUNTED)
    # What came during the warm-up could not have been scored sooner.
    waited = now - max(queue.live_since or now, baseline.created_at)
    if waited > _LATE:
        yield BlindSpot(
            "backlog",
            "page" if waited > _TOO_LATE else "ticket",
            f"App '{name}' has {_at_least(queue.waiting - queue.backfill, 'live trace')} to be "
            f"scored; the oldest has waited {span_in_words(waited)}.",
            "If a worker is running, give it more CPU, add another, or sample the calls.",
            name,
        )
    elif queue.deferred and (share := scored_share(connection, name, now) or 0) < 1:
        yield BlindSpot(
            "backlog",
            "ticket",
            f"Only {number(share, 'share')} of the latest live traces of app '{name}' are scored, "
            "as a random sample of sessions, so a rare fault is found late.",
            "The rest follow when there is time. If this lasts, add a worker.",
            name,
        )
    if older := queue.deferred + queue.backfill:
        message = f"App '{name}' has {_at_least(older, 'older trace')} still to be scored."
        yield BlindSpot("backlog", "note", message, "They follow live traffic.", name)
    if queue.set_aside:
        every_one = pending.set_aside_among_newest(connection, name, _NEWEST) == _NEWEST
        yield BlindSpot(
            "set_aside",
            "page" if every_one else "note",
            f"{_at_least(queue.set_aside, 'trace')} of app '{name}' could not be scored.",
            f"`oodguard status{app_flag(name)}` says why.",
            name,
        )


def _at_least(count: int, noun: str) -> str:
    return counted(count, noun) + " or more" * (count >= _MOST_COUNTED)


def _no_baseline(workspace: Workspace, connection: Connection, app: str) -> BlindSpot:
    if baselines.latest_version(connection, app):
        message = f"App '{app}' has no active baseline, so nothing is scored."
        mend = f"Choose one from `oodguard baseline list{app_flag(app)}`, or fit another."
        return BlindSpot("baseline", "ticket", message, mend, app)
    warm_up = warm_up_of(workspace, connection, app)
    if warm_up.stuck:
        message = f"The warm-up of app '{app}' is stuck, so nothing is scored."
        return BlindSpot("baseline", "ticket", message, warm_up.stuck, app)
    message = (
        f"App '{app}' is warming up, {warm_up.collected:,} of {warm_up.needed:,}, "
        "so nothing is scored yet."
    )
    if warm_up.collected == warm_up.needed:
        message = f"App '{app}' has enough traces, and its first baseline is about to be fitted."
    mend = f"To start now, fit a baseline with `oodguard baseline fit FILE{app_flag(app)}`."
    return BlindSpot("baseline", "note", message, mend, app)


def _duties(workspace: Workspace, every: list[App]) -> Iterator[BlindSpot]:
    stored = {app.name for app in every}
    for duty in duties(workspace.settings):
        missing, table = _DUTIES[duty.use]
        opening = f"App '{duty.app}' {missing.format(duty.name)}"
        spot = partial(BlindSpot, "probes", app=duty.app)
        if not workspace.settings.privacy.keep_text:
            message = f"{opening}, since privacy.keep_text is off."
            yield spot("note", message, f"Take it out of [{table}].")
        elif duty.app not in stored:
            message = f"{opening}, since it has no traces."
            yield spot("note", message, f"Check its name in [{table}].")
        elif pause := pause_of(workspace, duty):
            message = f"{opening}: {pause.problem.removesuffix('.')}."
            if pause.until:
                flags = "" if duty.use == "probes" else f" --target {shown(duty.target)}"
                command = f"oodguard probe{app_flag(duty.app)}{flags} --limit 1"
                yield spot("ticket", message, f"Mend its target; `{command}` shows its replies.")
            else:
                yield spot("note", message, "It goes on at midnight UTC.")
