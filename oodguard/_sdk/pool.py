"""Threads for work that its caller may stop waiting for.

Not a ThreadPoolExecutor: that refuses work once the main thread has ended, though a service may
live on in others, and it lets one stuck job hold up the exit for ever.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from oodguard._trace.errors import UnavailableError

R = TypeVar("R")

_MOST_THREADS = 16
_MOST_JOBS = 1024
_EXIT_SECONDS = 2.0


class Pool:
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


_pools: dict[int, Pool] = {}


def submit(work: Callable[[], R]) -> Future[R]:
    pid = os.getpid()  # Threads do not survive a fork.
    return (_pools.get(pid) or _pools.setdefault(pid, Pool())).submit(work)


@atexit.register
def _at_exit() -> None:
    if pool := _pools.get(os.getpid()):
        pool.settle()
