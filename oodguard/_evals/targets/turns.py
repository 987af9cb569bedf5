"""How probes, second opinions and judges take turns at a target, and share its daily cap."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from oodguard._core.leases import lease
from oodguard._core.settings.settings import Settings
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._evals.targets.calls import Failure
from oodguard._evals.targets.opening import (
    NamedTarget,
    Share,
    find_target,
    left_today,
    open_runner,
)
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.store import pauses, spending
from oodguard._evals.targets.store.pauses import Pause
from oodguard._trace.errors import InputError

log = logging.getLogger(__name__)

Use = Literal["probes", "opinions", "judges", "guard"]
Work = Callable[[Runner], int]
"""Does one small batch, and returns 0 if there was none."""

# After a failure the target is tried again soon if that is cheap, and in any case the same day.
_REST, _LONGEST_REST = timedelta(minutes=1), timedelta(hours=3)
# The share of the daily cap that trying a broken target may use.
_CAP_FOR_FAILURES = 0.05
# The rest of the cap is released through the day, so that an incident at night is looked into too.
_FREE_AT_MIDNIGHT = 0.5


@dataclass(frozen=True, slots=True)
class Duty:
    """One thing that the worker asks a target for an app."""

    use: Use
    app: str
    target: str
    name: str = ""
    """Tells an app's duties of one use apart, as a judge's name does."""

    @property
    def key(self) -> str:
        return f"{self.use}/{self.name}" if self.name else self.use


def duties(settings: Settings) -> Iterator[Duty]:
    """All that the settings ask for."""
    yield from (Duty("probes", *each) for each in settings.probes.apps.items())
    yield from (Duty("opinions", *each) for each in settings.opinions.apps.items())
    for name, judge in settings.judges.items():
        yield from (Duty("judges", app, judge.target, name) for app in dict.fromkeys(judge.apps))


def shared_target(workspace: Workspace, name: str, use: Use) -> NamedTarget:
    """With the use's equal part of the cap. Guards have one from their first call of the day."""
    uses = {use, *(duty.use for duty in duties(workspace.settings) if duty.target == name)}
    with workspace.database.read() as connection:
        if spending.on(connection, name, datetime.now(UTC).date(), "guard").calls:
            uses.add("guard")
    return replace(find_target(workspace, name), share=Share(use, len(uses)))


def take_turn(
    workspace: Workspace, duty: Duty, work: Work, now: datetime, *, paced: bool = True
) -> int:
    """Returns what `work` does, or 0 if the duty rests or another worker has it.

    Unless `paced` is off, `work` also waits while it is ahead of the hour's part of the cap.
    """
    with lease(workspace, f"{duty.key}/{duty.app}") as held:
        # Read under the lease: the worker that had it may just have begun a rest.
        before = pause_of(workspace, duty)
        if not held or (before and now < (before.until or now)):
            return 0
        try:
            if paced and not is_within_pace(workspace, duty, now):
                return 0
            done, halted, spent = _work(workspace, duty, work)
            # The provider's own words come after the colon. They may quote a prompt.
            problem = halted.message.partition(": ")[0] if halted else None
            failing = halted is not None and halted.code != "capped"
        except InputError as error:
            done, problem, spent, failing = 0, str(error), 0, True
        # The first turn to fail may have spent much on calls that worked.
        rest = _rest_after(spent) if before and before.until else _REST
        until = max(now, datetime.now(UTC)) + rest if failing else None
        pause = Pause(storable_text(problem), until) if problem else None
        if pause != before:
            with workspace.database.write() as connection:
                pauses.save(connection, duty.app, duty.key, pause)
    if pause and not before:
        log.warning("App %r has paused its %s: %s", duty.app, duty.key, pause.problem)
    return done


def pause_of(workspace: Workspace, duty: Duty) -> Pause | None:
    with workspace.database.read() as connection:
        return pauses.find(connection, duty.app, duty.key)


def lift_pauses(workspace: Workspace, before: Settings) -> None:
    """A target that was mended in the settings is tried at once, and not after hours of rest."""
    now, old = workspace.settings, set(duties(before))
    for duty in duties(now):
        if duty not in old or now.targets.get(duty.target) != before.targets.get(duty.target):
            with workspace.database.write() as connection:
                pauses.save(connection, duty.app, duty.key, None)


def is_within_pace(workspace: Workspace, duty: Duty, now: datetime) -> bool:
    return calls_to_spare(workspace, duty, now) >= 0


def calls_to_spare(workspace: Workspace, duty: Duty, now: datetime) -> float:
    """About how many the duty may make before the next hour, if they are like today's so far."""
    target = shared_target(workspace, duty.target, duty.use)
    held_back = (1 - _FREE_AT_MIDNIGHT) * (1 - (now.hour + 1) / 24)
    left, limit = left_today(workspace, target), target.limit
    tokens_a_call = max(limit.tokens - left.tokens, 1) / max(limit.calls - left.calls, 1)
    by_tokens = (left.tokens - held_back * limit.tokens) / tokens_a_call
    alike = sum((d.use, d.target) == (duty.use, duty.target) for d in duties(workspace.settings))
    return min(left.calls - held_back * limit.calls, by_tokens) / max(alike, 1)


def _work(workspace: Workspace, duty: Duty, work: Work) -> tuple[int, Failure | None, float]:
    """How much was done, what halted it, and the part of its share that it took."""
    target = shared_target(workspace, duty.target, duty.use)
    before = left_today(workspace, target)
    with open_runner(workspace, target) as runner:
        done = work(runner)
    after, limit = left_today(workspace, target), target.limit
    calls, tokens = before.calls - after.calls, before.tokens - after.tokens
    return done, runner.halted, max(calls / max(limit.calls, 1), tokens / max(limit.tokens, 1))


def _rest_after(spent: float) -> timedelta:
    """Long enough that a target which keeps failing takes only a little of the day's cap."""
    return max(_REST, min(timedelta(days=spent / _CAP_FOR_FAILURES), _LONGEST_REST))
