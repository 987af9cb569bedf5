"""One HTTP request, with its outcome sorted into the kinds of `DeliveryError`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

import httpx
from pydantic import SecretStr

from oodguard._incidents.channels.notifier import TIMEOUT_SECONDS, RefusedError, TryLaterError
from oodguard._trace.payloads.wire import retry_after
from oodguard._version import __version__

# An absurd Retry-After must not bury a page.
_LONGEST_WAIT_SECONDS = 3_600


def request(
    method: str, url: SecretStr, body: str | None = None, headers: Mapping[str, str] | None = None
) -> None:
    with exchange(method, url, body, headers):
        pass


@contextmanager
def exchange(
    method: str, url: SecretStr, body: str | None, headers: Mapping[str, str] | None
) -> Iterator[httpx.Response]:
    """Redirects are not followed: they would carry the alert somewhere that nobody chose."""
    sent = {"user-agent": f"oodguard/{__version__}", "content-type": "application/json"}
    try:
        with httpx.stream(
            method,
            url.get_secret_value(),
            content=body,
            headers=sent | dict(headers or {}),
            timeout=TIMEOUT_SECONDS,
        ) as response:
            if not response.is_success:
                raise _error_for(response, url)
            yield response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise TryLaterError(f"could not connect: {error}") from None
    except httpx.HTTPError as error:
        raise TryLaterError(f"no answer came ({type(error).__name__})") from None
    except httpx.InvalidURL:
        raise RefusedError("its URL is not valid") from None


def is_passing(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _error_for(response: httpx.Response, url: SecretStr) -> RefusedError | TryLaterError:
    message = f"HTTP {response.status_code} {_explanation(response, url)}".strip()
    if is_passing(response.status_code):
        wait = min(retry_after(response.headers.get("retry-after")), _LONGEST_WAIT_SECONDS)
        return TryLaterError(message, timedelta(seconds=wait))
    return RefusedError(message)


def _explanation(response: httpx.Response, url: SecretStr) -> str:
    said = ""
    with suppress(httpx.HTTPError):
        said = next(response.iter_text(1000), "")
    # Error pages often echo the path, and a webhook's path is its secret.
    address = httpx.URL(url.get_secret_value())
    for secret in (*address.path.split("/"), *address.params.values()):
        if len(secret) >= 8:
            said = said.replace(secret, "…")
    return " ".join(said.split())[:200]
