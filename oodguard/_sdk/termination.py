"""A last flush before SIGTERM ends the process, which it does with no `atexit`.

Only the default action is put off, and it is then taken. A handler of the application's own is
never wrapped or replaced, and the application still sees `SIG_DFL` where it has set none.
"""

# The public `signal` would turn `_Default` into the `SIG_DFL` that it passes for.
import _signal  # type: ignore[import-not-found]
import operator
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from oodguard._sdk.safety import shielded

Finish = Callable[[Callable[[], None]], None]
"""Does the last work, now or very soon, and then calls what it is given."""

_finish: Finish | None = None
_ending = False
_theirs: weakref.ref[object] | None = None
_forking = threading.local()


def before_sigterm(finish: Finish | None) -> None:
    """None puts the default back. Only the main thread can set a handler; others look on."""
    global _finish
    _finish = finish
    if finish:
        _take_over_the_default()
    else:
        _restore_the_default()


class _Default(int):
    """Zero, as `SIG_DFL` is, so that `signal.signal` and `signal.getsignal` report that.

    An application that passes a signal on to the handler before its own would otherwise take
    this one for a handler, and be killed by it.
    """

    installed = False

    def __call__(self, *_: object) -> None:
        global _ending
        if _ending:  # An init process and the process group often send one each.
            return
        _ending = True
        try:
            (_finish or operator.call)(_end)
        except Exception:  # No fault of ours may keep the process alive.
            _end()

    def __del__(self) -> None:
        if self.installed and not sys.is_finalizing():
            _take_over_the_default()


@shielded
def _take_over_the_default(_: object = None) -> None:
    global _theirs
    if _finish is None or _ending or sys.platform == "win32":
        return
    handler = _signal.getsignal(signal.SIGTERM)
    if callable(handler):
        # uvicorn ends by putting the default back and raising the signal again. Between the two
        # its handler is let go, which brings us back here.
        with suppress(TypeError):
            _theirs = weakref.ref(handler, _take_over_the_default)
    elif handler == signal.SIG_DFL and not _is_caught_outside_python():
        with suppress(ValueError):  # Not the main thread.
            _signal.signal(signal.SIGTERM, ours := _Default())
            ours.installed = True


def _restore_the_default() -> None:
    if type(_signal.getsignal(signal.SIGTERM)) is _Default:
        with suppress(ValueError):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _end() -> None:
    global _ending
    _restore_the_default()
    os.kill(os.getpid(), signal.SIGTERM)
    _ending = False  # A container's first process is not ended by the default action.
    _take_over_the_default()


def _is_caught_outside_python() -> bool:
    """Python does not know of a handler that an extension or an embedding server has set."""
    try:
        status = Path("/proc/self/status").read_bytes()
        return bool(int(status.partition(b"SigCgt:")[2].split()[0], 16) >> signal.SIGTERM - 1 & 1)
    except (OSError, IndexError):
        return False


def _before_fork() -> None:
    # Python forgets a signal that a child catches in its first instant, so it is held back.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork() -> None:
    if signal.SIGTERM not in vars(_forking).pop("mask", {signal.SIGTERM}):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _in_the_child() -> None:
    global _ending
    _ending = False
    before_sigterm(None)  # It has nothing to flush until it makes a call of its own.
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_the_child
    )
