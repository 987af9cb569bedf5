"""OTLP/HTTP, so that an existing tracer can export straight into oodguard."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from pydantic import Field

from oodguard._core.settings.access import Scope
from oodguard._core.workspace import Workspace
from oodguard._ingest.otlp.wire import LOGS, SPANS, Signal
from oodguard._ingest.tracing import receive_export
from oodguard._server.bodies import Upload
from oodguard._server.exports import open_export
from oodguard._server.guarded import OpenWorkspace, Uploaded, guarded_router
from oodguard._server.refusals import (
    JSON,
    LOGS_PATH,
    PROTOBUF,
    TRACES_PATH,
    documented,
    encodable,
    media_type,
)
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


class LogsPartialSuccess(Schema):
    rejected_log_records: str = Field(alias="rejectedLogRecords")
    error_message: str = Field(alias="errorMessage")


class LogsExported(Schema):
    """`ExportLogsServiceResponse`, in the request's own encoding."""

    partial_success: LogsPartialSuccess | None = Field(None, alias="partialSuccess")


router = guarded_router(Scope.INGEST, reads=(PROTOBUF, JSON), refusal=Status, exports=True)

_REPLIES = {
    SPANS: ("rejectedSpans", ExportTraceServiceResponse),
    LOGS: ("rejectedLogRecords", ExportLogsServiceResponse),
}
_PASSED_OVER = "What has nothing to do with a model call is passed over."
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_App = Annotated[AppName, Query(description="For records with no `oodguard.app` attribute.")]


def _described(signal: Signal, request: str, reply: type[Schema]) -> dict[str, Any]:
    listed = {"type": ["array", "null"], "items": {"description": _PASSED_OVER}}
    as_json = {"schema": {"type": "object", "properties": {signal.resources: listed}}}
    body = {"description": f"An `{request}`.", "required": True}
    replies = {200: {"model": reply}} | documented(400, 401, 403, 413, 415, 422, 503, model=Status)
    return {
        "openapi_extra": {"requestBody": body | {"content": {JSON: as_json, PROTOBUF: _BINARY}}},
        "responses": {
            code: each | {"content": {PROTOBUF: _BINARY}} for code, each in replies.items()
        },
    }


@router.post(TRACES_PATH, **_described(SPANS, "ExportTraceServiceRequest", Exported))
def export_spans(
    request: Request, upload: Uploaded, workspace: OpenWorkspace, app: _App = DEFAULT_APP
) -> Response:
    """Store the model calls among OpenTelemetry spans, with what tools and retrievers gave them."""
    return _receive(request, upload, workspace, app, SPANS)


@router.post(LOGS_PATH, **_described(LOGS, "ExportLogsServiceRequest", LogsExported))
def export_logs(
    request: Request, upload: Uploaded, workspace: OpenWorkspace, app: _App = DEFAULT_APP
) -> Response:
    """Add the messages and evaluations among OpenTelemetry logs to the calls that they name."""
    return _receive(request, upload, workspace, app, LOGS)


def _receive(
    request: Request, upload: Upload, workspace: Workspace, app: str, signal: Signal
) -> Response:
    protobuf = media_type(request) == PROTOBUF
    with open_export(upload, workspace.settings.server, signal, protobuf=protobuf) as pieces:
        rejected, reason = receive_export(workspace, pieces, default_app=app)
    counter, message = _REPLIES[signal]
    partial = {counter: str(rejected), "errorMessage": encodable(reason)}
    reply = {"partialSuccess": partial} if rejected else {}
    if protobuf:
        return Response(ParseDict(reply, message()).SerializeToString(), media_type=PROTOBUF)
    return JSONResponse(reply)
