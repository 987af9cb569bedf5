"""Packing the rows of 0.1.0 while oodguard runs, so that an upgrade need not wait for it."""

import logging
import time

from oodguard._admin.store import erasure, unpacked
from oodguard._core.leases import lease
from oodguard._core.store.database import Database
from oodguard._core.workspace import Workspace

log = logging.getLogger(__name__)

# As long as the rest that follows, so that live traffic keeps half of the time.
_TURN_SECONDS = 1
# A writer that waits for SQLite looks again this often.
_BETWEEN_PAGES_SECONDS = 0.1


def pack_old_rows(workspace: Workspace) -> int:
    """The worker's step. It always gives 0, so that `worker --once` does not stay for hours."""
    with workspace.database.read() as connection:
        if unpacked.last_key(connection) is None:
            return 0
    with lease(workspace, "packing") as held:
        end = time.monotonic() + _TURN_SECONDS
        while held and pack_page(workspace.database) and time.monotonic() < end:
            time.sleep(_BETWEEN_PAGES_SECONDS)
    return 0


def pack_page(database: Database) -> bool:
    """Says whether any may be left. A page that was broken off is done again, with no harm."""
    with database.read() as connection:
        if (last := unpacked.last_key(connection)) is None:
            return False
        page = unpacked.page_up_to(connection, last)
    for app, keys in page.items():
        with database.write() as connection:  # One for each, since writers lock apps in any order.
            erasure.lock(connection, app)
            unpacked.pack(connection, app, keys)
    first = min(map(min, page.values()), default=None)
    with database.write_moving_rows() as connection:
        unpacked.finish(connection, first, last)
    if first is None:
        log.info("The traces of the earlier release are all compressed.")
    return first is not None
