"""A near topic beside a small baseline: how soon it is found, and what quiet traffic raises."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks import traffic
from benchmarks.data import cached_embedder, rows
from benchmarks.streams import CALLS_A_MONTH, Setting, in_order
from benchmarks.table import Row, print_table
from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.episodes.episodes import Change
from oodguard._drift.monitors import crowding, sketches
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.observer import Observer
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.measures.table import Table
from oodguard._trace.records import Trace

BASELINE, LEAD_IN, WITHIN, SHARE = 600, 200, 400, 0.1
# Each baseline lacks a tenth of the intents, which leaves an intent nearly all of its neighbours.
GROUPS = 10
NIGHT_DOMAINS = ("home", "small_talk", "meta")
SIGNAL = f"{crowding.NAME}.{crowding.SIGNAL}"


def clinc() -> list[Trace]:
    return [
        Trace(prompt=row["prompt"], tags={"intent": row["label"], "domain": row["domain"]})
        for row in rows("clinc150")
        if not row["ood"]
    ]


def delays(seed: int) -> Iterator[tuple[float, float]]:
    """For each intent, the calls until an incident: with the monitor, and without it."""
    rng, every, length = np.random.default_rng(seed), clinc(), LEAD_IN + WITHIN
    intents = rng.permutation(sorted({trace.tags["intent"] for trace in every}))
    for unseen in np.array_split(intents, GROUPS):
        shuffled, lacking = [every[row] for row in rng.permutation(len(every))], set(unseen)
        usual = [trace for trace in shuffled if trace.tags["intent"] not in lacking]
        observer = Observer(fit_baseline(usual[:BASELINE], cached_embedder()))
        engine, assess = MonitorEngine(observer.usual), observer.baseline.assess
        pool = assess(usual[BASELINE : BASELINE + 2 * length], cached_embedder())
        for intent in unseen:
            is_new = (rng.random(length) < SHARE) & (np.arange(length) >= LEAD_IN)
            own = [trace for trace in shuffled if trace.tags["intent"] == intent][: is_new.sum()]
            new, others = iter(assess(own, cached_embedder())), rng.permutation(len(pool))
            calls = [next(new) if is_new[n] else pool[others[n]] for n in range(length)]
            stream = in_order(observer.observe(calls, range(length)), np.arange(length), rng)
            yield _delay(engine.update({}, stream)), _delay(engine.update({}, _unsketched(stream)))


def _delay(changes: list[Change]) -> float:
    """A false incident before the change would hide it, and so is a miss."""
    first = next((each.row for each in changes if each.episode.kind == "input_drift"), 0)
    return first - LEAD_IN if first > LEAD_IN else np.inf


def _unsketched(calls: Observations) -> Observations:
    others = {name: x for name, x in calls.columns.whole.items() if name != sketches.COLUMN}
    return replace(calls, columns=Table(others, calls.columns.rows))


def found_rows(seed: int) -> Iterator[Row]:
    found, without = np.array([*delays(seed)]).T
    share = float((found <= WITHIN).mean())
    figure = f"{share:.0%} of {len(found)} intents; median {np.median(found):.0f} calls"
    yield Row(f"One unseen intent at 10%, found within {WITHIN}", figure, ">= 80%", share >= 0.8)
    yield Row("The same, by the other monitors alone", f"{(without <= WITHIN).mean():.0%}")


def quiet_settings(baselines: int, seed: int) -> Iterator[Setting]:
    every, rng = clinc(), np.random.default_rng(seed)
    for size in [BASELINE] * baselines + [300]:
        name = f"CLINC150, baseline of {size:,}"
        yield Setting.build(name, every, size, lambda t: t.tags["domain"] in NIGHT_DOMAINS, rng)
    for dataset, size in (("mtbench101", 600), ("arena_hard", 300), ("gsm8k", 600)):
        opening = [Trace(prompt=session[0].prompt) for session in traffic.sessions(dataset)[:2_000]]
        name = f"{dataset}, baseline of {size:,}"
        yield Setting.build(name, opening, size, lambda trace: len(trace.prompt) % 3 == 0, rng)


def quiet_rows(days: int, baselines: int, seed: int) -> Iterator[Row]:
    counts: dict[str, list[tuple[int, int]]] = {}
    seconds = 0.0
    for setting in quiet_settings(baselines, seed):
        state: State = {}
        opened: list[Change] = []
        for _, calls in setting.quiet_days(days, np.random.default_rng(seed)):
            started = time.process_time()
            opened += [c for c in setting.engine.update(state, calls) if c.event == "opened"]
            seconds += time.process_time() - started
        own = sum(each.episode.lead == SIGNAL for each in opened)
        counts.setdefault(setting.name, []).append((own, len(opened)))
    for name, each in counts.items():
        own, every = np.sum(each, axis=0)
        yield Row(f"{name}: {len(each)} × {days} days", f"{every} incidents, {own} of them crowds")
    runs = np.concatenate([*counts.values()])
    months, total = len(runs) * days / 30, int(runs[:, 1].sum())
    yield Row(
        f"Quiet, {months:.1f} months", f"{total} incidents", f"<= {months:.1f}", total <= months
    )
    yield Row("All monitors, CPU time a call", f"{seconds / months / CALLS_A_MONTH * 1e6:.0f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=15, help="of quiet traffic, for each baseline")
    parser.add_argument("--baselines", type=int, default=6, help="of 600 CLINC150 rows")
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    met = [
        print_table("A new intent", found_rows(chosen.seed)),
        print_table("Quiet traffic", quiet_rows(chosen.days, chosen.baselines, chosen.seed)),
    ]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
