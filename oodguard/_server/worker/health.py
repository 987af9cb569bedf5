"""Telling the log and `oodguard status` how a job is doing."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from oodguard._core.storable import storable_text
from oodguard._core.store import heartbeats
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import OodguardError, UnavailableError

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 10


class Health:
    """Of one job in this worker."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        self._workspace, self._job = workspace, job
        self._error: str | None = None
        self._last_beat = -float("inf")
        self.failures = 0
        """How many attempts in a row have failed."""

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Records how the block went, and lets no error out of it."""
        error = None
        try:
            yield
        except Exception as cause:
            expected = isinstance(cause, OodguardError)
            error = str(cause) if expected else f"{type(cause).__name__}: see the worker's log"
            if error != self._error:
                log.error(
                    "Job %s failed and will retry: %s", self._job, error, exc_info=not expected
                )
        if self._error and not error:
            log.info("Job %s works again.", self._job)
        self.failures = self.failures + 1 if error else 0
        if error != self._error or time.monotonic() - self._last_beat >= _HEARTBEAT_SECONDS:
            self.beat(error)

    def beat(self, error: str | None = None) -> None:
        self._error, self._last_beat = error, time.monotonic()
        beat = heartbeats.Heartbeat(self._job, datetime.now(UTC), error and storable_text(error))
        with suppress(UnavailableError), self._workspace.database.write() as connection:
            heartbeats.record(connection, beat)
