"""Where this process puts its records: the spool first, and a count of any that are lost."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oodguard._sdk import environment, segments, wire
from oodguard._sdk.environment import default_home
from oodguard._sdk.safety import shielded, warn
from oodguard._sdk.wire import Entry
from oodguard._sdk.writer import SpoolFullError, TooLargeError, Writer
from oodguard._trace.records import DEFAULT_APP

if TYPE_CHECKING:
    from oodguard._sdk.shipper import Shipper

# Drops come in floods, and each report of them is itself a record in the spool.
_REPORT_SECONDS = 1.0
# A small part of the ten seconds that Docker gives a service to stop. What is left stays spooled.
_EXIT_SECONDS = 2.0

_MENDS = {
    "too_large": f"one is larger than {wire.LARGEST_RECORD >> 20} MiB.",
    "spool_full": "start `oodguard serve`, check OODGUARD_URL or raise OODGUARD_SPOOL_MB.",
    "disk_error": "the disk is full or cannot be written; set OODGUARD_HOME to one that can.",
}


class Outbox:
    def __init__(self, home: Path, url: str) -> None:
        self._folder = segments.folder_for(home, url)
        self._url = url
        self._writer = Writer(self._folder)
        self._shipper: Shipper | None = None
        self._drops: Counter[tuple[str, str]] = Counter()
        self._next_report = 0.0
        # A finaliser or signal handler may record a call in the middle of another on the same
        # thread. It gets in, and leaves its record to the one it interrupted.
        self._lock = threading.RLock()
        self._writing = False
        self._queued: deque[Entry] = deque()
        self._after_writing: Callable[[], None] | None = None
        # The shipper must never wait for the lock, which the last flush holds.
        self._refused: deque[tuple[str, str]] = deque()
        prepare_for_sigterm()
        if url and (children := sys.modules.get("multiprocessing.util")):  # They run no `atexit`.
            children.Finalize(None, _at_childs_exit, exitpriority=0)

    def put(self, record: Entry) -> None:
        with self._lock:
            self._queued.append(record)
            self._write_queued()

    def count(self, app: str, reason: str) -> None:
        """Counts a lost record, or a guard's check that could not be made."""
        with self._lock:
            self._drops[app, reason] += 1
            self._write_queued()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            try:
                self._report_now()
            finally:
                self._lock.release()
            if not self._url:
                return not self._drops
            if not (self._shipper and self._shipper.flush(deadline - time.monotonic())):
                return False
            if not (self._drops or self._refused):  # Else there may be room for their counts now.
                return True
        return False

    def close(self, timeout: float = 0) -> None:
        self._hand_over(timeout)
        with self._lock:
            self._writer.close()
            if self._shipper:
                self._shipper.stop()

    def finish(self, then: Callable[[], None]) -> None:
        """For a signal handler. No call returns between this flush and `then`."""
        locked = self._lock.acquire(timeout=_EXIT_SECONDS)
        if locked and self._writing:  # The signal came in the middle of this thread's own write.
            self._after_writing = partial(self.finish, then)
            self._lock.release()
            return
        try:
            if locked:
                _abandon_streams()
                shielded(self._hand_over)(_EXIT_SECONDS)
        finally:
            then()
            if locked:
                self._lock.release()

    def _hand_over(self, timeout: float) -> None:
        """The disk may not outlive the process, so even a server that was away is tried once."""
        with self._lock:
            if self._drops or self._refused:
                self._report_now()
        shipper = self._shipper
        if timeout and shipper and shipper.server_away and not shipper.held:
            shipper.flush(timeout, once=True)
        elif timeout and self._url and (shipper or segments.waiting(self._folder)):
            self.flush(timeout)
        with self._lock:
            counts = [f"{count} {reason}" for (_, reason), count in self._drops.items()]
        if shipper and shipper.held:
            counts.append(f"{shipper.held} that no disk or server would take")
        if counts:
            warn("These drops could not be reported: %s.", ", ".join(counts))

    def _report_now(self) -> None:
        self._next_report = 0
        self._write_queued()

    def _report_if_due(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._write_queued()
            finally:
                self._lock.release()

    def _write_queued(self) -> None:
        if self._writing:
            return
        self._writing = True
        try:
            if self._url and not self._shipper:
                self._start_shipper()
            while self._refused:
                self._drops[self._refused.popleft()] += 1
            while self._queued or (self._drops and time.monotonic() >= self._next_report):
                if not self._queued:
                    self._write_drops()
                elif reason := self._write(record := self._queued.popleft()):
                    self._count_lost(record, reason)
        finally:
            self._writing = False
            if waiting := self._after_writing:
                self._after_writing = None
                waiting()

    def _count_lost(self, record: Entry, reason: str) -> None:
        self._drops[record[1] or DEFAULT_APP, reason] += 1
        warn(f"Dropping calls ({reason}): {_MENDS[reason]} The spool is %s.", self._folder)

    def _write_drops(self) -> None:
        self._next_report = time.monotonic() + _REPORT_SECONDS
        for (app, reason), count in list(self._drops.items()):
            if not self._write(wire.drops_record(app, reason, count)):
                self._drops -= Counter({(app, reason): count})

    def _write(self, record: Entry) -> str | None:
        """Returns the reason where the record could not be kept."""
        try:
            self._writer.append(record)
        except TooLargeError:
            return self._write(less) if (less := wire.lightened(record)) else "too_large"
        except SpoolFullError:
            return "spool_full"
        except OSError as error:
            if not (self._shipper and self._shipper.hold(wire.encode(record))):
                return "disk_error"
            warn("Calls wait in memory, where a crash would lose them: %s", error)
        return None

    def _start_shipper(self) -> None:
        from oodguard._sdk.shipper import Shipper  # HTTP and TLS are slow to import.

        try:
            self._shipper = Shipper(
                self._folder,
                self._url,
                lambda *drop: self._refused.append(drop),
                self._report_if_due,
            )
        except RuntimeError as error:
            warn("Calls wait in the spool, as no thread can be started: %s", error)


_outboxes: dict[tuple[int, object], Outbox] = {}

open_streams: set[Callable[[], None]] = set()
"""Each records its stream as aborted, if the process ends first."""


def outbox() -> Outbox:
    # The pid is part of the key, since servers that fork from C run no at-fork hooks.
    key = (os.getpid(), environment.destination())
    found = _outboxes.get(key)
    return found or _outboxes.setdefault(key, Outbox(_home(), environment.server_url()))


def _home() -> Path:
    try:
        return default_home().absolute()
    except RuntimeError:  # A container's user may have no home. Writing will fail, and be counted.
        return Path(os.devnull)


@shielded
def count(app: str, reason: str) -> None:
    outbox().count(app, reason)


@shielded
def close_all(timeout: float = 0) -> None:
    for key in list(_outboxes):
        closing = _outboxes.pop(key)
        if key[0] == os.getpid():
            closing.close(timeout)


@shielded
def prepare_for_sigterm() -> None:
    """Without a server there is nothing to flush, and the signal is left alone."""
    if environment.server_url() and not environment.disabled():
        from oodguard._sdk.termination import before_sigterm

        before_sigterm(lambda then: outbox().finish(then))


@shielded
def _abandon_streams() -> None:
    for abandon in list(open_streams):
        abandon()


@atexit.register
@shielded
def _at_exit() -> None:
    _abandon_streams()
    if not environment.disabled():
        outbox()  # A parent that made no call ships what its pool's workers left.
    close_all(_EXIT_SECONDS)
    if termination := sys.modules.get(f"{__package__}.termination"):
        termination.before_sigterm(None)


def _at_childs_exit() -> None:
    if sys.modules["multiprocessing"].parent_process():
        _at_exit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_outboxes.clear)
    os.register_at_fork(after_in_child=open_streams.clear)
