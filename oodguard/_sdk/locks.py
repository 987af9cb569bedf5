"""A lock on an open file that never waits, and that ends with its process."""

import os
import sys
from contextlib import suppress

if sys.platform == "win32":
    import msvcrt

    # Windows locks are mandatory, so the locked byte lies far beyond any content.
    _LOCKED_BYTE = 2**30

    def try_lock(descriptor: int) -> bool:
        try:
            _change(descriptor, msvcrt.LK_NBLCK)
        except PermissionError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        _change(descriptor, msvcrt.LK_UNLCK)

    def _change(descriptor: int, mode: int) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, mode, 1)
        os.lseek(descriptor, 0, os.SEEK_SET)

else:
    import fcntl

    _NOW_OR_NEVER = fcntl.LOCK_EX | fcntl.LOCK_NB

    def try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, _NOW_OR_NEVER)
        except BlockingIOError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


_open_files: set[int] = set()


def open_private(path: os.PathLike[str], flags: int) -> int:
    """Opens a file that only its owner may read, and that no child process keeps."""
    descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)
    _open_files.add(descriptor)
    return descriptor


def disown(descriptor: int) -> None:
    _open_files.discard(descriptor)


def close(descriptor: int) -> None:
    if descriptor in _open_files:
        disown(descriptor)
        os.close(descriptor)


def _close_inherited() -> None:
    # A child that kept them would keep its parent's locks too, even after the parent's death.
    while _open_files:
        with suppress(OSError):
            os.close(_open_files.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
