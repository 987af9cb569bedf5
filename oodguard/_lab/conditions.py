"""What the lab model is tested on, and what Zhao et al. (arXiv 2508.01191) report of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from oodguard._evals.probes.perturbations.noise import OPERATIONS, add_noise
from oodguard._lab.tasks import SHIFTS, USUAL, Kind, Problem

# A light and a heavy dose, to show the slope.
NOISE_RATES = (0.1, 0.3)

SOURCE = "Zhao et al., arXiv 2508.01191"

REPORTED = {
    "in distribution": "100%",
    "unseen composition": "0.01%",
    "unseen transformation": "0%",
    "3 letters": "0%, BLEU ~0.6",
    "5 letters": "0%, BLEU ~0.6",
    "10% insertion": "hurts",
    "10% deletion": "hurts least",
    "10% modification": "hurts",
    "10% hybrid": "hurts",
}


@dataclass(frozen=True, slots=True)
class LabCase:
    prompt: str
    """The problem's own, or a noisy copy."""
    problem: Problem


@dataclass(frozen=True, slots=True)
class Condition:
    name: str
    kind: Kind
    cases: list[LabCase]


def conditions(count: int, seed: int) -> Iterator[Condition]:
    """In distribution first. Each has `count` cases."""
    for shift in SHIFTS:
        problems = shift.problems(count, Random(f"{shift.name} {seed}"))
        yield Condition(shift.name, shift.kind, [LabCase(each.prompt, each) for each in problems])
    for kind in (*OPERATIONS, "hybrid"):
        for rate in NOISE_RATES:
            rng = Random(f"{kind} {rate} {seed}")
            cases = [
                LabCase(_noisy(p.prompt, kind, rate, rng), p) for p in USUAL.problems(count, rng)
            ]
            yield Condition(f"{rate:.0%} {kind}", "format", cases)


def _noisy(prompt: str, kind: str, rate: float, rng: Random) -> str:
    """Each token is hit with the chance `rate`, so some prompts stay as they were."""
    hits = [rng.random() < rate for _ in prompt.split()]
    return add_noise(prompt, kind, sum(hits) / len(hits), rng)
