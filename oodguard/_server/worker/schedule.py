"""The weekly report's schedule."""

import logging
import threading
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor as InlineExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from oodguard._core.leases import lease
from oodguard._core.workspace import Workspace
from oodguard._reports.sending import send_due
from oodguard._server.worker.loop import Health

# Long enough for the worker to have taken in what was spooled while it was stopped.
_FIRST_LOOK = timedelta(seconds=5)
_LOOK_AGAIN = timedelta(minutes=1)


def run_schedule(workspace: Workspace, stop: threading.Event) -> None:
    """Blocks until `stop`. The database knows what is due, so any number of these may run.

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
        args=(workspace, started, Health(workspace, "report")),
        next_run_time=started + _FIRST_LOOK,
        coalesce=True,
        misfire_grace_time=None,
    )
    scheduler.start()
    stop.wait()
    scheduler.shutdown()


def _send(workspace: Workspace, started: datetime, health: Health) -> None:
    with health.attempt(), lease(workspace, "report") as held:
        if held:
            send_due(workspace, datetime.now(UTC), running_since=started)
