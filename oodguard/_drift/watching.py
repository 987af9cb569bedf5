"""The monitors' job: which apps need what, and when."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from oodguard._core.apps import each_app
from oodguard._core.leases import lease
from oodguard._core.rounds import Rounds
from oodguard._core.workspace import Workspace
from oodguard._drift import rating_monitors
from oodguard._drift.liveness import check_liveness
from oodguard._drift.monitoring import Unsaved, monitor_app, tracker_for
from oodguard._drift.store import needs
from oodguard._drift.store.needs import Needs
from oodguard._scoring.baselines import load_baseline

# How often the worker does each of these, for all apps together, so that the cost is the same for
# any number of them. With ten apps, a state is saved and ratings are read at every poll.
_SAVES_A_SECOND, _CLOCK_CHECKS_A_SECOND = 10, 3
# To read so few twice costs a second worker about as much as a lease, which is two commits.
_FEW_TRACES = 50


def run_monitors(workspace: Workspace, now: datetime | None = None) -> int:
    """One batch for each app, with nothing put off. Returns 0 when there was nothing to do."""
    steps = _steps(workspace, now or datetime.now(UTC), defaultdict(_Watch))
    return each_app(steps, lambda app: steps[app]())


@dataclass
class _Watch:
    """Of one app. The times are by the monotonic clock."""

    unsaved: Unsaved | None = None
    saved_at: float = -math.inf
    rated_at: float = -math.inf
    checked_at: float = -math.inf


@dataclass
class Monitors:
    """A job of the running worker. New traces are read at once, and news is saved at once."""

    _rounds: Rounds = field(default_factory=Rounds)
    _watches: defaultdict[str, _Watch] = field(default_factory=lambda: defaultdict(_Watch))

    def __call__(self, workspace: Workspace) -> int:
        return self._rounds.run(_steps(workspace, None, self._watches))


def _steps(
    workspace: Workspace, now: datetime | None, watches: defaultdict[str, _Watch]
) -> dict[str, Callable[[], int]]:
    """Only of the apps that have something due, which one query tells."""
    with workspace.database.read() as connection:
        every = needs.of_every_app(connection, now or datetime.now(UTC))
    clock, steps = time.monotonic(), dict[str, Callable[[], int]]()
    lately = clock - len(every) / _SAVES_A_SECOND
    for need in every:
        watch = watches[need.app.name]
        unsaved, due = watch.unsaved, list[_Part]()
        if need.waking or clock - watch.checked_at >= len(every) / _CLOCK_CHECKS_A_SECOND:
            due.append(_check_the_clock)
        must_save = watch.saved_at <= lately
        read_to = unsaved.progress.position if unsaved else need.saved_to
        if need.new_baseline or read_to < need.app.position or (unsaved and must_save):
            due.append(partial(_read_calls, must_save=must_save))
        if need.ratings and watch.rated_at <= lately:
            due.append(_read_ratings)
        if due:
            steps[need.app.name] = partial(_step, workspace, need, watch, now, due)
    return steps


_Part = Callable[[Workspace, Needs, _Watch, datetime], int]


def _step(
    workspace: Workspace, need: Needs, watch: _Watch, now: datetime | None, due: list[_Part]
) -> int:
    """A part that fails does not keep the others from alerting. Its error is raised after them."""
    done, problems = 0, []
    for part in due:
        try:
            done += part(workspace, need, watch, now or datetime.now(UTC))
        except Exception as error:
            problems.append(error)
    if problems:
        raise problems[0]
    return done


def _check_the_clock(workspace: Workspace, need: Needs, watch: _Watch, now: datetime) -> int:
    changed = check_liveness(workspace, need.app, now)
    watch.checked_at = time.monotonic()
    return changed


def _read_calls(
    workspace: Workspace, need: Needs, watch: _Watch, now: datetime, *, must_save: bool
) -> int:
    unsaved, watch.unsaved = watch.unsaved, None  # A batch that fails leaves it half changed.
    unread = need.app.position - (unsaved.progress.position if unsaved else need.saved_to)
    few = unread <= _FEW_TRACES and not need.new_baseline
    with nullcontext(True) if few else lease(workspace, f"monitors/{need.app.name}") as held:
        if not held:
            return 0
        done, watch.unsaved = monitor_app(
            workspace, need.app, now, unsaved, must_save=must_save or not few
        )
    if done and not watch.unsaved:
        watch.saved_at = time.monotonic()
    return done


def _read_ratings(workspace: Workspace, need: Needs, watch: _Watch, now: datetime) -> int:
    """They wait until their calls have been read and saved, so that comes first."""
    app = need.app
    done = _read_calls(workspace, need, watch, now, must_save=True) if watch.unsaved else 0
    with workspace.database.read() as connection:
        due = rating_monitors.has_work(connection, app)
    if due:
        tracker = tracker_for(workspace, load_baseline(workspace, app.name, app.baseline))
        with lease(workspace, f"monitors/{app.name}") as held:
            done += rating_monitors.monitor_ratings(workspace, tracker, now) if held else 0
    if due and done < rating_monitors.BATCH:
        watch.rated_at = time.monotonic()
    return done
