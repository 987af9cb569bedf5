"""The latency monitor on real replies with simulated times: quiet days, and a tripling."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from statistics import median

import numpy as np

from benchmarks.data import cached_embedder
from benchmarks.monitors import models, zeroeval
from benchmarks.streams import CALLS_A_MONTH, START, in_order
from benchmarks.table import Row, print_table
from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.observer import Observer
from oodguard._drift.monitors.rhythm import DAY, HOUR, WEEK
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.measures.table import Floats, Table
from oodguard._scoring.text.words import estimated_tokens
from oodguard._trace.records import Trace

BASELINE, LEAD_IN, CHANGED = 600, 500, 2_000


@dataclass(frozen=True)
class Provider:
    swing: float
    """The busiest hour's latency over the quietest's."""
    jitter: float
    """The standard deviation of the log of latency. One call in fifty also stalls tenfold."""
    covered: float
    """The seconds that the baseline covers, from the quietest hour on."""
    cached: float = 0.0
    """The share of calls that a cache answers in a twentieth of the time."""

    def __str__(self) -> str:
        cache = f", {self.cached:.0%} cached" if self.cached else ""
        covered = "a week" if self.covered == WEEK else "the quietest hour"
        return f"Swing {self.swing:g}x, jitter {self.jitter}{cache}, baseline of {covered}"

    def log_factors(self, times: Floats, rng: np.random.Generator) -> Floats:
        load = np.log(self.swing) * (1 - np.cos(2 * np.pi * times / DAY)) / 2
        stalled, cached = rng.random((2, len(times))) < [[0.02], [self.cached]]
        luck = rng.normal(0, self.jitter, len(times)) + np.log(10) * stalled - np.log(20) * cached
        return np.asarray(load + luck)


PROVIDERS = (
    Provider(2, 0.25, WEEK),
    Provider(3, 0.5, WEEK),
    Provider(2, 0.25, WEEK, cached=0.3),
    Provider(2, 0.25, HOUR),
    Provider(2, 0.5, HOUR),
)


def taking(trace: Trace, log_factor: float = 0.0) -> Trace:
    """0.4 s to the first token, and 60 tokens a second."""
    seconds = 0.4 + estimated_tokens(trace.reasoning, trace.answer) / 60
    return replace(trace, latency=float(seconds * np.exp(log_factor)))


def rows_for(provider: Provider, traces: list[Trace], days: int, runs: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    times = START + np.sort(rng.uniform(0, provider.covered, BASELINE))
    members = [
        replace(taking(trace, factor), time=datetime.fromtimestamp(time, UTC))
        for trace, time, factor in zip(
            traces, times, provider.log_factors(times, rng), strict=False
        )
    ]
    observer = Observer(fit_baseline(members, cached_embedder()))
    hours = (datetime.fromtimestamp(START + (n % 24 + 0.5) * HOUR, UTC) for n in count())
    unseen = [replace(taking(t), time=next(hours)) for t in traces[BASELINE:]]
    pool = observer.baseline.assess(unseen, cached_embedder())
    seen, engine = observer.observe(pool, range(len(pool))), MonitorEngine(observer.usual)

    def stream(slowing: Floats) -> Observations:
        """Only latency is watched, and its ratio is a log, to which a call's factor adds."""
        calls = in_order(seen, np.zeros(len(slowing), np.int64), rng)
        picks = 24 * rng.integers(len(seen) // 24, size=len(calls)) + calls.times % DAY // HOUR
        like = seen[picks.astype(np.int64)]
        calls = replace(calls, topics=like.topics, columns=like.columns)
        ratios = calls.columns["latency_ratio"] + provider.log_factors(calls.times, rng) + slowing
        columns = {"latency_ratio": ratios, "axis.task": calls.columns["axis.task"].clip(max=1)}
        return replace(calls, columns=Table(columns, np.arange(len(calls))))

    def openings(slowing: Floats) -> list[int]:
        changes = (each for each in engine.update({}, stream(slowing)) if each.event == "opened")
        return [each.row for each in changes if each.episode.kind == "latency_drift"]

    false = sum(len(openings(np.zeros(CALLS_A_MONTH // 30))) for _ in range(days))
    yield Row(f"{provider}: {days} quiet days", f"{false} incidents", "0", not false)
    tripled = [openings(np.repeat([0, np.log(3)], [LEAD_IN, CHANGED])) for _ in range(runs)]
    delays = [found[0] - LEAD_IN if found else np.inf for found in tripled]
    yield Row(
        f"{provider}: tripled at a random hour",
        f"median {median(delays):.0f} calls; within 100 in {sum(d <= 100 for d in delays)}, and "
        f"one incident in {sum(len(found) == 1 for found in tripled)} of {runs} runs",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30, help="quiet ones, for each provider")
    parser.add_argument("--runs", type=int, default=40, help="of the tripling")
    chosen, traces = parser.parse_args(), zeroeval(models()[-1], ["gsm"])
    found = (row for each in PROVIDERS for row in rows_for(each, traces, chosen.days, chosen.runs))
    raise SystemExit(0 if print_table("Latency", found) else 1)


if __name__ == "__main__":
    main()
