"""A provisional baseline takes in incident-free traffic until it covers a week, then settles.

Each step is a new version, so stored scores keep their baseline and a step can be rolled back.
"""

import heapq
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import chain, pairwise
from statistics import median_low

from scipy.special import bdtrc
from sqlalchemy import Connection

from oodguard._core import periods
from oodguard._core.apps import each_app
from oodguard._core.batches import Pool
from oodguard._core.leases import lease
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._incidents import incident
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import incidents
from oodguard._ingest.store import totals, traces
from oodguard._ingest.store.totals import hour_of
from oodguard._scoring import baselines, sampling
from oodguard._scoring.baselines import StoredBaseline
from oodguard._scoring.conformal.drawing import uniform
from oodguard._scoring.conformal.refitting import Recalling, Recipe
from oodguard._scoring.store import assessments, history
from oodguard._scoring.store import baselines as stored_baselines
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._scoring.store.history import ScoredCall
from oodguard._trace.errors import ConflictError
from oodguard._trace.records import Period, Trace

log = logging.getLogger(__name__)

_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
# A call waits for so many later calls and so much time, by either pair. Nearly every alarm opens
# within 2,000 calls, and a quiet app's take less evidence.
_HELD_BACK = ((2_000, _HOUR), (500, _DAY))
_SLOWEST_ALARM = _HELD_BACK[0][0]
# Calls. An onset is an estimate, and may be this late.
_ONSET_ERROR = 300
# A step takes this many times the traces or the time, so that a week takes a handful of fits.
_MORE_TRACES, _MORE_TIME = 2, 3
# The stream is read again once it is this much longer, which bounds all reading by the last.
_READ_AGAIN = 1.03
_CALLS_THAT_TELL_THE_TIME = 100

# A week has 168 hours, of which hardly any should look odd by chance.
_LEVEL = 0.001
# With fewer, an hour's flag rate says nothing.
_LEAST_CALLS = 5
# An hour of a rhythm may have this many times the share of flags that it had at first.
_SLACK = 1.5
# The hours at a rhythm's edges look odd on some days only.
_LEAST_EXPLAINED = 0.9


class Growth:
    """A job of the worker. Any number of workers may run it."""

    def __init__(self) -> None:
        self._read_to: dict[str, int] = {}

    def __call__(self, workspace: Workspace) -> int:
        if not workspace.settings.privacy.keep_text:
            return 0
        with workspace.database.read() as connection:
            active = [stored_baselines.find(connection, a.name) for a in apps.every(connection)]
        growing = {info.app: info for info in active if info and info.provisional}
        return each_app(growing, lambda app: self._step(workspace, growing[app]))

    def _step(self, workspace: Workspace, info: BaselineInfo) -> bool:
        with workspace.database.read() as connection:
            app = apps.find(connection, info.app)
            read = monitor_states.progress(connection, info.app)
            vetting = _Vetting.of(connection, info, read.position)
        if app and (app.previous_baseline or 0) > info.version:  # Rolled back to, under 0.1.0.
            return _settle(workspace, info)
        caught_up = app and app.position - read.position <= _SLOWEST_ALARM
        if not caught_up or read.baseline != info.version or vetting.open_faults:
            return False
        if read.position <= _READ_AGAIN * self._read_to.get(info.app, 0):
            return False
        with lease(workspace, f"growth/{info.app}") as held, suppress(ConflictError):
            if held:
                old = baselines.load_baseline(workspace, info.app, info.version)
                grown = _grow(workspace, old, vetting)
                self._read_to[info.app] = read.position
                return grown
        return False


