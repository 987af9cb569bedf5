"""The check that names the watched functions whose replies the SDK cannot read."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from oodguard._admin.doctor.checks import CheckResult
from oodguard._core.workspace import Workspace
from oodguard._ingest.drops import UNREAD
from oodguard._ingest.store import drops
from oodguard._trace.records import Period


def unread_replies(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    """The blind spot counts them. Their traces say whose they were."""
    day = Period(now - timedelta(hours=24))
    with workspace.database.read() as connection:
        apps = sorted(app for app, reason in drops.summed(connection, day) if reason == UNREAD)
        named = [(app, *each) for app in apps for each in drops.unread(connection, app, day)]
    for app, function, kind in named:
        yield CheckResult(
            "problem",
            f"In app '{app}', no reply was found in the {kind} that {function} gave.",
            "Say where it is, with watch(reply=...). With reply=False only prompts are recorded.",
        )
