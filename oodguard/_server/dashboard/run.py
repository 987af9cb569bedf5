"""Running the dashboard until it is told to stop."""

import logging
import sys

import streamlit as st
from streamlit.web.bootstrap import load_config_options

from oodguard._admin.logins import check_login
from oodguard._core.workspace import Workspace
from oodguard._sdk.environment import bundled
from oodguard._server.dashboard import visitors
from oodguard._server.dashboard.gate import guarded
from oodguard._server.erasures import clearing_caches
from oodguard._server.run import bound_url, listen, stoppable_server

log = logging.getLogger(__name__)

# These beat any Streamlit file or variable that the machine has. The theme is beside the pages.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    # Streamlit's own CSV downloads would let a prompt become a formula.
    "client.disableDataExport": True,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.enableRich": False,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    # A full collection after every click takes longer than most pages do.
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 1,
}


def run_dashboard(workspace: Workspace) -> None:
    """Blocks until SIGTERM or SIGINT. Streamlit allows one to a process."""
    check_login(workspace)
    settings, folder = workspace.settings, bundled("dashboard")
    address = settings.dashboard.address(settings.server)
    with listen(address, "dashboard.port") as listener, clearing_caches(workspace):
        # Streamlit adds the folder for one run at a time, which two first visitors would race on.
        sys.path.insert(0, str(folder))
        pages = st.App(folder / "app.py")
        load_config_options(_OPTIONS)
        visitors.serve(workspace)
        server = stoppable_server(guarded(workspace, pages), websockets=True)
        public = f", and for others at {settings.public_url}" if settings.public_url else ""
        log.info("The dashboard is at %s%s", bound_url(address, listener), public)
        server.run([listener])
