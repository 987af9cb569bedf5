"""Usual sessions, and the same ones with a fault, played to the real monitors."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, chain, count, islice

import numpy as np

from oodguard._core.scored import Scored
from oodguard._core.vectors import Embedder, Remembering
from oodguard._drift.drill.faults import Fault, Session, Stage
from oodguard._drift.drill.topics import TOPICS
from oodguard._drift.episodes.episodes import Change
from oodguard._drift.episodes.tracker import Tracker
from oodguard._drift.monitors.base import State
from oodguard._incidents.incident import Kind, Severity
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.records import Trace

# Usual sessions come first, since some monitors wait for a sound call.
_LEAD_IN = 30
# A replay goes on until this many sessions have had the fault, and for at least twice as many.
_HARMED = 150
# One in so many of a topic's prompts tell how near it is to the baseline.
_TOPIC_STRIDE = 21
# A fault cannot be expected to show in fewer sessions than this share.
_LEAST_EXPOSED = 0.1
# A few odd sessions, played over and over, raise a signal in the end. A fault is this much faster.
_SOONER = 3


@dataclass(frozen=True, slots=True)
class Alarm:
    """An incident as it ended up, and how long after the fault began it got that kind."""

    kind: Kind
    severity: Severity
    calls: int
    sessions: int


class Replay:
    """Sessions are played one after another, and again under new names if there are too few."""

    def __init__(
        self, tracker: Tracker, embedder: Embedder, pool: Sequence[Session], *, seed: int = 0
    ) -> None:
        self._tracker, self._pool, self._seed = tracker, pool, seed
        self._baseline, self._embedder = tracker.observer.baseline, Remembering(embedder)
        self._harmed: dict[Fault, list[list[Scored]]] = {}
        self._quiet = cache(lambda share: self._play(self.usual, share))

    @cached_property
    def usual(self) -> list[list[Scored]]:
        return self._score(self._pool)

    def applies(self, fault: Fault) -> bool:
        stage = self._stage()
        exposed = [
            any(fault.need.met_by(call, stage) for call in each)
            and fault.inject(each, stage) is not each
            for each in self._pool
        ]
        return sum(exposed) >= _LEAST_EXPOSED * len(exposed)

    def false_alarms(self, share: float) -> list[Alarm]:
        """What opens with no fault, in a replay as long as that share's."""
        return _alarms(*self._quiet(share))

    def alarms(self, fault: Fault, share: float) -> list[Alarm]:
        """Earliest first, with the fault in that share of the sessions."""
        if fault not in self._harmed:
            stage = self._stage()
            self._harmed = {fault: self._score([fault.inject(each, stage) for each in self._pool])}
        changes, ends = self._play(self._harmed[fault], share)
        quiet, quiet_ends = self._quiet(share)
        anyway = {s: _delay(c.row, quiet_ends) for c in reversed(quiet) for s in c.episode.signals}
        fired = {s: _delay(c.row, ends) for c in reversed(changes) for s in c.episode.signals}
        # A signal has not found the fault if it fires about as soon without it.
        found = {s for s, delay in fired.items() if 0 < _SOONER * delay < anyway.get(s, math.inf)}
        return _alarms([each for each in changes if each.episode.lead in found], ends)

    def _play(self, harmed: list[list[Scored]], share: float) -> tuple[list[Change], list[int]]:
        """The changes, and the row at which each session ends."""
        rng, length = np.random.default_rng(self._seed), sessions_played(share)
        is_harmed = chain([False] * _LEAD_IN, rng.random(length) < share)
        laps = ((lap, n) for lap in count() for n in rng.permutation(len(self._pool)))
        sessions = [
            [_renamed(call, lap) for call in (harmed if harm else self.usual)[n]]
            for harm, (lap, n) in zip(is_harmed, laps, strict=False)
        ]
        changes = self._tracker.read(State(), dict(enumerate(chain(*sessions))))
        return changes, [*accumulate(map(len, sessions))]

    def _score(self, sessions: Sequence[Session]) -> list[list[Scored]]:
        scored = iter(self._baseline.assess([*chain(*sessions)], self._embedder))
        return [[*islice(scored, len(session))] for session in sessions]

    def _stage(self) -> Stage:
        rng = np.random.default_rng(self._seed)
        return Stage(self._baseline, [*chain(*self._pool)], self._new_topic, rng)

    @cached_property
    def _new_topic(self) -> Sequence[str]:
        def nearness(prompts: Sequence[str]) -> float:
            vectors = self._embedder.embed(prompts[::_TOPIC_STRIDE])
            return float((vectors @ self._baseline.fit_vectors.T).max(axis=1).mean())

        return min(TOPICS, key=nearness)


def sessions_played(share: float) -> int:
    return max(math.ceil(_HARMED / share), 2 * _HARMED)


def held_out(baseline: FittedBaseline) -> list[Session]:
    """The baseline's sessions that no prompt is compared with."""
    rows, members = set(baseline.calibration_rows.tolist()), [*baseline.members]
    named = {members[row].session for row in rows} - {None}
    named -= {members[row].session for row in baseline.fit_rows}
    return sessions_of(t for row, t in enumerate(members) if row in rows or t.session in named)


def sessions_of(traces: Iterable[Trace]) -> list[Session]:
    sessions: dict[Hashable, list[Trace]] = {}
    for row, trace in enumerate(traces):
        sessions.setdefault(trace.session or row, []).append(trace)
    return [sorted(each, key=lambda call: len(call.history)) for each in sessions.values()]


def _renamed(scored: Scored, lap: int) -> Scored:
    """Under its own name and words, a call that is played again would be dropped as a retry.

    It loses its time, so the monitors assume a busy app's pace, at which they are slowest.
    """
    trace = scored.trace
    session = trace.session and f"{trace.session} {lap}"
    prompt = f"{trace.prompt} {lap}" if lap else trace.prompt
    return replace(scored, trace=replace(trace, session=session, prompt=prompt, time=None))


def _delay(row: int, ends: Sequence[int]) -> int:
    """In sessions since the fault began."""
    return bisect_left(ends, row) + 1 - _LEAD_IN


def _alarms(changes: Sequence[Change], ends: Sequence[int]) -> list[Alarm]:
    def since_the_fault() -> Iterator[Alarm]:
        for episode in {each.episode.number: each.episode for each in changes}.values():
            same = (episode.number, episode.kind)
            row = min(c.row for c in changes if (c.episode.number, c.episode.kind) == same)
            yield Alarm(episode.kind, episode.severity, row - ends[_LEAD_IN - 1], _delay(row, ends))

    return sorted(since_the_fault(), key=lambda alarm: alarm.calls)
