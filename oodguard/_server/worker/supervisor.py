"""Keeping the parts of `serve` running, each in a process of its own."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from oodguard._core.logs import log_to_stderr
from oodguard._core.settings.reloading import Check, InForce
from oodguard._core.workspace import Workspace
from oodguard._server.reloading import Reloader
from oodguard._trace.errors import OodguardError, UnavailableError
from oodguard._wiring import workspace_for

log = logging.getLogger(__name__)

Part = Callable[[Workspace], None]
"""Runs until SIGTERM. It must be importable by name, as it is started in a fresh interpreter."""

_MISCONFIGURED = 2
# Longer than the worker and the API each take to stop by themselves.
_STOP_SECONDS = 20
# A part that outlived its start by this long is in no crash loop, and restarts at once.
_STEADY_SECONDS = 60
# One that is in a crash loop leaves the processor to the others, yet is soon back once mended.
_LONGEST_PAUSE_SECONDS = 30


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # From a thread, since the main one may be holding the event's lock when it is interrupted.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def supervise(reloader: Reloader, parts: Mapping[str, Part], stop: threading.Event) -> None:
    """Restarts a part that dies, with back-off. One that cannot start stops them all."""
    children = [_Child(name, part, reloader) for name, part in parts.items()]
    reloader.on_hang_up += [child.hang_up for child in children]
    try:
        while not stop.is_set():
            for child in children:
                child.keep_running()
            stop.wait(0.2)
    finally:
        _stop([child.process for child in children if child.process])


@dataclass
class _Child:
    name: str
    part: Part
    reloader: Reloader
    process: BaseProcess | None = None
    start_at: float = 0
    pause: float = 0

    def keep_running(self) -> None:
        if self.process is None and time.monotonic() >= self.start_at:
            # Not the file's settings, which may be wrong just now.
            in_force, check = self.reloader.in_force, self.reloader.check
            context = multiprocessing.get_context("spawn")
            self.process = context.Process(
                target=_run, args=(self.name, self.part, in_force, check)
            )
            _start_shielded(self.process)
            self.start_at = time.monotonic()
            log.info("Started the %s (pid %d).", self.name, self.process.pid)
        elif self.process is not None and self.process.exitcode is not None:
            self._plan_restart(self.process.exitcode)

    def hang_up(self) -> None:
        if (process := self.process) and process.pid:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGHUP)

    def _plan_restart(self, code: int) -> None:
        if code == _MISCONFIGURED and not self.pause:
            raise OodguardError(f"The {self.name} could not start, for the reason above.")
        steady = time.monotonic() - self.start_at > _STEADY_SECONDS
        self.pause = 0.5 if steady else min(self.pause * 2 or 0.5, _LONGEST_PAUSE_SECONDS)
        log.error("The %s stopped (exit %d); restarting in %g s.", self.name, code, self.pause)
        self.process, self.start_at = None, time.monotonic() + self.pause


def _start_shielded(process: BaseProcess) -> None:
    """While a child imports, Ctrl-C would print a traceback and SIGHUP would kill it.

    It inherits that the one is ignored, and that the other waits for its `Reloader`.
    """
    with ExitStack() as restore:
        restore.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        if hasattr(signal, "SIGHUP"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        process.start()


def _run(name: str, part: Part, in_force: InForce, check: Check | None) -> None:
    log_to_stderr()
    if hasattr(os, "setsid"):
        os.setsid()  # Ctrl-C reaches the supervisor alone, which then stops each part once.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        with (
            workspace_for(in_force.settings) as workspace,
            Reloader(workspace, in_force, name, check=check, supervised=True).following(),
        ):
            part(workspace)
    except OodguardError as error:
        log.error("%s", error)
        sys.exit(1 if isinstance(error, UnavailableError) else _MISCONFIGURED)


def _stop_with_parent() -> None:
    """An orphan would hold its port against the next `serve`."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _stop(processes: list[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
