"""Retention by age. Totals, reviewed cases and baselines stay."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from oodguard._admin.forget.copies import WITHOUT_TEXT
from oodguard._admin.store import erasure, expiry, quoting
from oodguard._core.apps import each_app
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._incidents.store import incidents
from oodguard._ingest.drops import record_expiry
from oodguard._ingest.store import drops, traces
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

# An old log that has just been loaded gets this long to be sampled for review and described.
GRACE = timedelta(days=1)
# It reads whole tables, and retention is stated in days.
_SWEEP_EVERY = timedelta(days=1)


class Retention:
    """A job of the worker. Each call does a bounded piece, and any number of workers may call."""

    def __init__(self) -> None:
        self._sweep: Iterator[None] = iter(())
        self._swept_at: datetime | None = None
        self._cleared: dict[str, expiry.Limits] = {}
        """By app. Each sweep forgets them, so a trace whose review was undone goes within a day."""
        self._days: float | None = None

    def __call__(self, workspace: Workspace, now: datetime | None = None) -> int:
        days, now = workspace.settings.privacy.retention_days, now or datetime.now(UTC)
        if days != self._days:  # A sweep must not go on under a limit that has been raised.
            self._days, self._swept_at, self._cleared = days, None, {}
            self._sweep = iter(())
        if days is None:
            return 0
        if next((1 for _ in self._sweep), 0):  # First, or each piece would ask every app again.
            return 1
        cutoff = now - timedelta(days=days)
        with workspace.database.read() as connection:
            names = [app.name for app in apps.every(connection)]
        done = each_app(names, partial(self._expire, workspace, expiry.Limits(cutoff, now - GRACE)))
        if done := done + _expire_loose_rows(workspace, cutoff):
            return done
        if self._swept_at is None or now - self._swept_at >= _SWEEP_EVERY:
            self._sweep, self._swept_at = _sweep(workspace, names, cutoff), now
            self._cleared.clear()
        return next((1 for _ in self._sweep), 0)

    def _expire(self, workspace: Workspace, limits: expiry.Limits, app: str) -> int:
        if (cleared := self._cleared.get(app)) and cleared > limits:  # The clock was set back.
            cleared = None
        if not (done := _expire_traces(workspace, app, limits, cleared)):
            self._cleared[app] = limits
        return done


def _expire_traces(
    workspace: Workspace, app: str, limits: expiry.Limits, cleared: expiry.Limits | None
) -> int:
    with workspace.database.read() as connection:
        read_to = monitor_states.progress(connection, app).position
        if not expiry.expired(connection, app, limits, read_to, cleared):
            return 0
    with workspace.database.write() as connection:
        erasure.lock(connection, app)  # Then look again: a trace may just have been reviewed.
        old = expiry.expired(connection, app, limits, read_to, cleared)
        # An item that nobody got to still sets the weight of those that were reviewed.
        items = [key for key, queued in old.items() if queued]
        for page in traces.pages_by_size(connection, items):
            expiry.drop_text(connection, assessments.by_keys(connection, page))
        expiry.anonymise(connection, items)
        record_expiry(connection, app, old)
        traces.delete(connection, old.keys() - set(items))
        # While there is traffic it replaces them, and dropping them daily would blind the monitor.
        if not traces.newest_time(connection, app, Period(limits.cutoff)):
            erasure.interrupt_monitors(connection, [app])
            erasure.drop_sketches(connection, [app])
    return len(old)


def _expire_loose_rows(workspace: Workspace, cutoff: datetime) -> int:
    with workspace.database.read() as connection:
        open_ = [f"oodguard/{i.app}/incident-{i.id}" for i in incidents.unresolved(connection)]
        old = expiry.loose_rows(connection, cutoff, open_)
    if not old:
        return 0
    with workspace.database.write() as connection:
        return expiry.delete_loose(connection, old)


def _compact_drops(workspace: Workspace, cutoff: datetime) -> int:
    with workspace.database.write() as connection:
        return drops.compact(connection, cutoff, expiry.PAGE)


def _sweep(workspace: Workspace, names: list[str], cutoff: datetime) -> Iterator[None]:
    """The work that reads whole tables, a piece at a time."""
    while _compact_drops(workspace, cutoff):
        yield
    for app in names:
        for documents, change in WITHOUT_TEXT.items():
            with workspace.database.write() as connection:
                erasure.rewrite(connection, documents, [app], change, before=cutoff, dry=False)
        yield
    with workspace.database.read() as connection:
        unused = quoting.quote_digests(connection)
    for app in names:
        position = 0
        while unused:
            with workspace.database.read() as connection:
                rows = quoting.after(connection, app, position)
            if not rows:
                break
            unused -= {digest for row in rows for digest in row.neighbors}
            position = rows[-1].position
            yield
    # One that came back into use meanwhile is stored again with the next trace that quotes it.
    with workspace.database.write() as connection:
        quoting.delete_quotes(connection, unused)
