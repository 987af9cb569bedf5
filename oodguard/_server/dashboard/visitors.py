"""How the pages, which Streamlit runs as a script with no arguments, get their desk."""

from collections.abc import Mapping

from oodguard._server.dashboard.sign_in import COOKIE
from oodguard._usecases.dashboard.desk import Desk
from oodguard._usecases.workspace import Workspace

_served: Workspace | None = None


def serve(workspace: Workspace) -> None:
    global _served
    _served = workspace


def desk_for(cookies: Mapping[str, str], alias: str | None = None) -> Desk:
    if _served is None:
        raise RuntimeError("Start the dashboard with `oodguard serve`, which guards it.")
    return Desk(_served, cookies.get(COOKIE), alias)
