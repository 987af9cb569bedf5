"""Asks oodguard something, here or over HTTP, and waits no longer than a deadline."""

import atexit
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from oodguard._sdk import environment
from oodguard._sdk.safety import place_of
from oodguard._trace.errors import NoBaselineError, OodguardError, UnavailableError

R = TypeVar("R")

# A hung server costs the application this many threads and waiting jobs, and no more.
_MOST_THREADS = 16
_MOST_JOBS = 1024
# As short as the outbox's wait at exit, and for the same reason.
_EXIT_SECONDS = 2.0

# A check takes milliseconds, so one that takes this long is not coming.
WARM_SECONDS = 1.0
# The first check loads the model and the baseline, or has a server load the baseline.
COLD_LOCAL_SECONDS = 60.0
COLD_REMOTE_SECONDS = 3.0


class DaemonPool:
    """Threads for work that its caller may stop waiting for.

    Not a ThreadPoolExecutor: that refuses work once the main thread has ended, though a service may
    live on in others, and it lets one stuck job hold up the exit for ever.
    """

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._jobs = 0

    def submit(self, work: Callable[[], R]) -> Future[R]:
        """Cancel the future to keep work that has not begun from being done."""
        with self._lock:
            if self._jobs >= _MOST_JOBS:
                raise UnavailableError("too many calls are already waiting")
            if self._threads <= self._jobs and self._threads < _MOST_THREADS:
                threading.Thread(target=self._serve, name="oodguard-call", daemon=True).start()
                self._threads += 1
            self._jobs += 1
        future: Future[R] = Future()
        self._queue.put((future, work))
        return future

    def settle(self) -> None:
        """A thread that is still in native code when Python ends can abort the process."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._jobs and time.monotonic() < deadline:
            time.sleep(0.01)

    def _serve(self) -> None:
        while True:
            self._run(*self._queue.get())

    def _run(self, future: Future[R], work: Callable[[], R]) -> None:
        # The job is struck off before its caller wakes, so that the next one reuses this thread.
        try:
            try:
                if not future.set_running_or_notify_cancel():
                    return
                result = work()
            finally:
                with self._lock:
                    self._jobs -= 1
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)


_pools: dict[tuple[int, str], DaemonPool] = {}


def submit(work: Callable[[], R], lane: str = "") -> Future[R]:
    key = (os.getpid(), lane)  # Threads do not survive a fork.
    return (_pools.get(key) or _pools.setdefault(key, DaemonPool())).submit(work)


@atexit.register
def _at_exit() -> None:
    for (pid, _), pool in [*_pools.items()]:
        if pid == os.getpid():
            pool.settle()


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
    lane: str = ""
    """Each has its own threads, so that slow questions never hold up quick ones."""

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
        home, self._url = environment.home_variable(), environment.server_url()
        self._future: Future[R] | None = None
        self._key = (os.getpid(), self._url or home, question.path, question.app)
        if question.timeout is not None:
            self.seconds = question.timeout
        elif self._key in _warm:
            self.seconds = WARM_SECONDS
        else:
            self.seconds = COLD_REMOTE_SECONDS if self._url else COLD_LOCAL_SECONDS

    def start(self) -> Future[R]:
        self._future = submit(self._answer, self._question.lane)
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
