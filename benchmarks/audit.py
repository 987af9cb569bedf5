"""How often the audit's intervals hold the truth, and how well it grades recorded replies."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from benchmarks import data
from benchmarks.table import Row, print_table
from oodguard._core.intervals import Estimate, difference_of, mean_of
from oodguard._evals.audit.marking.grading import grade
from oodguard._evals.audit.marking.length import fit_length
from oodguard._evals.audit.marking.plan import Question
from oodguard._evals.audit.marking.rows import choose_rows
from oodguard._evals.audit.marking.styles import Style
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace

Draw = Callable[[Generator], tuple[Estimate | None, float]]
"""One sample's estimate, and the truth."""

_RUNS = 4_000
_FITS = 200


def _copies(rng: Generator) -> tuple[Estimate | None, float]:
    chances = rng.beta(0.4, 0.1, 30)
    return mean_of((row, rng.random() < chances[row]) for row in range(30) for _ in range(5)), 0.8


def _sessions(rng: Generator) -> tuple[Estimate | None, float]:
    long = rng.random(40) < 0.2
    right = rng.random(40) < np.where(long, 0.5, 0.9)
    scores = ((unit, right[unit]) for unit in range(40) for _ in range(12 if long[unit] else 1))
    return mean_of(scores), (0.2 * 12 * 0.5 + 0.8 * 0.9) / (0.2 * 12 + 0.8)


def _pairs(rows: int, lost: float, won: float) -> Draw:
    def draw(rng: Generator) -> tuple[Estimate | None, float]:
        differences = rng.choice([-1, 0, 1], rows, p=[lost, 1 - lost - won, won])
        return difference_of(enumerate(differences)), won - lost

    return draw


SAMPLES: dict[str, Draw] = {
    "30 rows, 5 copies each": _copies,
    "40 sessions, the long ones harder": _sessions,
    "15 skewed scores": lambda rng: (mean_of(enumerate(rng.beta(0.2, 3.8, 15))), 0.05),
    "60 pairs that seldom differ": _pairs(60, 0.06, 0.01),
    "400 pairs that often differ": _pairs(400, 0.15, 0.1),
}


def coverage(draw: Draw, runs: int) -> float:
    rng = np.random.default_rng(1)
    samples = (draw(rng) for _ in range(runs))
    return sum(bool(found and found.low <= truth <= found.high) for found, truth in samples) / runs


def _width_coverage() -> float:
    rng, held = np.random.default_rng(1), 0
    for _ in range(_FITS):
        lengths = rng.integers(10, 100, 400)
        right = rng.random(400) < 0.9 * np.exp(-(((lengths - 30) / 25) ** 2) / 2)
        fit = fit_length([*zip(range(400), lengths.tolist(), right.tolist(), strict=True)])
        held += bool(fit and fit.width_low <= 25 <= (fit.width_high or math.inf))
    return held / _FITS


def _passes(rows: int, differing: float) -> float:
    """How often a target that is as good as its reference passes a limit of 5 points."""
    rng, draw = np.random.default_rng(1), _pairs(rows, differing / 2, differing / 2)
    found = (draw(rng)[0] for _ in range(_RUNS))
    return sum(bool(each and each.low >= -0.05) for each in found) / _RUNS


def _agreement(dataset: str, task: str | None = None) -> str:
    same = Agreement(data.cached_embedder)
    recorded = [row for row in data.rows(dataset) if task in (None, row["task"])]
    agreed = 0
    for row in recorded:
        trace = Trace(prompt=row["prompt"], expected=row["expected"])
        (chosen,) = choose_rows(dataset, [(None, trace)], most=1, seed=0).rows
        found = grade(Question(chosen, Style()), Reply(answer=row["answer"]), same)
        agreed += found.right == row["correct"]
    return f"{agreed / len(recorded):.1%} of {len(recorded):,}"


def main() -> None:
    covered = {name: coverage(draw, _RUNS) for name, draw in SAMPLES.items()}
    covered["width of the fall with length"] = _width_coverage()
    print_table(
        "Coverage of 95% intervals", [Row(name, f"{share:.1%}") for name, share in covered.items()]
    )
    print_table(
        "An equal target passes",
        [
            Row(f"{rows:,} rows, {differing:.0%} differ", f"{_passes(rows, differing):.0%}")
            for differing in (0.02, 0.1)
            for rows in (100, 400, 1_000)
        ],
    )
    sets = (("zeroeval", "gsm"), ("zeroeval", "math-l5"), ("zeroeval", "crux"), ("bbh", None))
    print_table(
        "Grades that agree with the published ones",
        [Row(f"{name} {task or ''}".strip(), _agreement(name, task)) for name, task in sets],
    )


if __name__ == "__main__":
    main()
