"""The error rate with a judge's help, against a textbook estimator and against the truth."""

import numpy as np
import pytest
from scipy.stats import linregress

from benchmarks.judges import JUDGES, REVIEWS, one_round
from oodguard._review.rules.agreement import JudgedShare, Judgements, agreement, most_telling
from oodguard._review.rules.shares import sampled_share
from tests.review.rules.test_estimates import item


def drawn(rng, size, error_rate, caught, false_alarms):
    wrong = rng.random(size) < error_rate
    return wrong * 1.0, (rng.random(size) < np.where(wrong, caught, false_alarms)) * 1.0


def share_of(wrong, faults=None, others=None, weights=None):
    """`others` are the judge's faults on a sample of one case in a thousand."""
    weights = np.ones(len(wrong)) if weights is None else weights
    judged = None
    if faults is not None:
        judged = faults, JudgedShare(1e3 * len(others), 1e3 * others.sum(), 999e3 * len(others))
    return sampled_share(wrong, np.zeros(len(wrong)), weights, 0, judged)


def test_a_large_sample_gets_the_estimate_and_the_interval_of_ppi_plus_plus():
    """As Angelopoulos, Duchi and Zrnic (2023) give them for a mean, with one tuned slope."""
    rng, few, many = np.random.default_rng(0), 4_000, 10_000
    (wrong, faults), (_, others) = (drawn(rng, size, 0.2, 0.9, 0.15) for size in (few, many))
    slope = linregress(faults, wrong).slope / (1 + few / many)
    value = slope * others.mean() + np.mean(wrong - slope * faults)
    margin = 1.96 * np.sqrt(np.var(slope * others) / many + np.var(wrong - slope * faults) / few)
    found = share_of(wrong, faults, others)
    assert found.value == pytest.approx(value, abs=2e-4)
    assert found.bounds == pytest.approx((value - margin, value + margin), abs=5e-4)


@pytest.mark.parametrize(
    ("error_rate", "caught", "false_alarms", "most_width"),
    [(0.2, 0.9, 0.02, 0.65), (0.2, 0.5, 0, 0.9), (0.03, 0.98, 0.05, 0.95), (0.2, 0.3, 0.3, 1.005)],
    ids=["good", "lenient", "harsh on rare errors", "useless"],
)
def test_any_judge_leaves_the_share_unbiased_and_covered(
    error_rate, caught, false_alarms, most_width
):
    rng, results = np.random.default_rng(1), []
    for _ in range(400):
        (wrong, faults), (_, others) = (
            drawn(rng, size, error_rate, caught, false_alarms) for size in (100, 2_000)
        )
        weights = rng.uniform(1, 3, 100)
        found, plain = share_of(wrong, faults, others, weights), share_of(wrong, weights=weights)
        covered = found.low <= error_rate <= found.high
        results.append(
            (covered, found.value - error_rate, *np.diff([found.bounds, plain.bounds]).flat)
        )
    covered, misses, width, plain_width = np.array(results).T
    assert covered.mean() >= 0.93
    assert abs(misses.mean()) < 3 * misses.std() / np.sqrt(len(misses))
    assert width.mean() < most_width * plain_width.mean()


def test_every_judge_of_the_benchmark_covers_the_truth_under_the_queues_selection():
    rng = np.random.default_rng(2)
    covered, width, _ = np.mean([one_round(0.25, REVIEWS[0], rng) for _ in range(25)], axis=0).T
    assert covered.min() >= 0.88
    assert width[1 + [judge.name for judge in JUDGES].index("good")] < 0.85 * width[0]


def test_agreement_is_weighted_and_the_judge_that_tells_most_is_chosen():
    sample = [(item(key=key, wrong=key < 2), 3.0 if key % 2 else 1.0) for key in range(6)]
    good = Judgements("good", {0: False, 1: True, 2: False, 3: False, 4: True, 5: None}, {})
    found = agreement(good, sample)
    assert (found.compared, found.rate, found.caught) == (5, pytest.approx(7 / 9), 3 / 4)
    assert found.false_alarms == 1 / 5
    silent, upside_down = (
        Judgements("a", {}, {}),
        Judgements("b", {k: k >= 2 for k in range(6)}, {}),
    )
    assert most_telling([silent, upside_down, good], sample) is good
