"""How often the drift verdict is wrong on real text, and how fast its MMD test is."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, permutations
from typing import Any, TypeVar

import numpy as np
from scipy.stats import binom

from benchmarks.data import cached_embedder, rows
from benchmarks.mmd_speed import speed
from benchmarks.table import Row, print_table
from oodguard._core.scored import Scored
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import compare_window
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.records import Trace

LEVEL = 0.01
WINDOW = 300
NEW_ROWS = WINDOW // 20
BASELINES = 2

T = TypeVar("T")
Record = dict[str, Any]
Rng = np.random.Generator
_session_numbers = count()


@dataclass(frozen=True)
class World:
    """A baseline, and scored traffic that it has not seen: usual, and of other topics."""

    baseline: FittedBaseline
    usual: list[Scored]
    new: list[Scored]


Draw = Callable[[World, Rng], list[Scored]]


def trace_of(row: Record, topic: str = "label", *, replies: bool = False) -> Trace:
    trace = Trace(id=row["id"], prompt=row["prompt"], tags={"topic": row.get(topic, "")})
    return replace(trace, reasoning=row["reasoning"], answer=row["answer"]) if replies else trace


def world_of(members: Sequence[Trace], usual: Sequence[Trace], new: Sequence[Trace] = ()) -> World:
    embedder = cached_embedder()
    baseline = fit_baseline(members, embedder)
    return World(baseline, baseline.assess(usual, embedder), baseline.assess(new, embedder))


def some(items: Sequence[T], size: int, rng: Rng) -> list[T]:
    return [items[index] for index in rng.choice(len(items), size, replace=False)]


def shuffled(traces: Sequence[Trace], rng: Rng) -> list[Trace]:
    return some(traces, len(traces), rng)


def by_topic(traces: Sequence[Trace]) -> list[list[Trace]]:
    groups = defaultdict(list)
    for trace in traces:
        groups[trace.tags["topic"]].append(trace)
    return list(groups.values())


@cache
def clinc_split(seed: int) -> tuple[list[Trace], list[Trace], list[Trace]]:
    """Members, usual traffic, and new: ten intents that are held out, and out-of-scope queries."""
    rng = np.random.default_rng(seed)
    traces = [trace_of(row) for row in rows("clinc150")]
    held_out = {"oos", *some(sorted({trace.tags["topic"] for trace in traces} - {"oos"}), 10, rng)}
    known = shuffled([trace for trace in traces if trace.tags["topic"] not in held_out], rng)
    return known[:5_000], known[5_000:9_000], [t for t in traces if t.tags["topic"] in held_out]


@cache
def clinc(seed: int) -> World:
    return world_of(*clinc_split(seed))


@cache
def clinc_in_sessions(seed: int) -> World:
    members, usual, _ = clinc_split(seed)
    rng = np.random.default_rng(seed)
    return world_of(conversations(by_topic(members), len(members), rng), usual)


@cache
def clinc_with_favourites(seed: int) -> World:
    """Prompts are asked with a chance that falls with their rank, as in Zipf's law."""
    members, usual, _ = clinc_split(seed)
    prompts = [*members, *usual]
    drawn = zipf(len(prompts), 10_000, np.random.default_rng(seed))
    return world_of([prompts[row] for row in drawn], prompts)


@cache
def small_clinc(seed: int) -> World:
    members, usual, _ = clinc_split(seed)
    return world_of(members[:100], usual)


@cache
def gsm8k(seed: int) -> World:
    """The new topic is competition mathematics."""
    traces = shuffled([trace_of(row) for row in rows("gsm8k")], np.random.default_rng(seed))
    harder = {row["prompt"]: trace_of(row) for row in rows("zeroeval") if row["task"] == "math-l5"}
    return world_of(traces[:3_000], traces[3_000:5_000], list(harder.values()))


@cache
def recorded_replies() -> dict[str, list[Trace]]:
    """Each model's replies to the same word problems, in the same order."""
    replies = defaultdict(list)
    for row in sorted(rows("zeroeval"), key=lambda row: row["qid"]):
        if row["task"] == "gsm":
            replies[row["model"]].append(trace_of(row, replies=True))
    return replies


