"""The heartbeat that lets another system notice oodguard's own death."""

from datetime import UTC, datetime

from oodguard._admin.blind_spots.survey import STEADY_JOBS, blind_spots
from oodguard._core.store import apps, heartbeats
from oodguard._core.workspace import Workspace
from oodguard._incidents.channels import http
from oodguard._incidents.channels.notifier import DeliveryError
from oodguard._trace.errors import UnavailableError


def ping_if_healthy(workspace: Workspace) -> int:
    """Stays silent unless an incident would be found and sent: a live process is not enough."""
    url = workspace.settings.alerts.heartbeat_url
    if url is not None and _is_watching(workspace):
        try:
            http.request("GET", url)
        except DeliveryError as error:
            raise UnavailableError(f"The heartbeat did not reach its URL: {error}") from None
    return 0


def _is_watching(workspace: Workspace) -> bool:
    spots = blind_spots(workspace, datetime.now(UTC))
    if any(spot.severity == "page" or spot.reason == "worker" for spot in spots):
        return False
    with workspace.database.read() as connection:
        started = heartbeats.every(connection).keys() >= STEADY_JOBS
        scored = any(app.baseline for app in apps.every(connection))
    # One app that gets no baseline is a ticket, unless no other has one either.
    stuck = any((spot.reason, spot.severity) == ("baseline", "ticket") for spot in spots)
    return started and (scored or not stuck)
