"""Asks oodguard something, here or over HTTP, and waits no longer than a deadline."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from oodguard._sdk import environment, pool
from oodguard._sdk.safety import place_of
from oodguard._trace.errors import NoBaselineError, OodguardError, UnavailableError

R = TypeVar("R")

WARM_SECONDS = 1.0
COLD_LOCAL_SECONDS = 60.0
COLD_REMOTE_SECONDS = 3.0

_warm: set[object] = set()


@dataclass(frozen=True, slots=True)
class Unanswered:
    code: str
    """`timeout`, `no_baseline` or `unavailable`."""
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Question(Generic[R]):
    app: str
    answer_here: Callable[[], R]
    path: str
    body: dict[str, Any]
    read_answer: Callable[[Any], R]
    timeout: float | None
    """None is a second, but more for the first question, which may have to load a model."""

    def ask(self) -> R | Unanswered:
        asked = _Asked(self)
        try:
            return asked.start().result(asked.seconds)
        except Exception as error:
            return asked.failed(error)

    async def ask_async(self) -> R | Unanswered:
        import asyncio

        asked = _Asked(self)
        try:
            async with asyncio.timeout(asked.seconds):
                return await asyncio.wrap_future(asked.start())
        except Exception as error:
            return asked.failed(error)


class _Asked(Generic[R]):
    def __init__(self, question: Question[R]) -> None:
        self._question = question
        _, home, self._url = environment.current()
        self._future: Future[R] | None = None
        self._key = (os.getpid(), self._url or home, question.path, question.app)
        if question.timeout is not None:
            self.seconds = question.timeout
        elif self._key in _warm:
            self.seconds = WARM_SECONDS
        else:
            self.seconds = COLD_REMOTE_SECONDS if self._url else COLD_LOCAL_SECONDS

    def start(self) -> Future[R]:
        self._future = pool.submit(self._answer)
        return self._future

    def failed(self, error: Exception) -> Unanswered:
        if self._future:
            self._future.cancel()
        if isinstance(error, TimeoutError) or isinstance(error.__cause__, TimeoutError):
            if self._question.timeout is None:
                _warm.add(self._key)  # The long wait is not granted twice.
            return Unanswered("timeout", f"no answer within {self.seconds:g} s")
        if isinstance(error, NoBaselineError):
            return Unanswered("no_baseline", str(error))
        if isinstance(error, OodguardError):
            return Unanswered("unavailable", str(error))
        if isinstance(error, ImportError):
            why = f"{error}. Set OODGUARD_URL, or install oodguard with its dependencies"
            return Unanswered("unavailable", why)
        return Unanswered("unavailable", place_of(error))

    def _answer(self) -> R:
        answer = self._from_server() if self._url else self._question.answer_here()
        _warm.add(self._key)
        return answer

    def _from_server(self) -> R:
        from oodguard._sdk import transport

        question = self._question
        body = {"app": question.app, **question.body}
        response = transport.post(self._url, question.path, body, max(self.seconds, 0.001))
        if response.ok:
            return question.read_answer(response.json())
        match response.status, response.json():
            case 404 | 409, {"detail": str(detail)} if "baseline" in detail:
                raise NoBaselineError(detail)
        raise UnavailableError(response.problem())