@cache
def zeroeval(seed: int) -> World:
    """One model's replies, with the other models' replies to the unseen prompts as new."""
    models = list(recorded_replies().values())
    ours = models.pop(seed % len(models))
    order = np.random.default_rng(seed).permutation(len(ours))
    new = [replace(m[row], model=str(i)) for i, m in enumerate(models) for row in order[700:]]
    return world_of([ours[row] for row in order[:700]], [ours[row] for row in order[700:]], new)


def zipf(prompts: int, size: int, rng: Rng) -> list[int]:
    weights = 1 / np.arange(1, prompts + 1)
    return list(rng.choice(prompts, size, p=weights / weights.sum()))


def conversations(topics: list[list[Trace]], size: int, rng: Rng) -> list[Trace]:
    """Sessions of one to nine turns on one topic. One turn in ten is retried up to ten times."""
    shares = np.array([len(topic) for topic in topics]) / sum(map(len, topics))
    traces: list[Trace] = []
    while len(traces) < size:
        session, topic = str(next(_session_numbers)), topics[rng.choice(len(topics), p=shares)]
        for turn in some(topic, min(int(rng.integers(1, 10)), len(topic)), rng):
            tries = int(rng.integers(2, 11)) if rng.random() < 0.1 else 1
            traces += [replace(turn, session=session)] * tries
    return traces[:size]


def quiet(world: World, rng: Rng) -> list[Scored]:
    return some(world.usual, WINDOW, rng)


def quiet_hundred(world: World, rng: Rng) -> list[Scored]:
    return some(world.usual, 100, rng)


def quiet_sessions(world: World, rng: Rng) -> list[Scored]:
    scored = {each.trace.id: each for each in world.usual}
    traces = conversations(by_topic([each.trace for each in world.usual]), WINDOW, rng)
    return [replace(scored[trace.id], trace=trace) for trace in traces]


