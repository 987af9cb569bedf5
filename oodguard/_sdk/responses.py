"""Where the HTTP responses of web frameworks and clients keep their status and their body.

Only what a response has stored is looked at. Its public `content`, `data` or `text` would drain a
body that has not arrived, or render a template.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from oodguard._trace.payloads.fields import is_a


class _Layout(NamedTuple):
    """The names of attributes."""

    status: str | None = "status_code"
    whole: str | None = None
    """Bytes, or a list of them, once the body is there."""
    stream: str | None = None
    """Until then, what it is iterated from,"""
    file: str | None = None
    """or read from."""
    taken: str | None = None
    """Set where the body has gone, or will go, by another way."""


_HTTPX = _Layout(whole="_content", file="stream", taken="is_stream_consumed")
_LAYOUTS = {
    "aiohttp.ClientResponse": _Layout("status", "_body", file="content"),
    "aiohttp.Response": _Layout("_status", "_body"),
    "botocore.StreamingBody": _Layout(None, file="_raw_stream", taken="_amount_read"),
    "django.HttpResponse": _Layout(whole="_container"),
    "django.SimpleTemplateResponse": _Layout(),
    "django.StreamingHttpResponse": _Layout(stream="_iterator", taken="file_to_stream"),
    "httpx.Response": _HTTPX,
    "httpx2.Response": _HTTPX,
    "requests.Response": _Layout(whole="_content", file="raw", taken="_content_consumed"),
    "rest_framework.Response": _Layout(whole="data"),
    "starlette.Response": _Layout(whole="body", stream="body_iterator"),
    "urllib3.HTTPResponse": _Layout("status", "_body"),
    "werkzeug.Response": _Layout("_status_code", "response", stream="response"),
}
# What `with_raw_response` and `with_streaming_response` give, in every client made as openai's is.
_AROUND_HTTPX = ("LegacyAPIResponse", "BaseAPIResponse")


def is_response(kind: type) -> bool:
    return _layout(kind) is not None


@lru_cache(maxsize=256)
def _layout(kind: type) -> _Layout | None:
    for base in kind.__mro__:
        if base.__name__ in _AROUND_HTTPX:
            return _HTTPX
        if layout := _LAYOUTS.get(f"{str(base.__module__).partition('.')[0]}.{base.__name__}"):
            return layout
    return None


def _opened(response: Any) -> tuple[Any, dict[Any, Any], _Layout]:
    response = vars(response).get("http_response", response)
    kind: type = type(response)
    return response, vars(response), _layout(kind) or _Layout()


def status_of(response: object) -> int:
    response, stored, layout = _opened(response)
    # Django's subclasses state theirs on the class.
    status = stored.get(layout.status) or getattr(type(response), layout.status or "", None)
    return status if is_a(status, int) else 200


def body_of(response: object) -> object:
    """Bytes, or the data that is still to be rendered. None where it is not there to be read."""
    _, stored, layout = _opened(response)
    body: Any = stored.get(layout.whole)
    if layout.whole == "data":
        return body
    pieces: Any = body if type(body) in (list, tuple) else [body]
    if not all(is_a(piece, (bytes, str, bytearray, memoryview)) for piece in pieces):
        return None
    return b"".join(each.encode(errors="replace") if is_a(each, str) else each for each in pieces)


def pending_body(response: object) -> tuple[object, str, bool] | None:
    """Of a body still to come: whose attribute it comes from, and whether that is a file."""
    owner, stored, layout = _opened(response)
    name = layout.stream or layout.file
    if not name or stored.get(name) is None or stored.get(layout.taken):
        return None
    if status_of(response) >= 300 or body_of(response) is not None:
        return None
    return owner, name, bool(layout.file)
