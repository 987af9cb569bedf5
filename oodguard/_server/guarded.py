"""Routes behind the guards: room in a bulkhead, then the token, and only then a bounded body."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any, ClassVar

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oodguard._admin.store.tokens import Token
from oodguard._admin.tokens import PREFIX, find_token, tokens_in_use
from oodguard._core.settings.access import Scope
from oodguard._core.workspace import Workspace
from oodguard._server.bodies import (
    Upload,
    at_most,
    check_json,
    on_scratch_disk,
    parse_json,
    too_large,
)
from oodguard._server.bulkhead import Bulkhead, Hold
from oodguard._server.origins import came_through_proxy
from oodguard._server.refusals import JSON, Refusal, discreetly, documented, media_type
from oodguard._trace.errors import UnavailableError

# Enough for the largest body on a slow link. A stalled client must give its room back.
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
    takes_exports: ClassVar[bool]
    bulkhead: ClassVar[str]

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            workspace: Workspace = request.scope["workspace"]
            bulkhead: Bulkhead = request.app.state.bulkheads[self.bulkhead]
            server = workspace.settings.server
            limit = server.max_body_bytes
            with bulkhead.place(server) as hold, _upload_for(request, workspace) as upload:
                async with bulkhead.turn():
                    with discreetly():
                        request.state.token = await run_in_threadpool(
                            _authorise, workspace, request, self.needs
                        )
                if request.method == "POST" and media_type(request) not in self.media_types:
                    raise HTTPException(
                        415, f"Set Content-Type to {' or '.join(self.media_types)}."
                    )
                most = server.max_export_bytes if self.takes_exports else limit
                await _receive(request, upload, limit, most, hold)
                async with bulkhead.turn():
                    if self.takes_exports:
                        request.state.upload = upload
                        return await handle(request)
                    return await handle(await run_in_threadpool(_decode, request, upload, limit))

        return guard


def guarded_router(
    scope: Scope,
    *,
    reads: tuple[str, ...] = (JSON,),
    refusal: type[BaseModel] = Refusal,
    exports: bool = False,
    apart: str | None = None,
) -> APIRouter:
    """A router whose routes need a token with `scope`, and take bodies of the types in `reads`.

    With `exports`, a body may be too large for memory, and its route gets it as `Uploaded`.
    Slow routes name a bulkhead that is `apart` from their scope's.
    """

    class Route(_GuardedRoute):
        needs = scope
        media_types = reads
        takes_exports = exports
        bulkhead = apart or scope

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


@contextmanager
def _upload_for(request: Request, workspace: Workspace) -> Iterator[Upload]:
    home = workspace.settings.home
    folder = str(home) if os.access(home, os.W_OK) else None
    encoding = request.headers.get("content-encoding", "").strip().lower()
    with SpooledTemporaryFile(workspace.settings.server.max_body_bytes, dir=folder) as file:
        yield Upload(file, encoding, folder)


async def _receive(request: Request, upload: Upload, in_memory: int, most: int, hold: Hold) -> None:
    length = request.headers.get("content-length", "")
    declared = int(length[:30]) if length.isdecimal() else 0
    if declared > most:
        raise too_large(most)
    size = 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if (size := size + len(chunk)) > most:
                    raise too_large(most)
                if max(size, declared) <= in_memory:
                    hold(size)
                    upload.file.write(chunk)
                    continue
                # On disk, the largest export weighs in its bulkhead what the largest body does.
                hold(size * in_memory // most)
                with on_scratch_disk():
                    await run_in_threadpool(upload.add_on_disk, chunk)
    except (TimeoutError, ClientDisconnect):
        raise UnavailableError("The body did not arrive in time. Send it again.") from None


def _decode(request: Request, upload: Upload, limit: int) -> Request:
    decoded = _DecodedRequest(request.scope, request.receive)
    decoded.content = b"".join(at_most(upload.inflated(), limit))
    check_json(decoded.content)
    return decoded


async def _workspace(request: Request) -> Any:
    return request.scope["workspace"]


async def _caller(request: Request) -> str | None:
    return request.state.token.name if request.state.token else None


async def _content(request: Request) -> bytes:
    return await request.body()


async def _upload(request: Request) -> Any:
    return request.state.upload


async def _document(request: Request) -> Any:
    return await request.json()


OpenWorkspace = Annotated[Workspace, Depends(_workspace)]
Caller = Annotated[str | None, Depends(_caller)]
"""The name of the request's token, if it has one."""
Content = Annotated[bytes, Depends(_content)]
"""The inflated body."""
Uploaded = Annotated[Upload, Depends(_upload)]
Document = Annotated[Any, Depends(_document)]
"""The body's JSON, unvalidated, for routes that judge each row alone."""
