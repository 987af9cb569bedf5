"""The SDK's own faults are logged, never raised into the application."""

import time
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

strict = False
"""Set by tests, so that `shielded` hides no bugs."""

# A fault that comes with every call must not flood the application's log.
_QUIET_SECONDS = 60.0
_last_warned: dict[str, float] = {}


def shielded(function: Callable[P, R]) -> Callable[P, R | None]:
    """Logs an Exception and returns None. KeyboardInterrupt and its kin still pass."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report(error)
            return None

    return wrapper


def report(error: Exception) -> None:
    if strict:
        raise error
    warn("Internal error (%s). Your own call is unaffected.", place_of(error))


def place_of(error: BaseException) -> str:
    """The kind of an error and where it arose. Its message may quote a prompt, so is left out."""
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    where = f" at {step.tb_frame.f_code.co_filename}:{step.tb_lineno}" if step else ""
    return type(error).__name__ + where


def warn(message: str, *values: object) -> None:
    """Logs each message at most once a minute, whatever its values."""
    now = time.monotonic()
    if now - _last_warned.get(message, -_QUIET_SECONDS) >= _QUIET_SECONDS:
        import logging  # A tenth of the SDK's import time, and rarely needed.

        _last_warned[message] = now
        logging.getLogger("oodguard").warning(f"oodguard: {message}", *values)
