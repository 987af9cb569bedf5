"""A patch set's effect in the lab, and the training callback's delay and false alarms."""

import argparse
import sys
from collections.abc import Callable, Iterator
from random import Random

import numpy as np

from benchmarks.table import Row, print_table
from oodguard._lab.conditions import conditions
from oodguard._lab.experiment import exact_match
from oodguard._lab.patch_set import patch_set
from oodguard._lab.tasks import NEW_COMPOSITION, USUAL
from oodguard._lab.training import fine_tune, train
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.embedding.loading import load_embedder
from oodguard._trace.records import Trace
from oodguard._tuning.training.collapse import CollapseWatch

_CASES = 500
_COMPLETIONS = 8
_REFERENCE_STEPS = 10
_STEADY_STEPS = 1_000

Course = Callable[[int], float]
"""The typical length at a step, as a share of that at the start."""


def patch(seed: int) -> Iterator[Row]:
    model, embedder = train(seed), load_embedder()
    usual = USUAL.problems(1_000, Random(f"baseline {seed}"))
    baseline = fit_baseline([Trace(prompt=each.prompt) for each in usual], embedder, seed=seed)
    tests = {test.name: test for test in conditions(_CASES, seed)}
    tested = {case.problem for test in tests.values() for case in test.cases}
    chats, held_out = patch_set(model, baseline, embedder, tested, seed)
    size = len(chats) + held_out
    yield Row(f"Seed {seed}: cases", f"{len(chats)} + {held_out} held out", "<= 200", size <= 200)
    patched = fine_tune(model, chats, seed)
    for name, bar in ((NEW_COMPOSITION.name, 0.8), (USUAL.name, 0.99)):
        before, after = (exact_match(each, tests[name]) for each in (model, patched))
        figure = f"{before:.1%} to {after:.1%}"
        yield Row(f"Seed {seed}: {name}", figure, f">= {bar:.0%}", after >= bar)


def collapsing(step: int) -> float:
    """Steady for 20 steps, then down in a straight line to almost nothing at step 70."""
    return float(np.interp(step, (20, 70), (1, 0.02)))


def first_alarm(course: Course, steps: int, prompts: int, spread: float, seed: int) -> int | None:
    """Lengths are log-normal about 150 words: by `spread` among prompts, and 0.4 within one."""
    rng, watch = np.random.default_rng(seed), CollapseWatch(_REFERENCE_STEPS)
    noise = rng.normal(0, spread, (steps, prompts, 1))
    noise = noise + rng.normal(0, 0.4, (steps, prompts, _COMPLETIONS))
    for step, typical in enumerate(np.median(150 * np.exp(noise), axis=2), 1):
        watch.update((course(step) * typical).round().tolist())
        if watch.collapsed:
            return step
    return None


def callback(runs: int) -> Iterator[Row]:
    third = next(step for step in range(100) if collapsing(step) < 1 / 3)
    yield Row("The typical length is under a third", f"step {third}")
    for prompts in (2, 8, 32):
        for spread in (0.5, 1.0):
            name = f"{prompts} prompts a step, spread {spread}"
            alarms = [first_alarm(collapsing, 200, prompts, spread, s) for s in range(runs)]
            found = [step for step in alarms if step]
            figure = f"{len(found)} of {runs} found; step {np.median(found):.0f}, last {max(found)}"
            yield Row(f"Collapse: {name}", figure)
            steady = [
                first_alarm(lambda step: 1.0, _STEADY_STEPS, prompts, spread, runs + s)
                for s in range(runs)
            ]
            yield Row(f"Steady: {name}", f"{sum(map(bool, steady))} of {runs} runs alarm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("patch", "callback"))
    parser.add_argument("--runs", type=int, default=50, help="simulated runs for each row")
    options = parser.parse_args()
    met = True
    if options.only != "callback":
        met = print_table("Patch set", (row for seed in range(3) for row in patch(seed)))
    if options.only != "patch":
        print_table("Collapse callback", callback(options.runs))
    sys.exit(not met)


if __name__ == "__main__":
    main()
