"""Deploy markers."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from oodguard._admin.activity import log_action
from oodguard._core.settings.access import Scope
from oodguard._incidents.deploys import LONGEST_NOTE, LONGEST_VERSION, mark_deploy
from oodguard._server.guarded import Caller, OpenWorkspace, guarded_router
from oodguard._server.refusals import documented
from oodguard._server.schemas import AppName, Schema, Text, Time
from oodguard._trace.records import DEFAULT_APP

router = guarded_router(Scope.DEPLOY)


class NewDeploy(Schema):
    app: AppName = DEFAULT_APP
    version: Annotated[
        Text,
        Field(examples=["v41"], json_schema_extra={"minLength": 1, "maxLength": LONGEST_VERSION}),
    ]
    """A tag, a commit, a model's name."""
    note: Annotated[Text, Field(json_schema_extra={"maxLength": LONGEST_NOTE})] | None = None
    time: Time | None = None
    """By default, now."""


class DeployMarker(Schema):
    app: str
    time: datetime
    version: str
    note: str | None
    added: bool
    """False for a repeat."""


@router.post("/v1/deploys", responses=documented(422))
def deploy(body: NewDeploy, workspace: OpenWorkspace, caller: Caller) -> DeployMarker:
    """Mark a deploy. With no time, the same version again within ten minutes is a repeat."""
    marked = mark_deploy(workspace, body.app, body.version, time=body.time, note=body.note)
    log_action(workspace, "api", caller, "deploy.mark", app=body.app, version=body.version)
    return DeployMarker(**marked.to_dict())
