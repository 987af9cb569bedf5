"""Nothing reaches Streamlit, not a page, a download or its socket, without passing here."""

from functools import lru_cache
from urllib.parse import quote, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from oodguard._admin.logins import identify
from oodguard._core.workspace import Workspace
from oodguard._server.dashboard import sign_in
from oodguard._server.origins import OwnOriginOnly, came_through_proxy
from oodguard._trace.errors import UnavailableError

# Users' text is escaped wherever it is shown. Should that ever fail, it still can fetch nothing.
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_HEALTH = "/_stcore/health"
_ASSETS = "/static/"


def guarded(workspace: Workspace, pages: ASGIApp) -> ASGIApp:
    @lru_cache(maxsize=1)
    def gate_for(version: Workspace) -> ASGIApp:
        settings = version.settings
        on_loopback = settings.dashboard.address(settings.server).on_loopback
        return OwnOriginOnly(_Gate(version, pages), settings.public_url, any_host=not on_loopback)

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        await gate_for(workspace.current())(scope, receive, send)

    return respond


class _Gate:
    def __init__(self, workspace: Workspace, pages: ASGIApp) -> None:
        self._workspace, self._pages = workspace, pages
        self._sign_in = sign_in.create_app(workspace)
        self._prefix = urlsplit(workspace.settings.public_url or "").path.rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._pages(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        scope = self._as_streamlit_expects(scope)
        respond = await self._choose(HTTPConnection(scope))
        if scope["type"] == "websocket" and respond is not self._pages:
            respond = WebSocketClose()
        return await respond(scope, receive, send_with_headers)

    def _as_streamlit_expects(self, scope: Scope) -> Scope:
        """Without public_url's path, which a proxy may or may not have taken off.

        Also without the Origin, which has been checked: to judge one that differs from the Host,
        Streamlit would ask a service on the internet for this machine's address.
        """
        path = scope["path"]
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix)
        headers = [header for header in scope["headers"] if header[0] != b"origin"]
        return {**scope, "path": path, "raw_path": quote(path).encode(), "headers": headers}

    async def _choose(self, request: HTTPConnection) -> ASGIApp:
        path = request.scope["path"]
        if not path:
            return RedirectResponse(f"{self._prefix}/")
        if path in sign_in.PATHS:
            return self._sign_in
        if request.scope["type"] == "http" and (path == _HEALTH or path.startswith(_ASSETS)):
            return self._pages
        try:
            return await run_in_threadpool(self._admit, request)
        except UnavailableError:
            away = "oodguard cannot reach its database. Run `oodguard doctor`, then reload."
            return PlainTextResponse(away, 503, {"retry-after": "5"})

    def _admit(self, request: HTTPConnection) -> ASGIApp:
        person = identify(self._workspace, request.cookies.get(sign_in.COOKIE))
        if person is None:
            wanted = (
                f"{request.scope['path'][1:]}?{request.scope['query_string'].decode('latin-1')}"
            )
            return sign_in.form(self._workspace, wanted)
        if not person.signed_in and came_through_proxy(request.headers):
            return PlainTextResponse(
                "Behind a proxy the dashboard needs a login. Set public_url, and make an account "
                "with `oodguard account add NAME --role admin`.",
                403,
            )
        return self._pages
