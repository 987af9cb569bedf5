"""Whether the error rate's interval still covers the truth when a judge narrows it.

The traffic, the reviewers and the judges are simulated, so that the truth is known. The queue's
selection and the estimate are the product's own.
"""

import sys
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from benchmarks.review_rounds import TEAMS, Team, Traffic, reviewed
from benchmarks.table import Row, print_table
from oodguard._core.intervals import Floats
from oodguard._core.settings.monitoring import ReviewSettings
from oodguard._review.rules.agreement import JudgedShare, Judgements
from oodguard._review.rules.error_rates import estimate
from oodguard._review.rules.weights import Selected
from oodguard._scoring.prior import STRATA

ROUNDS = 400
BAR = 0.93


@dataclass(frozen=True)
class Judge:
    name: str
    caught: float
    false_alarms: float
    patchy: bool = False
    """Turned on a third of the way in, capped on busy days, and unreadable on hard cases."""


JUDGES = (
    Judge("good", caught=0.9, false_alarms=0.02),
    Judge("lenient", caught=0.5, false_alarms=0.005),
    Judge("harsh", caught=0.98, false_alarms=0.25),
    Judge("patchy", caught=0.9, false_alarms=0.02, patchy=True),
    Judge("useless", caught=0.2, false_alarms=0.2),
)
REVIEWS = (
    Team("2 days", [1_500] * 2, [50] * 2),
    Team("a week", [1_500] * 7, [50] * 7),
    Team("a hurried week", [3 * size for size in TEAMS[1].days], TEAMS[1].reviews, 1 / 3),
    Team(
        "a large sample",
        [20_000],
        [420],
        settings=ReviewSettings(daily_budget=420, sample_share=0.95),
    ),
)
ERROR_RATES = (0.01, 0.05, 0.25)
SAMPLE_RATE = 0.1


def traffic_with(error_rate: float, size: int, rng: np.random.Generator) -> Traffic:
    """Suspects are wrong three times as often, and errors double from the start to the end."""
    strata = rng.choice(len(STRATA), size, p=[0.04, 0.02, 0.94])
    forecasts = np.where(strata < 2, 3, 1) * rng.uniform(0.05, 0.15, size)
    chances = forecasts * np.linspace(1, 2, size)
    wrong = rng.random(size) < chances * error_rate / chances.mean()
    vectors = rng.normal(size=(500, 32)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Traffic(strata, forecasts, wrong, rng.integers(500, size=size), vectors)


def judgements(
    judge: Judge,
    traffic: Traffic,
    items: list[Selected],
    known: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Judgements:
    size = len(traffic.wrong)
    faults = rng.random(size) < np.where(traffic.wrong, judge.caught, judge.false_alarms)
    chances, unread, start = np.full(size, SAMPLE_RATE), np.zeros(size, bool), 0
    if judge.patchy:
        start, unread = size // 3, rng.random(size) < np.where(traffic.wrong, 0.2, 0.03)
        chances[:start], chances[-start:] = 0, SAMPLE_RATE / 3
    drawn = (rng.random(size) < chances) & ~known
    shares = {}
    for number, stratum in enumerate(STRATA):
        rows = drawn & (traffic.strata == number)
        weights, faulted = 1 / chances[rows], (faults & ~unread)[rows]
        shares[stratum] = JudgedShare(weights.sum(), weights @ faulted, weights @ (weights - 1))
    asked = (item.key for item in items if item.chance and item.key >= start)
    return Judgements(
        judge.name, {k: None if unread[k] else bool(faults[k]) for k in asked}, shares
    )


def one_round(error_rate: float, team: Team, rng: np.random.Generator) -> Floats:
    """With no judge, each one and all: whether the truth is covered, the width, and the miss."""
    traffic = traffic_with(error_rate, sum(team.days), rng)
    counts, items, known = reviewed(traffic, team, rng)
    every = [judgements(judge, traffic, items, known, rng) for judge in JUDGES]
    said = [[], *([each] for each in every), every]
    truth, rates = traffic.wrong.mean(), (estimate(counts, items, 0, j).overall for j in said)
    return np.array(
        [
            (r.low <= truth <= r.high, r.high - r.low, np.nan if r.rate is None else r.rate - truth)
            for r in rates
        ]
    )


def main(seed: int = 0, rounds: int = ROUNDS) -> None:
    rng, names = np.random.default_rng(seed), ["none", *(each.name for each in JUDGES), "all five"]
    print(f"| Wrong | Review | {' | '.join(names)} |\n{'|---' * (len(names) + 2)}|")
    cells = []
    for error_rate, team in product(ERROR_RATES, REVIEWS):
        cells.append(np.nanmean([one_round(error_rate, team, rng) for _ in range(rounds)], axis=0))
        figures = " | ".join(
            f"{covered:.1%} ({width * 100:.1f})" for covered, width, _ in cells[-1]
        )
        print(f"| {error_rate:.0%} | {team.name} | {figures} |", flush=True)
    covered, _, bias = np.array(cells).T
    rows = [
        Row(
            f"Judge: {name}. Least coverage; mean and largest bias, in points",
            f"{own.min():.1%}; {100 * off.mean():+.2f}, {100 * max(off, key=abs):+.2f}",
            f">= {BAR:.0%}",
            bool(own.min() >= BAR),
        )
        for name, own, off in zip(names, covered, bias, strict=True)
    ]
    raise SystemExit(not print_table("The error rate with a judge", rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
