"""The HTTP API: its routers and its guards."""

from collections import defaultdict

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from oodguard._core.workspace import Workspace
from oodguard._server.bulkhead import Bulkhead
from oodguard._server.origins import OwnOriginOnly
from oodguard._server.refusals import handle_failures
from oodguard._server.routes import (
    check,
    deploys,
    docs,
    drops,
    feedback,
    health,
    ingest,
    metrics,
    opinion,
    otlp,
    review,
    route,
)
from oodguard._server.tally import ResponseCounter
from oodguard._version import __version__

_ROUTES = (
    ingest,
    otlp,
    drops,
    check,
    opinion,
    route,
    feedback,
    review,
    deploys,
    metrics,
    health,
    docs,
)
_DESCRIPTION = (
    "Send traces, check and route queries, give feedback and mark deploys. A 200 means that the "
    "data is committed. A repeat adds nothing. Traces with no id and no time are known for "
    "repeats only by an Idempotency-Key."
)


def create_api(workspace: Workspace) -> FastAPI:
    tally = ResponseCounter(workspace)
    api = FastAPI(
        title="oodguard",
        version=__version__,
        description=_DESCRIPTION,
        servers=[{"url": "."}],
        lifespan=tally.saving,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # With a host's OTEL_* variables, FastAPI could export its own spans, perhaps to itself.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    api.state.bulkheads = defaultdict(Bulkhead)
    api.add_middleware(_on_current_settings, workspace)
    api.add_middleware(tally.middleware)
    handle_failures(api)
    for module in _ROUTES:
        api.include_router(module.router)
    return api


def _on_current_settings(app: ASGIApp, workspace: Workspace) -> ASGIApp:
    """Gives each request one version of the settings, from its first guard to its reply."""
    on_loopback = workspace.settings.server.on_loopback

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        scope["workspace"] = current = workspace.current()
        guarded = OwnOriginOnly(app, current.settings.public_url) if on_loopback else app
        await guarded(scope, receive, send)

    return respond
