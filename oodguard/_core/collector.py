"""Keeping Python's garbage collector out of a batch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A batch's many small objects are freed at its end, so to walk them sooner finds nothing.

    It holds for the whole process, so it is not for code that runs in the watched application.
    A higher threshold would not do: cycles that hold a request's body would then pile up.
    """
    if not gc.isenabled():  # Whoever paused it ends the pause, so threads cannot prolong one.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
