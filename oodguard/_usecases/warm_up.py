"""A first, provisional baseline for an app that has traffic and no baseline."""

import logging
from contextlib import suppress
from itertools import islice

from oodguard._errors import ConflictError, InputError
from oodguard._records import Period
from oodguard._store import apps, pending, traces
from oodguard._store import baselines as stored_baselines
from oodguard._usecases import baselines
from oodguard._usecases.leases import lease
from oodguard._usecases.workspace import Workspace

log = logging.getLogger(__name__)


class WarmUp:
    """A job of the worker. It fits each app at most once: nothing re-baselines by itself."""

    def __init__(self) -> None:
        # Traffic that could not make a baseline is not tried again until it has doubled.
        self._needed: dict[str, int] = {}

    def __call__(self, workspace: Workspace) -> int:
        with workspace.database.read() as connection:
            waiting = {
                app.name: pending.backlog(connection, app.name).waiting
                for app in apps.every(connection)
                if not stored_baselines.latest_version(connection, app.name)
            }
        return sum(self._fit_if_ready(workspace, app, count) for app, count in waiting.items())

    def _fit_if_ready(self, workspace: Workspace, app: str, waiting: int) -> bool:
        needed = self._needed.get(app, workspace.settings.baseline.warm_up)
        if waiting < needed:
            return False
        with lease(workspace, f"warm_up/{app}") as held:
            if held:
                self._fit(workspace, app, needed)
        return held

    def _fit(self, workspace: Workspace, app: str, needed: int) -> None:
        with workspace.database.read() as connection:
            if stored_baselines.latest_version(connection, app):
                return  # Another worker has fitted it since we looked.
            earliest = islice(traces.stream(connection, app, Period()), needed)
            source = f"the first {needed:,} traces"
            taken = baselines.sample(workspace, (stored.trace for stored in earliest), source)
        workspace.embedder  # noqa: B018  A model that will not load is no fault of the traffic.
        try:
            with suppress(ConflictError):
                baselines.fit(workspace, app, taken, provisional=True)
                log.info("App %r now has a provisional baseline, from %s.", app, source)
        except InputError as error:
            self._needed[app] = needed * 2
            log.warning("App %r needs more traffic for a first baseline: %s", app, error)
