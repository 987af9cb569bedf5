"""The SDK's counts of what it could not keep."""

from typing import Annotated

from pydantic import Field

from oodguard._core.settings.access import Scope
from oodguard._ingest.drops import Drops, record_drops
from oodguard._server.guarded import OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.schemas import AppName, Id, Schema, Stored, Time
from oodguard._trace.records import DEFAULT_APP

router = guarded_router(Scope.INGEST)


class DropCount(Schema):
    id: Id
    """Marks a retry."""
    time: Time
    reason: Annotated[str, Field(pattern=r"^[a-z_]{1,40}$", examples=["spool_full"])]
    count: Annotated[int, Field(strict=True, ge=0, le=10**9)]
    """How many more since the last report."""


class DropReport(Schema):
    app: AppName = DEFAULT_APP
    drops: Annotated[list[DropCount], Field(max_length=1_000)]


@router.post("/v1/drops", responses=documented(422))
def drops(body: DropReport, workspace: OpenWorkspace) -> Stored:
    """Count calls that a client lost, for `doctor` and `/metrics`. The SDK sends these."""
    reports = [Drops(app=body.app, **dict(each)) for each in body.drops]
    with workspace.database.write() as connection:
        added = record_drops(connection, reports)
    return Stored(added=added, repeated=len(reports) - added)
