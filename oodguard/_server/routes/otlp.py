"""OTLP/HTTP, so that an existing tracer can export straight into oodguard."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from pydantic import Field

from oodguard._core.settings.access import Scope
from oodguard._ingest.receiving import receive_spans
from oodguard._server.exports import open_export
from oodguard._server.guarded import OpenWorkspace, Uploaded, guarded_router
from oodguard._server.refusals import JSON, OTLP_PATH, PROTOBUF, documented, encodable, media_type
from oodguard._server.schemas import AppName, Schema
from oodguard._trace.records import DEFAULT_APP


class Status(Schema):
    """`google.rpc.Status`, in the request's own encoding."""

    code: int
    message: str


class PartialSuccess(Schema):
    rejected_spans: str = Field(alias="rejectedSpans")
    error_message: str = Field(alias="errorMessage")


class Exported(Schema):
    """`ExportTraceServiceResponse`, in the request's own encoding."""

    partial_success: PartialSuccess | None = Field(None, alias="partialSuccess")


router = guarded_router(Scope.INGEST, reads=(PROTOBUF, JSON), refusal=Status, exports=True)

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_SPANS = {
    "type": ["array", "null"],
    "items": {"description": "What is no model call is passed over."},
}
_BODY = {
    "description": "An `ExportTraceServiceRequest`.",
    "required": True,
    "content": {
        JSON: {"schema": {"type": "object", "properties": {"resourceSpans": _SPANS}}},
        PROTOBUF: _BINARY,
    },
}
_RESPONSES = {
    status: entry | {"content": {PROTOBUF: _BINARY}}
    for status, entry in (
        {200: {"model": Exported}} | documented(400, 401, 403, 413, 415, 422, 503, model=Status)
    ).items()
}


@router.post(OTLP_PATH, openapi_extra={"requestBody": _BODY}, responses=_RESPONSES)
def export_spans(
    request: Request,
    upload: Uploaded,
    workspace: OpenWorkspace,
    app: Annotated[
        AppName, Query(description="For spans with no `oodguard.app` attribute.")
    ] = DEFAULT_APP,
) -> Response:
    """Store the model calls among OpenTelemetry spans, with what tools and retrievers gave them."""
    protobuf = media_type(request) == PROTOBUF
    with open_export(upload, workspace.settings.server, protobuf=protobuf) as spans:
        rejected, reason = receive_spans(workspace, spans, default_app=app)
    reason = encodable(reason)
    if protobuf:
        partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=reason)
        reply = ExportTraceServiceResponse(partial_success=partial if rejected else None)
        return Response(reply.SerializeToString(), media_type=PROTOBUF)
    partly = {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": reason}}
    return JSONResponse(partly if rejected else {})
