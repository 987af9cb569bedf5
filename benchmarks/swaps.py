"""Real swaps of the model with its name removed, and the same traffic unswapped."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, permutations
from statistics import median

import numpy as np

from benchmarks.data import cached_embedder
from benchmarks.table import Row, print_table
from benchmarks.traffic import LARGEST_BASELINE, sessions
from oodguard._core.scored import Scored
from oodguard._drift.drill.faults import Session
from oodguard._drift.episodes.episodes import Episode
from oodguard._drift.episodes.tracker import Tracker
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.fitting import fit_baseline

# By data set: the columns that choose one application's rows, and the models that answered them.
SETS: dict[str, tuple[dict[str, object], tuple[str, ...]]] = {
    "intercode_sql": ({"strategy": "try_again"}, ("gpt-4", "gpt-3.5", "chat-bison-001")),
    "mtbench_multilingual": (
        {},
        ("gpt-3.5-turbo", "Qwen__Qwen2-7B-Instruct", "Nexusflow__Starling-LM-7B-beta"),
    ),
    "long_reasoning": ({"premise_missing": False}, ("deepseekR1", "QwQ", "DSQ")),
    "llmdrift_prime": (
        {},
        ("gpt-4-0314", "gpt-4-0613", "gpt-3.5-turbo-0301", "gpt-3.5-turbo-0613"),
    ),
}
COLLAPSE = ("gpt-4-0314", "gpt-4-0613")
LEAD_IN, WITHIN = 50, 150


@dataclass(frozen=True, slots=True)
class Outcome:
    sessions: float
    """From the swap to the first incident that is not input drift; infinite if none opened."""
    episodes: tuple[Episode, ...]


def nameless(dataset: str, model: str) -> dict[str, Session]:
    """By first prompt. Latency and cost would give the swap away too."""
    return {
        each[0].prompt: [replace(call, model=None, latency=None, cost=None) for call in each]
        for each in sessions(dataset, model=model, **SETS[dataset][0])
        if each
    }


def score(baseline: FittedBaseline, live: Sequence[Session]) -> list[list[Scored]]:
    scored = iter(baseline.assess([*chain(*live)], cached_embedder()))
    return [[*islice(scored, len(session))] for session in live]


def play(tracker: Tracker, live: Sequence[Sequence[Scored]]) -> Outcome:
    changes, ends = tracker.read({}, dict(enumerate(chain(*live)))), np.cumsum([*map(len, live)])
    rows = (c.row for c in changes if c.episode.kind != "input_drift" and c.row > ends[LEAD_IN - 1])
    row = next(rows, None)
    return Outcome(
        sessions=int(np.searchsorted(ends, row)) + 1 - LEAD_IN if row else np.inf,
        episodes=tuple({each.episode.number: each.episode for each in changes}.values()),
    )


def outcomes(dataset: str, seed: int) -> Iterator[tuple[tuple[str, str], Outcome]]:
    """For each ordered pair, and each model with itself. No live prompt is in the baseline."""
    by_model = {model: nameless(dataset, model) for model in SETS[dataset][1]}
    shared = sorted(set.intersection(*map(set, by_model.values())))
    prompts = [shared[n] for n in np.random.default_rng(seed).permutation(len(shared))]
    size = min(len(prompts) - LEAD_IN - WITHIN, LARGEST_BASELINE)
    usual, before, after = np.split(np.array(prompts, object), [size, size + LEAD_IN])
    for old, own in by_model.items():
        baseline = fit_baseline([*chain(*(own[prompt] for prompt in usual))], cached_embedder())
        tracker = Tracker(dataset, 1, baseline, budget=1, provisional=False)
        lead_in = score(baseline, [own[prompt] for prompt in before])
        for new, other in by_model.items():
            live = score(baseline, [other[prompt] for prompt in after[:WITHIN]])
            yield (old, new), play(tracker, lead_in + live)


def swap_rows(datasets: Sequence[str], seeds: Sequence[int], *, pairs: bool) -> Iterator[Row]:
    for dataset in datasets:
        runs = [dict(outcomes(dataset, seed)) for seed in seeds]
        models = SETS[dataset][1]
        for pair in permutations(models, 2) if pairs else ():
            told = (f"{r[pair].sessions} {[e.lead for e in r[pair].episodes]}" for r in runs)
            yield Row(" to ".join(pair), "; ".join(told))
        swaps = [run[pair] for run in runs for pair in permutations(models, 2)]
        found = sum(each.sessions <= WITHIN for each in swaps)
        blamed = sum(any("input_drift" in e.families for e in each.episodes) for each in swaps)
        yield Row(
            f"{dataset}, swapped",
            f"{found} of {len(swaps)} found; median {median(s.sessions for s in swaps):.0f} "
            f"sessions; one incident in {sum(len(s.episodes) == 1 for s in swaps)}; "
            f"input drift in {blamed}",
            f"80% within {WITHIN}; never input drift",
            found >= 0.8 * len(swaps) and not blamed,
        )
        quiet = [run[model, model] for run in runs for model in models]
        false = [episode.lead for each in quiet for episode in each.episodes]
        figure = f"{len(false)} incidents in {len(quiet)} runs {' '.join(false)}"
        yield Row(f"{dataset}, unswapped", figure.strip(), "0", not false)
        if COLLAPSE in runs[0]:
            right = sum(
                [e.kind for e in r[COLLAPSE].episodes] == ["reasoning_collapse"] for r in runs
            )
            yield Row(
                "GPT-4, March to June",
                f"one `reasoning_collapse` in {right} of {len(runs)} runs; "
                f"at most {max(run[COLLAPSE].sessions for run in runs):.0f} calls",
                "every run",
                right == len(runs),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=[*SETS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--pairs", action="store_true", help="a row for each pair of models")
    chosen = parser.parse_args()
    met = print_table("Model swaps", swap_rows(chosen.sets, chosen.seeds, pairs=chosen.pairs))
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