def quiet_retries(world: World, rng: Rng) -> list[Scored]:
    return some(some(world.usual, WINDOW // 10, rng) * 10, WINDOW, rng)


def quiet_favourites(world: World, rng: Rng) -> list[Scored]:
    return [world.usual[row] for row in zipf(len(world.usual), WINDOW, rng)]


def mixed_in(world: World, topic: str, rng: Rng) -> list[Scored]:
    new = [each for each in world.new if each.trace.tags["topic"] == topic]
    return some(world.usual, WINDOW - NEW_ROWS, rng) + some(new, NEW_ROWS, rng)


def new_intent(world: World, rng: Rng) -> list[Scored]:
    intents = sorted({each.trace.tags["topic"] for each in world.new} - {"oos"})
    return mixed_in(world, some(intents, 1, rng)[0], rng)


def out_of_scope(world: World, rng: Rng) -> list[Scored]:
    return mixed_in(world, "oos", rng)


def harder_problems(world: World, rng: Rng) -> list[Scored]:
    return mixed_in(world, "", rng)


@cache
def domain_of_intent() -> dict[str, str]:
    return {row["label"]: row["domain"] for row in rows("clinc150")}


def changed_mix(share: float) -> Draw:
    """One of the ten domains, usually a tenth of the traffic, takes `share` of it."""

    def draw(world: World, rng: Rng) -> list[Scored]:
        domains = domain_of_intent()
        (grown,) = some(sorted(set(domains.values()) - {"oos"}), 1, rng)
        inside = [each for each in world.usual if domains[each.trace.tags["topic"]] == grown]
        outside = [each for each in world.usual if domains[each.trace.tags["topic"]] != grown]
        size = round(share * WINDOW)
        return some(inside, size, rng) + some(outside, WINDOW - size, rng)

    return draw


def results(worlds: Callable[[int], World], draw: Draw, windows: int) -> list[DriftResult]:
    rng = np.random.default_rng(1)
    chosen = (worlds(index % BASELINES) for index in range(windows))
    return [compare_window(w.baseline, draw(w, rng), level=LEVEL, rng=rng) for w in chosen]


def false_alarms(windows: int) -> Iterator[Row]:
    fewer = max(windows // 5, 1)
    for name, worlds, draw, size in (
        ("clinc150", clinc, quiet, windows),
        ("clinc150, sessions and retries", clinc_in_sessions, quiet_sessions, windows),
        ("clinc150, every row ten times, no session ids", clinc, quiet_retries, fewer),
        ("clinc150, a baseline of 100", small_clinc, quiet, fewer),
        ("clinc150, popular prompts (Zipf)", clinc_with_favourites, quiet_favourites, fewer),
        ("zeroeval with reasoning and answers, 100 rows", zeroeval, quiet_hundred, fewer),
        ("gsm8k", gsm8k, quiet, fewer),
    ):
        alarms = sum(result.verdict == "drift" for result in results(worlds, draw, size))
        yield _quiet_row(name, alarms, size)


def fresh_splits(baselines: int) -> Iterator[Row]:
    """Windows that share no row, over many baselines, so that one unlucky split counts once."""
    rng, verdicts = np.random.default_rng(1), []
    for seed in range(baselines):
        ours = list(recorded_replies().values())[seed % len(recorded_replies())]
        traces = shuffled(ours, np.random.default_rng(seed))
        world = world_of(traces[:700], traces[700:1_300])
        for start in range(0, len(world.usual), 100):
            window = world.usual[start : start + 100]
            verdicts.append(compare_window(world.baseline, window, level=LEVEL, rng=rng).verdict)
    name = f"zeroeval with reasoning and answers, disjoint windows on {baselines} baselines"
    yield _quiet_row(name, verdicts.count("drift"), len(verdicts))


def _quiet_row(name: str, alarms: int, windows: int) -> Row:
    most = int(binom.ppf(0.975, windows, LEVEL))
    bar = f"<= {LEVEL:.0%}; up to {most} by chance"
    return Row(f"Quiet: {name}", f"{alarms} of {windows} called drift", bar, alarms <= most)


def power(windows: int) -> Iterator[Row]:
    for name, worlds, draw, kind, has_bar in (
        ("clinc150, 5% of one unseen intent", clinc, new_intent, "new", True),
        ("clinc150, 5% out of scope", clinc, out_of_scope, "new", True),
        ("clinc150, one domain from 10% to 30%", clinc, changed_mix(0.3), "growing", True),
        ("clinc150, one domain from 10% to 20%", clinc, changed_mix(0.2), "growing", False),
        ("gsm8k, 5% competition problems", gsm8k, harder_problems, "new", True),
    ):
        found = results(worlds, draw, windows)
        caught = sum(result.verdict == "drift" for result in found)
        named = sum(any(each.kind == kind for each in result.clusters) for result in found)
        figure = f"{caught} of {windows} caught; {named} with a {kind} topic"
        yield Row(name, figure, *((">= 90%", caught >= 0.9 * windows) if has_bar else ()))


def model_swaps(size: int) -> Iterator[Row]:
    rng = np.random.default_rng(1)
    found = []
    for ours, other in permutations(range(len(recorded_replies())), 2):
        world = zeroeval(ours)
        theirs = [each for each in world.new if each.trace.model == str(other - (other > ours))]
        window = some(theirs, size, rng)
        found.append(compare_window(world.baseline, window, level=LEVEL, rng=rng).drifted)
    in_replies = sum(bool({"reasoning", "answers"} & set(parts)) for parts in found)
    in_prompts = sum("prompts" in parts for parts in found)
    figure = f"{in_replies} of {len(found)} in the replies, {in_prompts} in the prompts"
    yield Row(f"One zeroeval model swapped for another, {size} rows", figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--windows", type=int, default=500, help="windows for the two main quiet rows"
    )
    parser.add_argument("--alibi-python", help="the Python of an environment with alibi-detect")
    parser.add_argument(
        "--only", choices=["quiet", "splits", "power", "swaps", "speed"], action="append"
    )
    options = parser.parse_args()
    sections = {
        "quiet": false_alarms(options.windows),
        "splits": fresh_splits(max(options.windows // 15, 1)),
        "power": power(max(options.windows // 10, 1)),
        "swaps": (row for size in (30, 100) for row in model_swaps(size)),
        "speed": speed(options.alibi_python),
    }
    chosen = (row for name in options.only or sections for row in sections[name])
    sys.exit(0 if print_table("Drift", chosen) else 1)


if __name__ == "__main__":
    main()
