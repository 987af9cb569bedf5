"""The order in which the monitors read an app's scored traces.

Live ones are read at once. Late ones, from a file or from a spool after an outage, may come in any
order: they are passed over until their stretch has been scored, and then read in order of time.
Deferred ones, which a sample of live traffic left out, are scored in order and read at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, Self

from sqlalchemy import Connection

from oodguard._core.batches import SAMPLE_BYTES, batches
from oodguard._core.store.apps import App
from oodguard._drift.monitors.arrivals import LATE_AFTER, note_arrivals
from oodguard._drift.store import monitor_states
from oodguard._drift.store.monitor_states import Arrival, Progress
from oodguard._ingest.store import deferred, pending

# A source that is always late never finishes its stretch, and must still page.
_LONGEST_WAIT = timedelta(minutes=10)
# Passing over a trace reads two times, so a step can pass over many more than it reads.
_PASSED_FOR_EACH_READ = 10


@dataclass(slots=True)
class Cursor:
    position: int
    """Every trace up to this one has been read."""
    ahead: int = 0
    """So has every live trace up to this one."""
    last_late: int = 0
    waiting_since: float | None = None
    stretch_end: int | None = None
    """The last position of the late stretch that is being read."""
    stretch_at: tuple[str, int] | None = None
    """The time and position of the last trace that was read of it."""

    @classmethod
    def of(cls, progress: Progress) -> Self:
        # `forget` moves the position past traces that can no longer be read.
        cursor = cls(**progress.arrivals.get("cursor", {}) | {"position": progress.position})
        cursor.ahead = max(cursor.ahead, cursor.position)
        return cursor

    def columns(self, arrivals: dict[str, Any]) -> dict[str, Any]:
        return {"position": self.position, "arrivals": arrivals | {"cursor": asdict(self)}}

    def has_work(self, connection: Connection, app: App, now: datetime) -> bool:
        return self.ahead < app.position or self._is_ready(connection, app, now)

    def take(
        self, connection: Connection, app: App, arrivals: dict[str, Any], most: int, now: datetime
    ) -> list[Arrival]:
        """Moves past the next traces to read, and gives them in order of time."""
        taken = self._take_live(connection, app, arrivals, most, now)
        if self._is_ready(connection, app, now):
            taken += self._take_late(connection, app, most, now)
        if self.last_late <= self.position:
            self.position, self.waiting_since, self.stretch_end = self.ahead, None, None
        return sorted(taken, key=lambda each: (each.time, each.position))

    def _take_live(
        self, connection: Connection, app: App, arrivals: dict[str, Any], most: int, now: datetime
    ) -> list[Arrival]:
        found = monitor_states.arrivals(
            connection, app.name, self.ahead, most * _PASSED_FOR_EACH_READ
        )
        live = [each for each in found if not is_late(each)]
        if len(live) > (most := _fitting(live, most)):
            live = live[:most]
            found = [each for each in found if each.position <= live[-1].position]
        times = ((each.time.timestamp(), each.received.timestamp()) for each in found)
        sampled = any(map(is_deferred, found)) or _deferred_wait(connection, app)
        note_arrivals(arrivals, times, sampled=sampled)
        # Positions that the app has reached and no row holds are those of deleted traces.
        self.ahead = found[-1].position if found else max(self.ahead, app.position)
        if late := [each.position for each in found if is_late(each)]:
            self.last_late, self.waiting_since = late[-1], self.waiting_since or now.timestamp()
        return live

    def _is_ready(self, connection: Connection, app: App, now: datetime) -> bool:
        if self.waiting_since is None:
            return False
        overdue = now.timestamp() - self.waiting_since >= _LONGEST_WAIT.total_seconds()
        if overdue or self.stretch_end is not None:
            return True
        return self.ahead >= app.position and not pending.has_waiting(connection, app.name)

    def _take_late(
        self, connection: Connection, app: App, most: int, now: datetime
    ) -> list[Arrival]:
        if self.stretch_end is None:
            self.stretch_end, self.stretch_at = self.last_late, None
        after = self.stretch_at and (datetime.fromisoformat(self.stretch_at[0]), self.stretch_at[1])
        positions = range(self.position + 1, self.stretch_end + 1)
        found = monitor_states.arrivals_by_time(connection, app.name, positions, after, most + 1)
        if len(found) > (most := _fitting(found, most)):
            self.stretch_at = (found[most - 1].time.isoformat(), found[most - 1].position)
        else:
            self.position = max(self.position, self.stretch_end)
            self.stretch_end, self.waiting_since = None, now.timestamp()
        return [*filter(is_late, found[:most])]


@dataclass(frozen=True, slots=True)
class Split:
    """How a batch stands while an app's live traffic is read in two parts: sample and deferred."""

    more_to_come: bool
    missed_by_sample: Mapping[str, int]
    """For a session of the batch that has calls in both, its earlier calls in the other part."""
    missed_by_deferred: Mapping[str, int]

    @classmethod
    def of(
        cls, connection: Connection, app: App, batch: Sequence[Arrival], *, lately: bool
    ) -> Self | None:
        """None if it is read whole. `lately` says that deferred traces have just been read."""
        left_out = {each.key for each in batch if is_deferred(each)}
        more = _deferred_wait(connection, app)
        if not (more or left_out or lately):
            return None
        drawn = {each.key for each in batch} - left_out
        sample, rest = (
            [
                (session, earlier)
                for session, earlier in deferred.earlier_calls(connection, app.name, keys).items()
                if not earlier.is_endless
            ]
            for keys in (drawn, left_out)
        )
        return cls(
            more,
            {session: earlier.deferred for session, earlier in sample},
            {session: earlier.calls - earlier.deferred for session, earlier in rest},
        )


def _fitting(found: Sequence[Arrival], most: int) -> int:
    """How many of the first a step may hold. It may take as many again of the other kind."""
    return len(next(batches(found, most, attrgetter("size"), SAMPLE_BYTES // 2), []))


def _deferred_wait(connection: Connection, app: App) -> bool:
    return pending.has_waiting(connection, app.name, ["deferred"])


def is_deferred(arrival: Arrival) -> bool:
    """A late trace is read with the other late ones, whichever of them were scored first."""
    return arrival.deferred and not is_late(arrival)


def is_late(arrival: Arrival) -> bool:
    return (arrival.received - arrival.time).total_seconds() > LATE_AFTER
