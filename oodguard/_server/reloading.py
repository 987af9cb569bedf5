"""Keeping a running process on the settings that the file has now, and saying when it is not."""

import logging
import math
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue

from oodguard._core.settings.reloading import Check, InForce, Sight
from oodguard._core.storable import storable_text
from oodguard._core.store import heartbeats
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import OodguardError

log = logging.getLogger(__name__)

# Reading the path, unlike watching a file, follows renames and swapped links on any file system.
_LOOK_SECONDS = 1.0
# A changed file must be the same after this long, so that a save in progress is not taken.
_SETTLE_SECONDS = 0.5
# Several fit into the time after which a heartbeat is stale.
_REPORT_SECONDS = 10
# A terminal goes, and its shell passes the hang-up on, at about the same moment.
_HANG_UP_SECONDS = 5


class Reloader:
    """Has `workspace.current()` follow the file, and SIGHUP."""

    def __init__(
        self,
        workspace: Workspace,
        in_force: InForce,
        part: str,
        *,
        check: Check | None = None,
        supervised: bool = False,
    ) -> None:
        """A `supervised` process leaves it to its supervisor to speak of the file."""
        self.in_force, self.check = in_force, check
        self.on_hang_up: list[Callable[[], None]] = []
        self._workspace, self._supervised = workspace, supervised
        self._name = f"{heartbeats.SETTINGS}.{part} on {socket.gethostname()}"
        self._seen: Sight | None = None
        self._report_at, self._terminal_seen = math.inf, -math.inf
        # True for SIGHUP and False to end. A signal handler may put, where it may take no lock.
        self._wakings = SimpleQueue[bool]()
        self._under_nohup = False

    @contextmanager
    def following(self) -> Iterator[None]:
        """Call it on the main thread, which alone may take signals."""
        if hasattr(signal, "SIGHUP"):
            before = signal.signal(signal.SIGHUP, lambda *_: self._wakings.put(True))
            self._under_nohup = before == signal.SIG_IGN
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        self._terminal_just_closed()
        thread = threading.Thread(target=self._follow, daemon=True)
        thread.start()
        try:
            # This opens the database, so `serve` migrates it once, before its parts start.
            self._workspace.database  # noqa: B018
            self._report_at = 0
            yield
        finally:
            self._wakings.put(False)
            thread.join(_LOOK_SECONDS)
            if self.in_force.problem:
                self._report(None)

    def _follow(self) -> None:
        while True:
            try:
                if not (signalled := self._wakings.get(timeout=_LOOK_SECONDS)):
                    return
            except Empty:
                signalled = False
            try:
                self._look(signalled)
            except Exception as error:  # Its message might quote the file.
                log.error("The settings could not be reloaded: %s.", type(error).__name__)
            if time.monotonic() >= self._report_at:
                self._report(self.in_force.problem)

    def _look(self, signalled: bool) -> None:
        sight = Sight.of(self.in_force.path)
        if signalled or sight != self._seen:
            time.sleep(_SETTLE_SECONDS)
        if self._terminal_just_closed() and signalled:
            # Nobody asked for a reload. Like any program in a terminal, this one ends with it.
            if not self._under_nohup:
                os.kill(os.getpid(), signal.SIGTERM)
            return
        if (signalled or sight != self._seen) and sight == Sight.of(self.in_force.path):
            self._seen = sight
            self._take(self.in_force.after(sight, confirmed=signalled, check=self.check), signalled)
        if signalled:
            for pass_on in self.on_hang_up:
                pass_on()

    def _take(self, new: InForce, signalled: bool) -> None:
        old, self.in_force = self.in_force, new
        changed = [name for name, value in new.settings if value != getattr(old.settings, name)]
        if changed:
            self._workspace.change_settings(new.settings)
        if new.problem != old.problem:
            self._report_at = 0
        if self._supervised:
            return
        if changed:
            log.info("Reloaded the settings. Changed: %s.", ", ".join(changed))
        elif not new.problem and (signalled or old.problem):
            log.info("The settings in force are those of %s.", new.path)
        if new.problem and (signalled or new.problem != old.problem):
            log.error("%s", new.problem)

    def _report(self, problem: str | None) -> None:
        """To the database, for `status`, `doctor` and the metrics. A failure is tried again."""
        now = datetime.now(UTC)
        with suppress(OodguardError):
            with self._workspace.database.write() as connection:
                heartbeats.clear(connection, self._name, now)
                if problem:
                    beat = heartbeats.Heartbeat(self._name, now, storable_text(problem))
                    heartbeats.record(connection, beat)
            self._report_at = time.monotonic() + (_REPORT_SECONDS if problem else math.inf)

    def _terminal_just_closed(self) -> bool:
        try:
            os.close(os.open("/dev/tty", os.O_RDONLY))
        except OSError:
            return time.monotonic() - self._terminal_seen < _HANG_UP_SECONDS
        self._terminal_seen = time.monotonic()
        return False
