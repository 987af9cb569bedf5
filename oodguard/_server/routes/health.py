"""Probes for a supervisor or a load balancer. They need no token, so they tell nothing more."""

from typing import Literal

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from oodguard._admin.blind_spots.storage import unwritable
from oodguard._server.guarded import OpenWorkspace
from oodguard._server.refusals import discreetly, documented
from oodguard._server.schemas import Schema
from oodguard._trace.errors import UnavailableError

router = APIRouter(tags=["probes"], responses=documented(403))


class Health(Schema):
    status: Literal["ok"]


@router.get("/healthz")
async def health() -> Health:
    """The process is alive. It stays so when the database is away, since a restart cannot help."""
    return Health(status="ok")


@router.get("/readyz", responses=documented(503))
async def readiness(request: Request, workspace: OpenWorkspace) -> Health:
    """The database can be written, so traces can be taken."""
    bulkhead = request.app.state.bulkheads["probes"]
    with bulkhead.place(workspace.settings.server):
        async with bulkhead.turn():
            with discreetly():
                full = await run_in_threadpool(unwritable, workspace)
    if full:
        raise UnavailableError("The database cannot be written. Run `oodguard doctor`.")
    return Health(status="ok")
