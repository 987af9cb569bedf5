"""Running the worker's jobs and the report's schedule, and saying how each is doing."""

import ctypes
import logging
import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain

from apscheduler.executors.debug import DebugExecutor as InlineExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from oodguard._core.leases import lease
from oodguard._core.rounds import AppsFailedError
from oodguard._core.settings.settings import Settings
from oodguard._core.storable import storable_text
from oodguard._core.store import heartbeats
from oodguard._core.workspace import Workspace
from oodguard._drift.watching import run_monitors
from oodguard._evals.targets.turns import lift_pauses
from oodguard._incidents.incidents import tell_new_channels
from oodguard._ingest.ingest import read_connectors_once, run_connector
from oodguard._reports.sending import send_due
from oodguard._scoring.assessing import score_pending
from oodguard._server.erasures import clearing_caches
from oodguard._server.worker.jobs import Job, jobs
from oodguard._trace.errors import OodguardError, UnavailableError
from oodguard._trace.records import Advance

log = logging.getLogger(__name__)

# Several beats fit into the time after which a job is called stalled, at few writes.
_HEARTBEAT_SECONDS = 10

# Each job on a trace's way may add this to the time to an alert, and costs an idle query as often.
_POLL_SECONDS = 1.0
# Of a failing job, which is so back within half a minute of its database.
_LONGEST_REST_SECONDS = 30
# For the steps in hand to end. Under the supervisor's wait, so that the worker is not killed.
_STOP_SECONDS = 15

# Long enough for the worker to have taken in what was spooled while it was stopped.
_FIRST_LOOK = timedelta(seconds=5)
_LOOK_AGAIN = timedelta(minutes=1)


class JobHealth:
    """Of one job in this worker."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        self._workspace, self._job = workspace, job
        self._error: str | None = None
        self._last_beat = -float("inf")
        self.failures = 0
        """How many attempts in a row have failed."""

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Records how the block went, and lets no error out of it."""
        error = None
        try:
            yield
        except Exception as cause:
            expected = isinstance(cause, OodguardError)
            error = str(cause) if expected else f"{type(cause).__name__}: see the worker's log"
            if error != self._error:
                origin = cause.__cause__ if isinstance(cause, AppsFailedError) else cause
                bug = None if isinstance(origin, OodguardError) else origin
                log.error("Job %s failed and will retry: %s", self._job, error, exc_info=bug)
        if self._error and not error:
            log.info("Job %s works again.", self._job)
        self.failures = self.failures + 1 if error else 0
        if error != self._error or time.monotonic() - self._last_beat >= _HEARTBEAT_SECONDS:
            self.beat(error)

    def beat(self, error: str | None = None) -> None:
        self._error, self._last_beat = error, time.monotonic()
        beat = heartbeats.Heartbeat(self._job, datetime.now(UTC), error and storable_text(error))
        with suppress(UnavailableError), self._workspace.database.write() as connection:
            heartbeats.record(connection, beat)


def run_once(workspace: Workspace, advance: Advance | None = None) -> dict[str, int]:
    """Runs each job until it has nothing left, and returns how much each did.

    A job that fails does not keep the later ones from alerting. Its error is raised after them.
    """
    log.debug("The worker is running once on %s.", workspace.database.location)
    tell_new_channels(workspace)
    done, errors = {"connectors": read_connectors_once(workspace)}, []
    every = jobs(partial(score_pending, advance=advance), run_monitors)
    # What the targets have said in this run must not wait for the next one to page.
    again = [job for job in every if job.name in ("monitors", "alerts")]
    rated = (job for job in again if any(done[name] for name in ("probes", "judges", "opinions")))
    for job in chain(every, rated):
        done.setdefault(job.name, 0)
        try:
            while count := job.step(workspace):
                done[job.name] += count
        except OodguardError as error:
            errors.append(error)
            JobHealth(workspace, job.name).beat(str(error))
        else:
            JobHealth(workspace, job.name).beat()
    if errors:
        raise errors[0]
    return done


@dataclass
class _Loop:
    """A thread that runs until it is told to stop, and the settings that it was started on."""

    run: Callable[[threading.Event], None]
    settings: object = None
    stop: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.thread = threading.Thread(target=self.run, args=(self.stop,), daemon=True)


