"""Apps' turns in a job of the running worker, where none may hold up the others."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from oodguard._trace.errors import OodguardError

# A step that takes longer than the worker's poll goes on beside the next apps' steps.
_PATIENCE_SECONDS = 1
# Each may hold a batch in memory, and a connection.
_MOST_AT_ONCE = 4
# As for a whole job: when it is said to hang, and the longest rest after failures.
_HANGS_AFTER_SECONDS, _LONGEST_REST_SECONDS = 300, 30


class AppsFailedError(OodguardError):
    """Some apps' steps fail, which is no reason for the job to rest."""

    def __init__(self, problems: Mapping[str, BaseException], done: int) -> None:
        (app, error), *others = sorted(problems.items())
        expected = isinstance(error, OodguardError)
        cause = str(error) if expected else f"{type(error).__name__}: see the worker's log"
        super().__init__(f"In app '{app}'{f' and {len(others)} more' * bool(others)}: {cause}")
        self.__cause__, self.done = error, done


class _Turn(threading.Thread):
    def __init__(self, step: Callable[[], int]) -> None:
        super().__init__(daemon=True)
        self._step, self.began = step, time.monotonic()
        self.outcome: int | Exception = 0

    def run(self) -> None:
        try:
            self.outcome = self._step()
        except Exception as error:
            self.outcome = error


@dataclass(frozen=True, slots=True)
class _Trouble:
    error: Exception
    rest: float
    until: float


@dataclass
class Rounds:
    """A slow step is left running, and an app whose step fails rests by itself."""

    _running: dict[str, _Turn] = field(default_factory=dict)
    _troubles: dict[str, _Trouble] = field(default_factory=dict)

    def run(self, steps: Mapping[str, Callable[[], int]]) -> int:
        """Returns the sum of the steps that have ended. Raises while any app is in trouble."""
        done, now = self._collect(), time.monotonic()
        resting = {app for app, trouble in self._troubles.items() if now < trouble.until}
        known = resting | steps.keys() | self._running.keys()
        self._troubles = {app: each for app, each in self._troubles.items() if app in known}
        for app, step in steps.items():
            if app not in resting and app not in self._running:
                while len(self._running) >= _MOST_AT_ONCE:
                    time.sleep(_PATIENCE_SECONDS / 10)
                    done += self._collect()
                turn = self._running[app] = _Turn(step)
                turn.start()
                turn.join(_PATIENCE_SECONDS)
                done += self._collect()
        problems = {app: trouble.error for app, trouble in self._troubles.items()}
        for app, turn in self._running.items():
            if now - turn.began > _HANGS_AFTER_SECONDS:
                problems[app] = OodguardError("a step has been running for minutes.")
        if problems:
            raise AppsFailedError(problems, done)
        return done

    def _collect(self) -> int:
        done = 0
        for app in [app for app, turn in self._running.items() if not turn.is_alive()]:
            outcome, before = self._running.pop(app).outcome, self._troubles.pop(app, None)
            if isinstance(outcome, Exception):
                rest = min(2 * before.rest, _LONGEST_REST_SECONDS) if before else _PATIENCE_SECONDS
                self._troubles[app] = _Trouble(outcome, rest, time.monotonic() + rest)
            else:
                done += outcome
        return done
