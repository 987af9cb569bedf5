"""Routes behind the guards: room in a lane, then the token, and only then a bounded body."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oodguard._errors import UnavailableError
from oodguard._server.bodies import check_json, check_protobuf, inflate, parse_json, too_large
from oodguard._server.lanes import Hold, Lane
from oodguard._server.origins import came_through_proxy
from oodguard._server.refusals import JSON, Refusal, discreetly, documented, media_type
from oodguard._settings.scopes import Scope
from oodguard._store.tokens import Token
from oodguard._usecases.tokens import PREFIX, find_token, tokens_in_use
from oodguard._usecases.workspace import Workspace

BODY_SECONDS = 60.0

_BEARER = HTTPBearer(
    scheme_name="token", description="Made by `oodguard token create`.", auto_error=False
)


class _DecodedRequest(Request):
    """Hands FastAPI a body that has already been read, inflated and measured."""

    content = b""

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return await run_in_threadpool(parse_json, self.content)


class _GuardedRoute(APIRoute):
    # FastAPI reads a whole body before it runs any dependency, so the guards cannot be those.
    needs: ClassVar[Scope]
    media_types: ClassVar[tuple[str, ...]]

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            workspace: Workspace = request.app.state.workspace
            lane: Lane = request.app.state.lanes[self.needs]
            limit = workspace.settings.server.max_body_bytes
            with lane.place() as hold:
                async with lane.turn():
                    with discreetly():
                        request.state.token = await run_in_threadpool(
                            _authorise, workspace, request, self.needs
                        )
                if request.method == "POST" and media_type(request) not in self.media_types:
                    raise HTTPException(
                        415, f"Set Content-Type to {' or '.join(self.media_types)}."
                    )
                body = await _receive(request, limit, hold)
                async with lane.turn():
                    return await handle(await run_in_threadpool(_decode, request, body, limit))

        return guard


def guarded_router(
    scope: Scope, *, reads: tuple[str, ...] = (JSON,), refusal: type[BaseModel] = Refusal
) -> APIRouter:
    """A router whose routes need a token with `scope`, and take bodies of the types in `reads`."""

    class Route(_GuardedRoute):
        needs = scope
        media_types = reads

    statuses = (401, 403, 503, *((400, 413, 415) if reads else ()))
    return APIRouter(
        route_class=Route,
        tags=[scope],
        dependencies=[Security(_BEARER, scopes=[scope])],
        responses=documented(*statuses, model=refusal),
    )


def _authorise(workspace: Workspace, request: Request, scope: Scope) -> Token | None:
    server = workspace.settings.server
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    # Other credentials may be those of a proxy that does its own login.
    if scheme.lower() == "bearer" and (PREFIX in secret or not server.allow_anonymous):
        return _valid_token(workspace, secret.strip(), scope)
    if server.on_loopback and (
        server.allow_anonymous
        or not (came_through_proxy(request.headers) or tokens_in_use(workspace))
    ):
        return None
    raise HTTPException(
        401,
        "Send a token as 'Authorization: Bearer ...' (for the SDK, set OODGUARD_TOKEN). "
        f"Make one with: oodguard token create NAME --scope {scope}",
    )


def _valid_token(workspace: Workspace, secret: str, scope: Scope) -> Token:
    token = find_token(workspace, secret)
    if token is None:
        raise HTTPException(401, "The token is unknown or revoked. See: oodguard token list")
    if scope not in token.scopes:
        raise HTTPException(
            403,
            f"The token lacks the scope '{scope}'. "
            f"Make one that has it with: oodguard token create NAME --scope {scope}",
        )
    return token


async def _receive(request: Request, limit: int, hold: Hold) -> bytes:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:30]) > limit:
        raise too_large(limit)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if len(body) + len(chunk) > limit:
                    raise too_large(limit)
                hold(len(chunk))
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise UnavailableError("The body did not arrive in time. Send it again.") from None
    return bytes(body)


def _decode(request: Request, body: bytes, limit: int) -> Request:
    decoded = _DecodedRequest(request.scope, request.receive)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    decoded.content = inflate(body, encoding, limit)
    (check_json if media_type(request) == JSON else check_protobuf)(decoded.content)
    return decoded


async def _workspace(request: Request) -> Any:
    return request.app.state.workspace


async def _caller(request: Request) -> str | None:
    return request.state.token.name if request.state.token else None


async def _content(request: Request) -> bytes:
    return await request.body()


async def _document(request: Request) -> Any:
    return await request.json()


OpenWorkspace = Annotated[Workspace, Depends(_workspace)]
Caller = Annotated[str | None, Depends(_caller)]
"""The name of the request's token, if it has one."""
Content = Annotated[bytes, Depends(_content)]
"""The inflated body."""
Document = Annotated[Any, Depends(_document)]
"""The body's JSON, unvalidated, for routes that judge each row alone."""