def run_until(workspace: Workspace, stop: threading.Event) -> None:
    """Gives each job and connector a thread, so that a slow one never holds up an alert."""
    _share_the_heap()
    every = [*jobs(), Job("settings", CatchUp(workspace.settings), pause=2)]
    loops: dict[str, _Loop] = {}
    log.info("The worker is running on %s.", workspace.database.location)
    with clearing_caches(workspace):
        while not stop.is_set():
            _keep_running(loops, _loops_for(workspace.current(), every))
            stop.wait(_POLL_SECONDS)
    for loop in loops.values():
        loop.stop.set()
    # A step that outlasts this is dropped, which is as safe as being killed.
    deadline = time.monotonic() + _STOP_SECONDS
    for loop in loops.values():
        loop.thread.join(max(0, deadline - time.monotonic()))
    with suppress(UnavailableError), workspace.database.write() as connection:
        heartbeats.record_stop(connection, "worker")


def _loops_for(workspace: Workspace, every: list[Job]) -> dict[str, _Loop]:
    loops = {job.name: _Loop(partial(_repeat, workspace, job)) for job in every}
    for name, source in workspace.settings.connectors.items():
        loops[f"connector.{name}"] = _Loop(partial(run_connector, workspace, name), source)
    return loops | {"report": _Loop(partial(run_schedule, workspace), workspace.settings.report)}


def _keep_running(running: dict[str, _Loop], wanted: dict[str, _Loop]) -> None:
    """A loop whose settings have changed ends before its successor starts."""
    for name, loop in list(running.items()):
        if name not in wanted or wanted[name].settings != loop.settings:
            loop.stop.set()
        if loop.stop.is_set() and not loop.thread.is_alive():
            del running[name]
    for name, loop in wanted.items():
        if name not in running:
            running[name] = loop
            loop.thread.start()


@dataclass
class CatchUp:
    """A job: what new settings mean for work that began under the old."""

    settings: Settings

    def __call__(self, workspace: Workspace) -> int:
        tell_new_channels(workspace)
        lift_pauses(workspace, self.settings)
        self.settings = workspace.settings
        return 0


def _repeat(workspace: Workspace, job: Job, stop: threading.Event) -> None:
    health = JobHealth(workspace, job.name)
    while not stop.is_set():
        # The back-off, which stands if the step raises.
        rest = min(_POLL_SECONDS * 2 ** min(health.failures, 10), _LONGEST_REST_SECONDS)
        with health.attempt():
            try:
                rest = 0 if job.step(workspace.current()) else _POLL_SECONDS * job.pause
            except AppsFailedError as error:  # The other apps must not wait.
                rest = 0 if error.done else _POLL_SECONDS * job.pause
                raise
        stop.wait(rest)


def run_schedule(workspace: Workspace, stop: threading.Event) -> None:
    """Sends the weekly report until `stop`. The database knows what is due, so many may run.

    Beside the chosen hour it looks at the start and every minute, which makes up for a run
    that was missed or failed.
    """
    schedule, started = workspace.settings.report, datetime.now(UTC)
    if not schedule.enabled:
        return
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    weekly = CronTrigger(day_of_week=schedule.day[:3], hour=schedule.hour, timezone=schedule.zone)
    often = IntervalTrigger(seconds=_LOOK_AGAIN.total_seconds(), timezone=UTC)
    # The scheduler's own thread is a daemon. A pool's threads would hold up the worker's exit.
    scheduler = BackgroundScheduler(timezone=UTC, executors={"default": InlineExecutor()})
    scheduler.add_job(
        _send,
        OrTrigger([weekly, often]),
        args=(workspace, started, JobHealth(workspace, "report")),
        next_run_time=started + _FIRST_LOOK,
        coalesce=True,
        misfire_grace_time=None,
    )
    scheduler.start()
    stop.wait()
    scheduler.shutdown()


def _send(workspace: Workspace, started: datetime, health: JobHealth) -> None:
    with health.attempt(), lease(workspace, "report") as held:
        if held:
            send_due(workspace.current(), datetime.now(UTC), running_since=started)


def _share_the_heap() -> None:
    """glibc gives each thread an arena, and what one job has freed is then of no use to the next.

    With a hundred apps that held a sixth more memory.
    """
    if platform.libc_ver()[0] == "glibc":
        most_arenas = -8  # M_ARENA_MAX, of <malloc.h>.
        ctypes.CDLL(None).mallopt(most_arenas, 2)