@dataclass(frozen=True, slots=True)
class _Vetting:
    """Which of an app's calls may be taken for usual."""

    read: int
    """The position that the monitors have reached."""
    now: datetime
    """By the traces' own clock."""
    faults: list[Incident] = field(default_factory=list)
    rhythms: list[Incident] = field(default_factory=list)
    """Tickets that only show the time of day."""
    odd_hours: set[datetime] = field(default_factory=set)

    @classmethod
    def of(cls, connection: Connection, info: BaselineInfo, read: int) -> "_Vetting":
        times = assessments.times_after(connection, info.app, 0, _CALLS_THAT_TELL_THE_TIME)
        now = min(median_low(times), datetime.now(UTC)) if times else info.created_at
        every = incidents.during(connection, info.app, Period())
        # A measure's ticket, such as latency's, leaves the prompts and the replies as usual.
        kinds = (*incident.PRECEDENCE, *incident.RATED_KINDS)
        known = [each for each in every if each.onset_row and each.kind in kinds]
        if not known:
            return cls(read, now)
        rhythm = DailyRhythm(totals.by_hour(connection, info.app, Period()), info.flag_rate)
        rhythms = [each for each in known if rhythm.explains(each)]
        faults = [each for each in known if each not in rhythms]
        return cls(read, now, faults, rhythms, rhythm.exceptions if rhythms else set())

    @property
    def open_faults(self) -> bool:
        """A new version restarts the monitors, and might pass over what they have found."""
        return any(not each.resolved_at for each in self.faults)

    def is_in_a_fault(self, time: datetime | None, position: int | None) -> bool:
        return any(incident.covers(each, time, position) for each in self.faults)

    def passed(self, connection: Connection, app: str) -> Iterator[ScoredCall]:
        doubtful = [*self._before_onsets(connection, app)]
        for call in history.calls(connection, app, self.read):
            later, age = self.read - call.position, self.now - call.time
            if (
                any(later >= calls and age >= time for calls, time in _HELD_BACK)
                and not self.is_in_a_fault(call.time, call.position)
                and not any(call.position in rows for rows in doubtful)
                and totals.hour_of(call.time) not in self.odd_hours
            ):
                yield call

    def _before_onsets(self, connection: Connection, app: str) -> Iterator[range]:
        """The monitors cannot place an onset before the row at which a new version began."""
        starts = history.first_of_each_version(connection, app)[1:] if self.faults else []
        for onset in (each.onset_row or 0 for each in self.faults):
            restarted = [start for start in starts if abs(onset - start) <= _ONSET_ERROR]
            first = min(restarted) - _SLOWEST_ALARM if restarted else onset - _ONSET_ERROR
            yield range(first, onset)


def _grow(workspace: Workspace, old: StoredBaseline, vetting: _Vetting) -> bool:
    app, members = old.info.app, [*old.fitted.members]
    kept = [each for each in members if not vetting.is_in_a_fault(each.time, None)]
    if len(kept) == len(members) and _time_covered(members) >= _WEEK:
        return _settle(workspace, old.info)
    names = {*map(_name, kept)}
    with workspace.database.read() as connection:
        # The members take part for themselves, since retention may have deleted their traces.
        others = (call for call in vetting.passed(connection, app) if _name(call) not in names)
        pool: Iterator[Trace | ScoredCall] = chain(kept, others)
        drawn = uniform(pool, _room(workspace, members), _name)
        if not _is_worth_a_fit(members, drawn, new_hours=bool(vetting.rhythms)):
            return False
        drawn.sort(key=_time)
        span = Period(drawn[0].time, drawn[-1].time)
        source = f"incident-free traffic {periods.describe(span)}"
        stored = traces.each(connection, [c.key for c in drawn if isinstance(c, ScoredCall)])
        own = (each for each in drawn if isinstance(each, Trace))
        calls = heapq.merge(own, (each.trace for each in stored), key=_time)
        taken = sampling.sample(workspace, calls, source, _name)
    embedder = baselines.embedder_for(workspace, old)
    fitted = baselines.fit_sample(
        workspace, taken, Recalling(Recipe.of(old.fitted), lambda: embedder)
    )

    def nothing_has_happened(connection: Connection) -> bool:
        faults = _Vetting.of(connection, old.info, vetting.read).faults
        same = [each.id for each in faults] == [each.id for each in vetting.faults]
        return same and stored_baselines.find(connection, app) == old.info

    provisional = _time_covered(drawn) < _WEEK
    new = baselines.save(
        workspace, app, fitted, source, provisional=provisional, only_if=nothing_has_happened
    )
    log.info("App %r now has baseline %d, from %s.", app, new.version, source)
    return True


