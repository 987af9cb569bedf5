"""Whether an input drift is found harmful, from recorded second opinions and no verdicts."""

import argparse
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import cycle
from statistics import median

import numpy as np

from benchmarks.data import cached_embedder
from benchmarks.monitors import models, zeroeval
from benchmarks.streams import CALLS_A_MONTH, START
from benchmarks.table import Row, print_table
from oodguard._core.scored import Scored
from oodguard._drift.episodes.tracker import Tracker
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.rhythm import MONTH
from oodguard._evals.opinions.comparing.rules import compare
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._incidents.answers import Finding
from oodguard._incidents.harm import Harm
from oodguard._incidents.incident import Incident
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.rated import Point, Rated, UsualRatings, is_odd
from oodguard._scoring.ratings import Series
from oodguard._trace.records import Trace

# gsm has 1,319 problems: these, and the four fifths of the changed calls that stay usual.
BASELINE, LEAD_IN, CHANGED = 300, 200, 1_000
RATE, LOOKED_AT_EVERY = 0.1, 25
OPINIONS = Series("opinion", "replayed")
HARMFUL = "math-l5 in 20% of calls"


@dataclass
class Log:
    """The calls so far, and their second opinions."""

    calls: dict[int, Scored] = field(default_factory=dict)
    opinions: list[Rated] = field(default_factory=list)

    def at(self, places: Collection[int]) -> Mapping[int, Scored]:
        return {place: self.calls[place] for place in places}

    def time_of(self, place: int) -> datetime:
        return datetime.fromtimestamp(START + place * MONTH / CALLS_A_MONTH, UTC)

    def series(self) -> list[Series]:
        return [OPINIONS]

    def newest(self, series: Series, since: Point | None, until: Point | None) -> list[Rated]:
        later = (each for each in self.opinions if not since or since <= each.point)
        return [each for each in later if not until or each.point < until]

    def calls_between(self, first: Point, last: Point) -> int:
        return last[1] - first[1] + 1


@dataclass(frozen=True)
class Outcome:
    opened: bool
    worse_after: int | None
    """The calls from the change to the first finding of "worse"."""
    finding: Finding
    """At the end."""
    sampled: float


def play(
    tracker: Tracker,
    calls: Sequence[Scored],
    disagrees: Mapping[str, float | None],
    rng: np.random.Generator,
) -> Outcome:
    log, state, worse_after = Log(), State(), None
    harm, found = Harm(log, UsualRatings({}, BASELINE)), dict[int, Incident]()
    for start in range(0, len(calls), LOOKED_AT_EVERY):
        batch = dict(enumerate(calls[start : start + LOOKED_AT_EVERY], start + 1))
        log.calls |= batch
        traffic = next((i.new_traffic for i in found.values() if not i.resolved_at), None)
        for place, each in batch.items():
            topic, odd, name = each.topic, is_odd(each.assessment), _name(each.trace)
            chance = traffic.chances(RATE)[not traffic.holds(topic, odd=odd)] if traffic else RATE
            if rng.random() < chance and (value := disagrees[name]) is not None:
                call = place, log.time_of(place), None, hash(name), topic, odd
                log.opinions.append(Rated(OPINIONS, value, chance, None, *call))
        # Once it is open, the monitors would only put it into words again, which takes longest.
        for news in () if traffic else tracker.advance(state, batch, log):
            number = news.episode.number
            found[number] = news.applied_to(found.get(number, news.incident))
        found = {number: harm.weigh(each, [], may_page=True) for number, each in found.items()}
        if not worse_after and any(each.is_harmful for each in found.values()):
            worse_after = max(batch) - LEAD_IN
    finding: Finding = next(iter(found.values())).answers.finding if found else "unknown"
    return Outcome(bool(found), worse_after, finding, len(log.opinions) / len(calls))


def _name(trace: Trace) -> str:
    return f"{trace.tags['task']} {trace.id}"


def _wrapped(trace: Trace) -> Trace:
    """It keeps its recorded reply, and so does no harm."""
    return replace(trace, prompt=json.dumps({"channel": "web", "message": trace.prompt}))


def _disagreement(trace: Trace, opinion: Trace) -> float | None:
    if not (trace.answer and opinion.answer):
        return None
    return compare(trace.prompt, trace.answer, opinion.answer, Agreement()).disagreement


def outcomes(model: str, seed: int, runs: int) -> Iterator[tuple[str, Outcome]]:
    mini, haiku = (next(m for m in models() if part in m) for part in ("4o-mini", "haiku"))
    second = {_name(t): t for t in zeroeval(haiku if model == mini else mini, ["gsm", "math-l5"])}
    rng = np.random.default_rng(seed)
    gsm, math = (
        [traces[n] for n in rng.permutation(len(traces))]
        for traces in (zeroeval(model, [task]) for task in ("gsm", "math-l5"))
    )
    disagrees = {_name(t): _disagreement(t, second[_name(t)]) for t in gsm + math}
    baseline = fit_baseline(gsm[:BASELINE], cached_embedder())
    tracker = Tracker("default", 1, baseline, budget=1, provisional=False)
    usual, hard, wrapped = (
        baseline.assess(traces, cached_embedder())
        for traces in (gsm[BASELINE:], math[:BASELINE], [*map(_wrapped, gsm[BASELINE:])])
    )
    for name, changed, share in (
        (HARMFUL, hard, 0.2),
        ("JSON around 20% of prompts", wrapped, 0.2),
        ("JSON around every prompt", wrapped, 1),
    ):
        for _ in range(runs):
            order = rng.permutation(len(usual))
            # From opposite ends, so that a problem is seldom asked both plainly and wrapped.
            pools = (
                cycle(usual[n] for n in order),
                (changed[n] for n in order[::-1] if n < len(changed)),
            )
            is_changed = [False] * LEAD_IN + (rng.random(CHANGED) < share).tolist()
            yield name, play(tracker, [next(pools[each]) for each in is_changed], disagrees, rng)


def rows(seeds: range, each_baseline: int) -> Iterator[Row]:
    runs = [
        (m, *each) for m in models() for seed in seeds for each in outcomes(m, seed, each_baseline)
    ]
    for name in dict.fromkeys(name for _, name, _ in runs):
        for model in (None, *models()) if name == HARMFUL else (None,):
            own = [run for m, change, run in runs if change == name and model in (None, m)]
            worse = [run.worse_after for run in own if run.worse_after]
            ends = ", ".join(f"{k} {n}" for k, n in Counter(run.finding for run in own).items())
            figure = (
                f'an incident in {sum(run.opened for run in own)} and "worse" in {len(worse)} of '
                f"{len(own)} runs, after a median of {median(worse or [np.nan]):.0f} calls; at the "
                f"end {ends}; opinions on {np.mean([run.sampled for run in own]):.1%} of calls"
            )
            share = len(worse) / len(own)
            bar, met = (">= 90%", share >= 0.9) if name == HARMFUL else ("<= 5%", share <= 0.05)
            yield Row(f"{name}: {model}", figure) if model else Row(name, figure, bar, met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", type=int, default=2, help="for each of the four models")
    parser.add_argument("--runs", type=int, default=5, help="of each change, on each baseline")
    parser.add_argument("--first-seed", type=int, default=0)
    chosen = parser.parse_args()
    seeds = range(chosen.first_seed, chosen.first_seed + chosen.baselines)
    raise SystemExit(0 if print_table("Harm", rows(seeds, chosen.runs)) else 1)


if __name__ == "__main__":
    main()
