"""The sign-in form, and the routes that start and end a session.

Every address given to the browser is relative, so that it holds behind any proxy.
"""

import hashlib
import logging
import re
from importlib.resources import files
from urllib.parse import parse_qsl

from jinja2 import Template
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from oodguard._admin import logins
from oodguard._admin.accounts import list_accounts
from oodguard._admin.logins import NotAllowedError
from oodguard._core.workspace import Workspace
from oodguard._server.dashboard.oidc import CALLBACK, Provider
from oodguard._trace.errors import UnavailableError

log = logging.getLogger(__name__)

COOKIE = "oodguard_session"
PATHS = ("/login", "/logout", "/oidc", CALLBACK)

_FORM = Template(files(__package__).joinpath("sign_in.html").read_text("utf-8"), autoescape=True)
_PAGE = re.compile(r"[a-z-]{0,40}(\?[!-~]{0,1500})?")
_LONGEST_FORM = 16_384
# Time to type a password and find a second factor.
_SECONDS_AT_PROVIDER = 600


def form(workspace: Workspace, wanted: str, problem: str = "") -> Response:
    """Shown in place of the `wanted` page, which opens once the person has signed in."""
    oidc = workspace.settings.dashboard.oidc
    page = _FORM.render(
        wanted=_own_page(wanted),
        problem=problem,
        oidc=bool(oidc),
        accounts=not oidc or bool(list_accounts(workspace)),
    )
    return HTMLResponse(page, 401, {"cache-control": "no-store"})


def create_app(workspace: Workspace) -> Starlette:
    app = Starlette(
        routes=[
            Route("/login", _login, methods=["GET", "POST"]),
            Route("/logout", _logout, methods=["POST"]),
        ],
        exception_handlers={NotAllowedError: _ask_again, UnavailableError: _unavailable},
    )
    app.state.workspace = workspace
    if oidc := workspace.settings.dashboard.oidc:
        app.state.provider = Provider(oidc, workspace.settings.public_url)
        app.add_route("/oidc", _leave_for_provider)
        app.add_route(CALLBACK, _return_from_provider)
        # Derived, so that any replica can finish a sign-in that another began.
        key = hashlib.sha256(f"state {oidc.client_secret.get_secret_value()}".encode()).hexdigest()
        app.add_middleware(
            SessionMiddleware,
            secret_key=key,
            session_cookie="oodguard_oidc",
            max_age=_SECONDS_AT_PROVIDER,
            https_only=_over_tls(workspace),
        )
    return app


async def _login(request: Request) -> Response:
    if request.method != "POST":
        return _go_to("")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_FORM:
            return PlainTextResponse("The form is too large.", 413)
    given = dict(parse_qsl(body.decode(errors="replace")))
    request.state.wanted = given.get("next", "")
    name, password = given.get("name", ""), given.get("password", "")
    secret = await run_in_threadpool(logins.sign_in, request.app.state.workspace, name, password)
    return _welcome(request, secret)


def _logout(request: Request) -> Response:
    logins.sign_out(request.app.state.workspace, request.cookies.get(COOKIE, ""))
    response = _go_to("")
    response.delete_cookie(COOKIE)
    return response


async def _leave_for_provider(request: Request) -> Response:
    wanted = _own_page(request.query_params.get("next", ""))
    request.state.wanted = request.session["wanted"] = wanted
    provider: Provider = request.app.state.provider
    return await provider.redirect(request)


async def _return_from_provider(request: Request) -> Response:
    request.state.wanted = request.session.pop("wanted", "")
    claims = await request.app.state.provider.verified_claims(request)
    secret = await run_in_threadpool(logins.sign_in_by_claims, request.app.state.workspace, claims)
    return _welcome(request, secret)


def _welcome(request: Request, secret: str) -> Response:
    workspace: Workspace = request.app.state.workspace
    response = _go_to(request.state.wanted)
    response.set_cookie(
        COOKIE,
        secret,
        max_age=round(workspace.settings.dashboard.session_hours * 3_600),
        secure=_over_tls(workspace),
        httponly=True,
        samesite="lax",  # Strict would withhold it from a link in an alert.
    )
    return response


def _ask_again(request: Request, error: Exception) -> Response:
    return form(request.app.state.workspace, request.state.wanted, str(error))


def _unavailable(request: Request, error: Exception) -> Response:
    log.error("%s", error)
    return PlainTextResponse("Signing in is not possible just now. Try again shortly.", 503)


def _go_to(wanted: str) -> Response:
    return RedirectResponse(f"./{_own_page(wanted)}", 303)


def _own_page(wanted: str) -> str:
    """A link made by a stranger must not be able to send someone elsewhere after a sign-in."""
    return wanted.removesuffix("?") if _PAGE.fullmatch(wanted) else ""


def _over_tls(workspace: Workspace) -> bool:
    return (workspace.settings.public_url or "").startswith("https:")
