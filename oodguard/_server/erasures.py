"""`forget` runs in a process of its own, and cannot reach the caches of those that serve."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oodguard._core.workspace import Workspace
from oodguard._ingest.tombstones import erasures_so_far
from oodguard._scoring.loaded import unload_changed
from oodguard._trace.memo import clear_users_text

# An idle process then makes one more query a minute.
_LOOK_SECONDS = 60.0


@contextmanager
def clearing_caches(workspace: Workspace) -> Iterator[None]:
    """Meanwhile, this process lets go of the users' text in its caches after each `forget`."""
    stop = threading.Event()

    def follow() -> None:
        known = 0
        while not stop.wait(_LOOK_SECONDS):
            with suppress(Exception):  # Such as a database that is down. It is tried again.
                if (count := erasures_so_far(workspace)) != known:
                    unload_changed(workspace)
                    clear_users_text()
                    known = count

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
