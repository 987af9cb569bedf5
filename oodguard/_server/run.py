"""Running the API until it is told to stop."""

import logging
import signal
import socket
import threading
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from oodguard._admin.tokens import check_exposure
from oodguard._core.settings.server import ServerSettings
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._scoring.assessing import assess
from oodguard._server.api import create_api
from oodguard._server.erasures import clearing_caches
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace

log = logging.getLogger(__name__)

# Requests in hand may finish, within the ten seconds that Docker gives a service to stop.
_GRACE_SECONDS = 5
# Each baseline takes time and memory to load. Those of further apps load at their first check.
_MOST_WARMED = 8


def run_api(workspace: Workspace) -> None:
    """Blocks until SIGTERM or SIGINT, and lets the requests in hand finish."""
    check_exposure(workspace)
    server = stoppable_server(create_api(workspace))
    settings = workspace.settings.server
    with listen(settings) as listener, clearing_caches(workspace):
        log.info("The API is at %s, described at /docs.", bound_url(settings, listener))
        threading.Thread(target=_warm_up, args=(workspace,), daemon=True).start()
        server.run([listener])


def stoppable_server(app: ASGIApp, *, websockets: bool = False) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        # Addresses may carry what a careless client put there, such as its token.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="websockets-sansio" if websockets else "none",
        # Longer than proxies keep theirs, or they would reuse a connection as it closes.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped. This makes that a clean return.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, server.handle_exit)
    return server


def bound_url(settings: ServerSettings, listener: socket.socket) -> str:
    return settings.model_copy(update={"port": listener.getsockname()[1]}).url


def listen(settings: ServerSettings, port_setting: str = "server.port") -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
            f"Is oodguard running already? Choose another port with --port or {port_setting}."
        ) from None
    # Without this, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up(workspace: Workspace) -> None:
    """Loads the model and the baselines, which would take a first check past its deadline."""
    # A failure will come again in a real check, whose caller is told why.
    with suppress(Exception):
        with workspace.database.read() as connection:
            ready = [app.name for app in apps.every(connection) if app.baseline]
        for name in ready[:_MOST_WARMED]:
            assess(workspace, name, [Trace(prompt="Ready?")])
