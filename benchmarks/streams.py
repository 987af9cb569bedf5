"""Long streams for the monitors, resampled from scored text that a baseline has not seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from benchmarks.data import cached_embedder
from oodguard._core.scored import Scored
from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.observer import Observer
from oodguard._drift.monitors.rhythm import DAY, MONTH, WEEK
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.measures.table import Floats, Ints, Mask
from oodguard._trace.records import Trace

CALLS_A_MONTH = 1_000_000
START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()

_SWING = 0.6
_IN_A_SESSION, _RETRIED, _STORMS, _STORM_SIZE = 0.3, 0.03, 2e-4, 300
_SECONDS_A_TURN, _SECONDS_A_RETRY = 40, 2


@dataclass(frozen=True, slots=True)
class Setting:
    """A baseline with its engine, and usual traffic that it has not seen."""

    name: str
    observer: Observer
    engine: MonitorEngine
    pool: Sequence[Scored]
    nightly: Mask
    """Which of the pool is of the kind that is commoner at night."""
    nightly_share: float

    @classmethod
    def build(
        cls,
        name: str,
        traces: Sequence[Trace],
        size: int,
        nightly: Callable[[Trace], bool],
        rng: np.random.Generator,
        most_in_pool: int = 4_000,
    ) -> "Setting":
        """The baseline is a week of the same rhythm that the quiet stream will have."""
        shuffled = [traces[row] for row in rng.permutation(len(traces))]
        kinds = [[t for t in shuffled if nightly(t) == night] for night in (False, True)]
        share = len(kinds[1]) / len(traces)
        times, nights = _schedule(size, 0, WEEK, share, rng)
        members = [
            replace(kinds[night].pop(0), time=datetime.fromtimestamp(time - WEEK, UTC))
            for time, night in zip(times.tolist(), nights.tolist(), strict=True)
        ]
        taken = {member.prompt for member in members}
        rest = [trace for trace in reversed(shuffled) if trace.prompt not in taken][:most_in_pool]
        observer = Observer(fit_baseline(members, cached_embedder()))
        pool = observer.baseline.assess(rest, cached_embedder())
        marks = np.array([*map(nightly, rest)])
        return cls(name, observer, MonitorEngine(observer.usual), pool, marks, share)

    def score(self, traces: Sequence[Trace]) -> list[Scored]:
        return self.observer.baseline.assess(traces, cached_embedder())

    def observe(self, scored: Sequence[Scored]) -> Observations:
        return self.observer.observe(scored, range(1, len(scored) + 1))

    def quiet_days(
        self, days: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Observations]]:
        """Usual traffic with a daily rhythm, sessions, retries and storms, a day at a time.

        Gives the rows of the pool too. As a worst case, a session's turns all score alike.
        """
        seen, calls = self.observe(self.pool), round(CALLS_A_MONTH * DAY / MONTH)
        kinds = [np.flatnonzero(self.nightly == night) for night in (False, True)]
        for day in range(days):
            kind = rng.random(calls)
            in_session = kind < _IN_A_SESSION
            repeats = np.where(in_session | (kind > 1 - _RETRIED), rng.integers(2, 7, calls), 1)
            repeats[kind > 1 - _STORMS] = _STORM_SIZE
            unit = np.repeat(np.arange(calls), repeats)[:calls]
            count = int(unit[-1]) + 1
            starts, nights = _schedule(count, day * DAY, DAY, self.nightly_share, rng)
            picks = np.where(nights, *(rng.choice(k, count) for k in kinds[::-1]))
            turn = np.arange(calls) - np.searchsorted(unit, unit)
            talk = in_session[unit]
            times = starts[unit] + turn * np.where(talk, _SECONDS_A_TURN, _SECONDS_A_RETRY)
            key, order = _keys(count, rng)[unit], np.argsort(times)
            chosen = picks[unit][order]
            yield (
                chosen,
                replace(
                    seen[chosen],
                    rows=day * calls + np.arange(1, calls + 1),
                    times=times[order],
                    sessions=np.where(talk, key, 0)[order],
                    prompts=np.where(talk, _keys(calls, rng), key)[order],
                ),
            )


def in_order(seen: Observations, picks: Ints, rng: np.random.Generator) -> Observations:
    """The picked calls as a stream of independent ones, at a million calls a month."""
    rows = np.arange(1, len(picks) + 1)
    times = START + rng.uniform(0, WEEK) + rows * MONTH / CALLS_A_MONTH
    return replace(seen[picks], rows=rows, times=times, prompts=_keys(len(picks), rng))


def _schedule(
    count: int, start: float, span: float, share: float, rng: np.random.Generator
) -> tuple[Floats, Mask]:
    """Times, four times as dense at noon as at midnight, and which are of the nightly kind."""
    times = rng.uniform(start, start + span, 3 * count)
    night = _SWING * np.cos(2 * np.pi * times / DAY)
    kept = np.flatnonzero(rng.random(len(times)) < (1 - night) / (1 + _SWING))[:count]
    weight = share * (1 + night[kept])
    return START + times[kept], rng.random(count) < weight / (
        weight + (1 - share) * (1 - night[kept])
    )


def _keys(count: int, rng: np.random.Generator) -> Ints:
    # A resampled text stands for a new prompt. With its own key it would be dropped as a retry.
    return rng.integers(1, 2**48, count)
