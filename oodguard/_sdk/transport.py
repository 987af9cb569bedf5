"""JSON over HTTP to the one configured server. It follows no redirect and uses no proxy."""

import json
import os
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from oodguard._sdk import environment
from oodguard._trace.errors import UnavailableError

# Far more than the API ever answers. The URL may name something else.
_LARGEST_REPLY = 4 * 2**20
# In seconds. A proxy's wrong header must not stop the shipping for hours.
_LONGEST_RETRY_AFTER = 60


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes
    retry_after: int

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        """None where the body is something else, such as a proxy's page."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    def problem(self) -> str:
        if self.status in (401, 403):
            return f"HTTP {self.status}: check OODGUARD_TOKEN and its scopes"
        if 300 <= self.status < 400:
            return f"HTTP {self.status}: set OODGUARD_URL to where it redirects"
        return f"HTTP {self.status}"


class _Kept:
    """One thread's open connection, closed when the thread ends."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UnavailableError("OODGUARD_URL must look like http://HOST:PORT")
        connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self.connection = connect(parts.hostname, parts.port or connect.default_port)
        self.prefix = parts.path
        self.key = (url, os.getpid())
        weakref.finalize(self, self.connection.close).atexit = False


_to_json = json.JSONEncoder(separators=(",", ":")).encode
_threads = threading.local()


def post(url: str, path: str, payload: object, timeout: float) -> Response:
    """Raises UnavailableError where there was no reply. Every request must be safe to repeat."""
    body = payload if type(payload) is bytes else _to_json(payload).encode()
    try:
        kept: _Kept | None = getattr(_threads, "kept", None)
        if kept is None or kept.key != (url, os.getpid()):
            kept = _threads.kept = _Kept(url)
        if kept.connection.sock:
            with suppress(ConnectionError):  # The server may have closed it while idle.
                return _exchange(kept.connection, kept.prefix + path, body, timeout)
        return _exchange(kept.connection, kept.prefix + path, body, timeout)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise UnavailableError(f"no reply from OODGUARD_URL: {cause}") from error
    except ValueError:  # Its message would quote the token.
        raise UnavailableError("OODGUARD_URL or OODGUARD_TOKEN is malformed") from None


def _exchange(connection: HTTPConnection, path: str, body: bytes, timeout: float) -> Response:
    headers = {"Content-Type": "application/json"}
    if token := environment.token():
        headers["Authorization"] = f"Bearer {token}"
    connection.timeout = timeout
    try:
        if connection.sock:
            connection.sock.settimeout(timeout)
        # A server may refuse, and hang up, before it has read a body that is too large.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request("POST", path, body, headers)
        if connection.sock is None:
            raise ConnectionResetError
        with connection.getresponse() as reply:
            content = reply.read(_LARGEST_REPLY)
            if not reply.isclosed() or reply.status >= 400:
                connection.close()
    except BaseException:
        connection.close()
        raise
    wait = reply.getheader("Retry-After", "")
    seconds = min(int(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0
    return Response(reply.status, content, seconds)
