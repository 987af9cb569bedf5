"""The heartbeat that lets another system notice oodguard's own death."""

from datetime import UTC, datetime, timedelta

from oodguard._errors import UnavailableError
from oodguard._notify import http
from oodguard._notify.notifier import DeliveryError
from oodguard._store import heartbeats
from oodguard._usecases.workspace import Workspace

_VITAL_JOBS = ("scoring", "monitors", "alerts")
_STALE_AFTER = timedelta(minutes=5)


def ping_if_healthy(workspace: Workspace) -> int:
    """Stays silent unless an incident would be found and sent: a live process is not enough."""
    url = workspace.settings.alerts.heartbeat_url
    if url is None:
        return 0
    with workspace.database.read() as connection:
        beats = heartbeats.every(connection)
    fresh = datetime.now(UTC) - _STALE_AFTER
    healthy = {name for name, beat in beats.items() if beat.time > fresh and not beat.error}
    if healthy.issuperset(_VITAL_JOBS):
        try:
            http.request("GET", url)
        except DeliveryError as error:
            raise UnavailableError(f"The heartbeat did not reach its URL: {error}") from None
    return 0
