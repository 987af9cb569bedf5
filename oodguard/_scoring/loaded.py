"""The baselines that a process holds in memory."""

import time
from collections import deque
from dataclasses import dataclass, field

from oodguard._core.cache import Cache, bytes_of
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.kept import kept_briefly, kept_for_monitors, names
from oodguard._scoring.store import baselines
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._trace.errors import InputError

_MEGABYTE = 10**6
# Of `baseline.cache_megabytes`. What the monitors take from a baseline is the smaller part, but
# the slower to make again, so it has a place of its own with room to spare.
_REFERENCES_SHARE = 0.2
# Old versions are dropped and loaded again now and then. This often, apps are taking turns.
_MANY_RELOADS, _WITHIN_SECONDS = 30, 600

_baselines = Cache[tuple[str, int], tuple[str, FittedBaseline]](_MEGABYTE)  # Until `_resize`.


@dataclass
class _Reloads:
    digests: dict[str, str] = field(default_factory=dict)
    """By app, of the baseline that was loaded last."""
    times: deque[float] = field(default_factory=lambda: deque(maxlen=_MANY_RELOADS))

    def note(self, info: BaselineInfo) -> None:
        if self.digests.get(info.app) == info.digest:
            self.times.append(time.monotonic())
        self.digests[info.app] = info.digest

    @property
    def are_many(self) -> bool:
        full = len(self.times) == _MANY_RELOADS
        return full and time.monotonic() - self.times[0] < _WITHIN_SECONDS


_reloads = _Reloads()


def recall(info: BaselineInfo) -> FittedBaseline | None:
    # `forget` and an upgrade change a baseline in place, perhaps from another process.
    digest, fitted = _baselines.get((info.app, info.version)) or (None, None)
    return fitted if digest == info.digest else None


def keep(workspace: Workspace, info: BaselineInfo, fitted: FittedBaseline) -> None:
    _resize(workspace)
    names[fitted] = info.app, info.digest
    # A search of one prompt adds a quarter of the vectors, and one in cells a copy of them.
    searching = fitted.index.vectors.nbytes // (1 if len(fitted.index.centers) else 4)
    _baselines.put((info.app, info.version), (info.digest, fitted), bytes_of(fitted) + searching)
    _reloads.note(info)


def unload(info: BaselineInfo) -> None:
    _baselines.pop((info.app, info.version))
    kept_briefly.cache.clear()  # It may quote the members.


def unload_changed(workspace: Workspace) -> None:
    """Those that another process has changed, which an idle app would not come to load again."""
    with workspace.database.read() as connection:
        every = [i for app in apps.every(connection) for i in baselines.every(connection, app.name)]
    for info in every:
        if not recall(info):
            _baselines.pop((info.app, info.version))


def check_room(workspace: Workspace) -> int:
    """A job of the worker, which fails while the apps' baselines do not fit in memory."""
    _resize(workspace)
    if _reloads.are_many:
        raise InputError(
            "The apps' baselines do not all fit in memory, so some are loaded again and again, "
            f"which is slow. Raise baseline.cache_megabytes from "
            f"{workspace.settings.baseline.cache_megabytes:,}, or lower baseline.max_size."
        )
    return 0


def _resize(workspace: Workspace) -> None:
    room = workspace.settings.baseline.cache_megabytes * _MEGABYTE
    kept_for_monitors.cache.resize(round(room * _REFERENCES_SHARE))
    _baselines.resize(round(room * (1 - _REFERENCES_SHARE)))
