"""Running the worker's jobs: once, or until told to stop."""

import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from oodguard._errors import OodguardError, UnavailableError
from oodguard._records import Advance
from oodguard._store import heartbeats
from oodguard._usecases.ingest import read_connectors_once, run_connector
from oodguard._usecases.intake import storable_text
from oodguard._usecases.scoring import score_pending
from oodguard._usecases.workspace import Workspace
from oodguard._worker.jobs import Job, jobs
from oodguard._worker.schedule import run_schedule

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 10
_LONGEST_REST_SECONDS = 30
_STOP_SECONDS = 15


def run_once(workspace: Workspace, advance: Advance | None = None) -> dict[str, int]:
    """Runs each job until it has nothing left, and returns how much each did."""
    done = {"connectors": read_connectors_once(workspace)}
    for job in jobs(partial(score_pending, advance=advance)):
        done[job.name] = 0
        while count := job.step(workspace):
            done[job.name] += count
        _beat(workspace, job.name, error=None)
    return done


def run_until(workspace: Workspace, stop: threading.Event) -> None:
    """Gives each job and connector a thread, so that a slow one never holds up an alert."""
    runs = [
        *(partial(_repeat, workspace, job) for job in jobs()),
        *(partial(run_connector, workspace, name) for name in workspace.settings.connectors),
        partial(run_schedule, workspace),
    ]
    loops = [threading.Thread(target=run, args=(stop,), daemon=True) for run in runs]
    log.info("The worker is running on %s.", workspace.database.location)
    for loop in loops:
        loop.start()
    stop.wait()
    # A step that outlasts this is dropped, which is as safe as being killed.
    deadline = time.monotonic() + _STOP_SECONDS
    for loop in loops:
        loop.join(max(0, deadline - time.monotonic()))


def _repeat(workspace: Workspace, job: Job, stop: threading.Event) -> None:
    poll = workspace.settings.worker.poll_seconds
    last_error, last_beat, failures = None, -float("inf"), 0
    while not stop.is_set():
        error = None
        try:
            rest = 0 if job.step(workspace) else poll * job.pause
            failures = 0
        except Exception as cause:
            expected = isinstance(cause, OodguardError)
            error = str(cause) if expected else f"{type(cause).__name__}: see the worker's log"
            if error != last_error:
                log.error(
                    "Job %s failed and will retry: %s", job.name, error, exc_info=not expected
                )
            rest = min(poll * 2 ** min(failures, 10), _LONGEST_REST_SECONDS)
            failures += 1
        if last_error and not error:
            log.info("Job %s works again.", job.name)
        if error != last_error or time.monotonic() - last_beat >= _HEARTBEAT_SECONDS:
            _beat(workspace, job.name, error)
            last_beat = time.monotonic()
        last_error = error
        stop.wait(rest)


def _beat(workspace: Workspace, name: str, error: str | None) -> None:
    beat = heartbeats.Heartbeat(name, datetime.now(UTC), error and storable_text(error))
    with suppress(UnavailableError), workspace.database.write() as connection:
        heartbeats.record(connection, beat)
