"""How the pages, which Streamlit runs as a script with no arguments, get their backend."""

from collections.abc import Mapping

from oodguard._core.workspace import Workspace
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.sign_in import COOKIE

_served: Workspace | None = None


def serve(workspace: Workspace) -> None:
    global _served
    _served = workspace


def backend_for(cookies: Mapping[str, str], alias: str | None = None) -> Backend:
    if _served is None:
        raise RuntimeError("Start the dashboard with `oodguard serve`, which guards it.")
    return Backend(_served, cookies.get(COOKIE), alias)