def _room(workspace: Workspace, members: Sequence[Trace]) -> int:
    """How many such traces a baseline can keep. A full one would else look small at every step."""
    most, pool = workspace.settings.baseline, Pool()
    for member in members:
        pool.add(member)
    fitting = int(len(members) * most.max_megabytes * 1e6 / pool.size)
    return min(most.max_size, max(fitting, len(members)))


def _settle(workspace: Workspace, info: BaselineInfo) -> bool:
    with workspace.database.write() as connection:
        stored_baselines.settle(connection, info.app, info.version)
    return True


def _is_worth_a_fit(
    old: Sequence[Trace], new: Sequence[Trace | ScoredCall], *, new_hours: bool
) -> bool:
    """`new_hours` makes it enough that the new traces are from other hours of the day."""
    size, covered = sum(each.status == "ok" for each in new), _time_covered(new)
    return size >= len(old) / 2 and (
        size >= _MORE_TRACES * len(old)
        or covered >= min(max(_MORE_TIME * _time_covered(old), _HOUR), _WEEK)
        or (new_hours and not {_time(t).hour for t in new} <= {_time(t).hour for t in old})
    )


def _time_covered(calls: Sequence[Trace | ScoredCall]) -> timedelta:
    """A gap counts for a day at most, so that neither a long incident nor a wrong clock does."""
    gaps = (later - earlier for earlier, later in pairwise(sorted(map(_time, calls))))
    return sum((min(gap, _DAY) for gap in gaps), timedelta())


def _time(call: Trace | ScoredCall) -> datetime:
    assert call.time, "a stored trace has a time"
    return call.time


def _name(call: Trace | ScoredCall) -> str:
    return f"{call.id} {call.time}"


@dataclass(frozen=True, slots=True)
class _Hour:
    start: datetime
    calls: int
    flagged: int

    def exceeds(self, share: float) -> bool:
        chance = bdtrc(self.flagged - 1, self.calls, min(share, 1.0)) if self.flagged else 1.0
        return bool(chance < _LEVEL)


class DailyRhythm:
    """Tells a ticket that only says that a young baseline has not seen the whole day yet.

    A baseline from one morning finds the night's prompts new. That is a rhythm, and no change, if
    it was so the first time that those hours were seen, went away, and was so again the next time.
    """

    def __init__(self, totals: Mapping[datetime, Counter[str]], flag_rate: float) -> None:
        """From the app's hourly totals, oldest first, and the promise of its baseline."""
        hours = [_Hour(start, n["scored"], n["flagged"]) for start, n in totals.items()]
        hours = [hour for hour in hours if hour.calls >= _LEAST_CALLS]
        self._odd = [hour for hour in hours if hour.exceeds(flag_rate)]
        by_clock = defaultdict(list)
        for hour in hours:
            by_clock[hour.start.hour].append(hour)
        shares = {
            clock: _SLACK * max(hour.flagged / hour.calls for hour in days[:2])
            for clock, days in by_clock.items()
            if len(days) > 1 and _went_and_came_back(days[0], days[1], hours, flag_rate)
        }
        self.exceptions = {
            hour.start
            for hour in self._odd
            if hour.start.hour not in shares or hour.exceeds(shares[hour.start.hour])
        }
        """The odd hours that are no part of it."""

    def explains(self, incident: Incident) -> bool:
        if (incident.kind, incident.severity) != ("input_drift", "ticket"):
            return False
        first, end = hour_of(incident.onset), incident.resolved_at
        odd = [hour for hour in self._odd if first <= hour.start <= (end or hour.start)]
        explained = sum(hour.flagged for hour in odd if hour.start not in self.exceptions)
        return explained > _LEAST_EXPLAINED * sum(hour.flagged for hour in odd)


def _went_and_came_back(first: _Hour, second: _Hour, hours: list[_Hour], flag_rate: float) -> bool:
    if not (first.exceeds(flag_rate) and second.exceeds(flag_rate)):
        return False
    share = min(hour.flagged / hour.calls for hour in (first, second))
    return any(
        # Usual, and with calls enough to have shown the change.
        not hour.exceeds(flag_rate) and bdtrc(hour.flagged, hour.calls, share) > 1 - _LEVEL
        for hour in hours
        if first.start < hour.start < second.start
    )
