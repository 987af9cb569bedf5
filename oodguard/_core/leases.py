"""Doing a piece of work in one place, however many workers there are."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from oodguard._core.store import leases
from oodguard._core.workspace import Workspace
from oodguard._trace.errors import UnavailableError

# How long a dead holder keeps others waiting. A live one renews it three times a term.
_TERM = timedelta(seconds=30)
# Work that takes longer than this is presumed to hang, and its lease is left to run out.
_LONGEST_HOLD = timedelta(minutes=30)


@contextmanager
def lease(workspace: Workspace, name: str) -> Iterator[bool]:
    """Whether the caller has it. It is renewed until the block ends, so it lapses with a death.

    A lease only saves work. A worker that was frozen may wake without it, so what it guards must
    still be safe to do twice.
    """
    holder, ended = uuid.uuid4().hex, threading.Event()
    if not _take(workspace, name, holder):
        yield False
        return
    renewer = threading.Thread(target=_renew, args=(workspace, name, holder, ended), daemon=True)
    renewer.start()
    try:
        yield True
    finally:
        ended.set()
        renewer.join()
        with suppress(UnavailableError), workspace.database.write() as connection:
            leases.release(connection, name, holder)


def _take(workspace: Workspace, name: str, holder: str) -> bool:
    with workspace.database.write() as connection:
        now = datetime.now(UTC)
        return leases.take(connection, name, holder, now, now + _TERM)


def _renew(workspace: Workspace, name: str, holder: str, ended: threading.Event) -> None:
    give_up = time.monotonic() + _LONGEST_HOLD.total_seconds()
    while not ended.wait(_TERM.total_seconds() / 3) and time.monotonic() < give_up:
        with suppress(UnavailableError):
            _take(workspace, name, holder)
