"""What every kind of target is."""

from typing import Literal, Protocol
from urllib.parse import urlsplit

from oodguard._evals.targets.calls import Failure, FailureCode, TargetCall
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.fields import Fields
from oodguard._trace.payloads.wire import retry_after

Spent = Literal["nothing", "call", "unknown"]


class Target(Protocol):
    identity: str
    """All that decides its replies, and no secret. A reply is reused only under the same one."""

    def lacks(self, call: TargetCall) -> str | None:
        """Why it cannot make this call as it was made, or None if it can."""

    def ask(self, call: TargetCall) -> Reply:
        """One attempt. Raises `AttemptError`. Called from several threads."""

    def close(self) -> None: ...


class AttemptError(Exception):
    """Only one with the code `unavailable` is retried."""

    def __init__(
        self, code: FailureCode, message: str, spent: Spent, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(code, message)
        self.spent = spent
        self.retry_after = retry_after
        """Seconds for which the target asked to be left alone; 0 if it did not say how long."""


class RephrasedError(AttemptError):
    """The target has learned from a refusal how to put the call, so it is made again at once."""


def shown(name: str) -> str:
    """For output and files: a URL without its query, which may hold a signature or a token."""
    is_url = name.startswith(("http:", "https:"))
    return urlsplit(name)._replace(query="", fragment="").geturl() if is_url else name


def error_for_status(status: int, message: str, headers: Fields) -> AttemptError:
    """Retries what OpenAI's and Anthropic's own clients do, and heeds the same headers."""
    wait = retry_after(headers.get("retry-after-ms")) / 1000
    wait = wait or retry_after(headers.get("retry-after"))
    final = headers.get("x-should-retry") == "false"
    if status == 429:
        return AttemptError("denied" if final else "unavailable", message, "call", wait)
    if status in (408, 409) or status >= 500:
        # A gateway may give up on a model that goes on writing, and charging.
        spent: Spent = "call" if status in (503, 529) else "unknown"
        return AttemptError("refused" if final else "unavailable", message, spent, wait or None)
    about_this_call = status in (400, 413, 422)
    return AttemptError("refused" if about_this_call else "denied", message, "call")
