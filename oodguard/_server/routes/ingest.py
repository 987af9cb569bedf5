"""Batches of traces."""

from typing import Annotated, Any

from fastapi import Header, Query
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from oodguard._core.settings.access import Scope
from oodguard._ingest.receiving import receive_rows
from oodguard._server.guarded import Content, Document, OpenWorkspace, guarded_router
from oodguard._server.refusals import JSON, documented, encodable
from oodguard._server.schemas import TRACE_SCHEMA, AppName, Schema, Stored
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, valid_app_name

router = guarded_router(Scope.INGEST)

# A request is one transaction, for which other writers wait.
MAX_ROWS = 20_000
_MOST_ERRORS = 100
_ROWS = {
    "type": "array",
    "maxItems": MAX_ROWS,
    "items": {"anyOf": [TRACE_SCHEMA, {"description": "Any other row that `ingest` can read."}]},
}
_BATCH = {
    "type": "object",
    "required": ["traces"],
    "properties": {"app": TypeAdapter(AppName | None).json_schema(), "traces": _ROWS},
}
_EXAMPLE = {"app": "support", "traces": [{"id": "t1", "prompt": "17 * 23?", "answer": "391"}]}
_BODY = {
    "required": True,
    "content": {JSON: {"schema": {"anyOf": [_BATCH, _ROWS]}, "example": _EXAMPLE}},
}


class RowError(Schema):
    row: int | None
    """Its place in the batch, from 1."""
    reason: str


class Receipt(Stored):
    rejected: int
    """Rows that could not be read. They are kept, and sending them again does not help."""
    errors: list[RowError]
    """For the first 100 of those."""


@router.post("/v1/ingest", openapi_extra={"requestBody": _BODY}, responses=documented(422))
def ingest(
    document: Document,
    content: Content,
    workspace: OpenWorkspace,
    app: Annotated[AppName, Query(description="For a body that names no app.")] = DEFAULT_APP,
    idempotency_key: Annotated[
        str, Header(description="Makes a retry add nothing, where rows have no id and no time.")
    ] = "",
) -> Receipt:
    """Store a batch of traces. A row that cannot be read is set aside, and the rest are stored."""
    app, rows = _unwrap(document, app)
    if len(rows) > MAX_ROWS:
        raise HTTPException(413, f"A batch takes up to {MAX_ROWS:,} rows. Send smaller ones.")
    batch = idempotency_key.encode() + b"\n" + content if idempotency_key else None
    received = receive_rows(workspace, app, rows, batch)
    return Receipt(
        added=received.added,
        repeated=received.repeated,
        rejected=len(received.bad_rows),
        errors=[
            RowError(row=bad.line, reason=encodable(bad.reason))
            for bad in received.bad_rows[:_MOST_ERRORS]
        ],
    )


def _unwrap(document: Any, default_app: str) -> tuple[str, list[Any]]:
    match document:
        case list(rows):
            return default_app, rows
        case {"traces": list(rows)} if isinstance(app := document.get("app"), str | None):
            return default_app if app is None else valid_app_name(app), rows
    raise InputError('Send {"app": "NAME", "traces": [{"prompt": "..."}]}, or just the list.')
