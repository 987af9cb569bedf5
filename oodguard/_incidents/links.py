"""Links into the dashboard, for alerts and reports."""

from urllib.parse import urlencode

from oodguard._core.settings.settings import Settings


def incident_link(settings: Settings, incident: int) -> str:
    return page_link(settings, "incident", id=incident)


def page_link(settings: Settings, page: str, **query: object) -> str:
    base = (settings.public_url or settings.dashboard.address(settings.server).url).rstrip("/")
    return f"{base}/{page}" + (f"?{urlencode(query)}" if query else "")
