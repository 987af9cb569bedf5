"""Keeps web pages away from a server on loopback.

A page can make the browser post to 127.0.0.1 (its Origin gives it away), or point a name of its
own at 127.0.0.1 and read the replies (the Host does).
"""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from oodguard._core.settings.server import is_loopback
from oodguard._server.refusals import refuse

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


@dataclass(frozen=True, slots=True)
class _Origin:
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self | None:
        try:
            parts = urlsplit(url)
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            return None
        return cls(parts.scheme, parts.hostname, port) if parts.hostname else None


class OwnOriginOnly:
    """Middleware that refuses Host and Origin headers other than loopback and `public_url`.

    A server off loopback has names that it cannot know. There, `any_host` compares just the Origin.
    """

    def __init__(self, app: ASGIApp, public_url: str | None, *, any_host: bool = False) -> None:
        self._app = app
        self._any_host = any_host
        self._public = _Origin.of(public_url or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        if scope["type"] != "lifespan" and (header := self._foreign(Headers(scope=scope))):
            message = (
                f"The {header} header is not this server's. "
                "If oodguard is behind a proxy, set public_url to the proxy's address."
            )
            is_http = scope["type"] == "http"
            respond = refuse(Request(scope), 403, message) if is_http else WebSocketClose()
        await respond(scope, receive, send)

    def _foreign(self, headers: Headers) -> str | None:
        # The Host's port is not compared: a tunnel changes it, and it is the name that rebinds.
        target = _target(headers)
        public_host = self._public and self._public.host
        if not target or not (
            self._any_host or is_loopback(target.host) or target.host == public_host
        ):
            return "Host"
        if "origin" not in headers:
            return None
        origin = _Origin.of(headers["origin"])
        if origin and (origin == self._public or _same_local_server(origin, target)):
            return None
        if self._any_host and headers["origin"].partition("://")[2] == headers["host"]:
            return None
        return "Origin"


def came_through_proxy(headers: Headers) -> bool:
    target = _target(headers)
    return not (target and is_loopback(target.host)) or any(
        name in headers for name in _PROXY_HEADERS
    )


def _target(headers: Headers) -> _Origin | None:
    host = headers.get("host", "")
    return None if set(host) & set("@/?#\\") else _Origin.of(f"http://{host}")


def _same_local_server(origin: _Origin, target: _Origin) -> bool:
    return origin.scheme == "http" and is_loopback(origin.host) and origin.port == target.port
