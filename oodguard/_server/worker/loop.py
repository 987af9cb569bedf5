"""Running the worker's jobs: once, or until told to stop."""

import logging
import threading
import time
from functools import partial

from oodguard._core.workspace import Workspace
from oodguard._incidents import new_settings
from oodguard._ingest.ingest import read_connectors_once, run_connector
from oodguard._scoring.assessing import score_pending
from oodguard._server.worker.health import Health
from oodguard._server.worker.jobs import Job, jobs
from oodguard._server.worker.schedule import run_schedule
from oodguard._trace.errors import OodguardError
from oodguard._trace.records import Advance

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_LONGEST_REST_SECONDS = 30
_STOP_SECONDS = 15


def run_once(workspace: Workspace, advance: Advance | None = None) -> dict[str, int]:
    """Runs each job until it has nothing left, and returns how much each did.

    A job that fails does not keep the later ones from alerting. Its error is raised after them.
    """
    log.debug("The worker is running once on %s.", workspace.database.location)
    done, errors = {"connectors": read_connectors_once(workspace)}, []
    for job in jobs(partial(score_pending, advance=advance)):
        done[job.name] = 0
        try:
            while count := job.step(workspace):
                done[job.name] += count
        except OodguardError as error:
            errors.append(error)
            Health(workspace, job.name).beat(str(error))
        else:
            Health(workspace, job.name).beat()
    if errors:
        raise errors[0]
    return done


def run_until(workspace: Workspace, stop: threading.Event) -> None:
    """Gives each job and connector a thread, so that a slow one never holds up an alert."""
    runs = [
        *(partial(_repeat, workspace, job) for job in jobs()),
        *(partial(run_connector, workspace, name) for name in workspace.settings.connectors),
        partial(_repeat, workspace, Job(new_settings.JOB, new_settings.follow_settings, pause=2)),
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
    health = Health(workspace, job.name)
    while not stop.is_set():
        # The back-off, which stands if the step raises.
        rest = min(_POLL_SECONDS * 2 ** min(health.failures, 10), _LONGEST_REST_SECONDS)
        with health.attempt():
            rest = 0 if job.step(workspace) else _POLL_SECONDS * job.pause
        stop.wait(rest)
