"""How a failure becomes a response: `{"detail": ...}`, or `google.rpc.Status` for OTLP."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from google.rpc import code_pb2, status_pb2
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from oodguard._trace.errors import (
    ConflictError,
    InputError,
    NoBaselineError,
    NotFoundError,
    OodguardError,
    UnavailableError,
)

log = logging.getLogger(__name__)

TRACES_PATH, LOGS_PATH = "/v1/traces", "/v1/logs"
JSON = "application/json"
PROTOBUF = "application/x-protobuf"

# The first match wins. Anything else that is expected can be mended on the server, so the
# client is told to keep its data and try again.
_STATUSES = ((NoBaselineError, 409), (NotFoundError, 404), (ConflictError, 409), (InputError, 422))
_RPC_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}
_STANDARD_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    # Short, because OpenTelemetry's exporters give up if the wait passes their 10 s deadline.
    503: {"Retry-After": "1"},
}
_MEANINGS = {
    400: "The body cannot be decoded, or is nested too deeply.",
    401: "The token is missing, unknown or revoked.",
    403: "The token lacks the scope, or the Host or Origin header is not this server's.",
    404: "There is no such thing.",
    409: "The app has no baseline yet, or someone else changed the thing first.",
    413: "The body is too large, as sent or once inflated. Split it.",
    415: "The Content-Type or Content-Encoding is not one that this route reads.",
    422: "A field is missing or invalid.",
    503: "The server or its database is busy or away. Retry after `Retry-After` seconds.",
}


class Refusal(BaseModel):
    """Why a request was refused, and how to mend it."""

    detail: str


def documented(*statuses: int, model: type[BaseModel] = Refusal) -> dict[int | str, dict[str, Any]]:
    """OpenAPI's entries for these refusals."""
    return {status: {"model": model, "description": _MEANINGS[status]} for status in statuses}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def refuse(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    message = encodable(message)
    headers = {**_STANDARD_HEADERS.get(status, {}), **(headers or {})}
    if not _is_otlp(request):
        return JSONResponse({"detail": message}, status, headers)
    code = _RPC_CODES.get(status, code_pb2.INVALID_ARGUMENT)
    if media_type(request) == PROTOBUF:
        body = status_pb2.Status(code=code, message=message).SerializeToString()
        return Response(body, status, headers, PROTOBUF)
    return JSONResponse({"code": code, "message": message}, status, headers)


def encodable(message: str) -> str:
    """A message may quote the client's text, which may hold lone surrogates."""
    return message.encode(errors="replace").decode()


@contextmanager
def discreetly() -> Iterator[None]:
    """For use of the database on behalf of a stranger, who must not learn where it is."""
    try:
        yield
    except OodguardError as error:
        raise UnavailableError("The database does not answer. Run `oodguard doctor`.") from error


def handle_failures(api: FastAPI) -> None:
    @api.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return refuse(request, error.status_code, error.detail, error.headers)

    @api.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return refuse(request, 422, "; ".join(map(_describe, error.errors()[:10])))

    @api.exception_handler(OodguardError)
    async def expected(request: Request, error: OodguardError) -> Response:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
        if status == 503:
            cause = error.__cause__ if isinstance(error.__cause__, OodguardError) else error
            _log_once(str(cause), minute=time.monotonic() // 60)
        return refuse(request, 400 if status == 422 and _is_otlp(request) else status, str(error))

    @api.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        # An OTLP exporter throws its batch away on a 500.
        status = 503 if _is_otlp(request) else 500
        return refuse(request, status, "oodguard failed unexpectedly. Its log has the cause.")


def _describe(problem: Mapping[str, Any]) -> str:
    """One of pydantic's validation errors, without the value, which may be large or secret."""
    place = ".".join(str(part)[:60] for part in problem["loc"]).removeprefix("body.")
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}"


@lru_cache(maxsize=32)
def _log_once(message: str, minute: float) -> None:
    log.warning("Asking clients to retry: %s", message)


def _is_otlp(request: Request) -> bool:
    return bool(request.scope["path"].endswith((TRACES_PATH, LOGS_PATH)))
