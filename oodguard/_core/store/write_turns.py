"""Keeping one process's threads from starving other processes of SQLite's write lock.

That lock has no queue: a waiter looks again every 100 ms, and threads that write one after another
never leave it free for so long. So a process's writers queue here, and now and then leave a gap.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from oodguard._trace.errors import UnavailableError

_GAP_SECONDS = 0.11
# Of writing without a break. Intake at its very limit so gives up a tenth of its time.
_LONGEST_RUN_SECONDS = 1.0


class WriteTurns:
    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid, self._lock, self._run = os.getpid(), threading.RLock(), 0.0
        self._queue: set[object] = set()

    @contextmanager
    def turn(self, wait_seconds: float) -> Iterator[None]:
        if self._pid != os.getpid():  # The thread that held the lock was not forked.
            self._start_afresh()
        lock, queue, place = self._lock, self._queue, object()
        queue.add(place)
        acquired = lock.acquire(timeout=wait_seconds)
        queue.remove(place)
        if not acquired:
            raise UnavailableError("The database is locked by a long write. Try again.")
        try:
            if self._run >= _LONGEST_RUN_SECONDS:
                time.sleep(_GAP_SECONDS)
                self._run = 0
            began = time.monotonic()
            yield
            self._run = self._run + time.monotonic() - began if queue else 0
        finally:
            lock.release()
