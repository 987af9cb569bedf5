from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from benchmarks.review_rounds import TEAMS, Traffic, review_round
from oodguard._review.rules.error_rates import Count, estimate
from oodguard._review.rules.selection import draw_sample
from oodguard._review.rules.shares import sampled_share
from oodguard._review.rules.weights import Selected, random_sample

NOW = datetime(2026, 1, 5, tzinfo=UTC)


def item(**fields):
    usual = {"key": 0, "stratum": "quiet", "forecast": 0.1, "priority": None, "chance": 0.1}
    usual |= {"added_at": NOW, "picked_at": None, "reviewed_at": NOW, "wrong": False}
    return Selected(**usual | fields)


@given(st.integers(0, 30), st.integers(0, 300), st.integers(1, 40), st.integers(0, 99))
def test_the_sample_fills_its_room_and_no_more(suspects, quiet, size, seed):
    keys = np.arange(suspects + quiet)
    sample = draw_sample(keys[:suspects], keys[suspects:], size, np.random.default_rng(seed))
    assert len(sample) == min(size, len(keys))
    assert all(0 < chance <= 1 for chance in sample.values())


@pytest.mark.parametrize("size", [1, 5])
def test_the_stored_chance_is_the_true_one_for_every_trace(size):
    rng, keys, totals = np.random.default_rng(0), np.arange(12), np.zeros(12)
    for _ in range(4_000):
        for key, chance in draw_sample(keys[:2], keys[2:], size, rng).items():
            totals[key] += 1 / chance
    assert totals / 4_000 == pytest.approx(np.ones(12), abs=0.18)


@pytest.mark.parametrize("wrong", [0, 1, 7, 40])
def test_a_plain_sample_gets_the_exact_binomial_interval(wrong):
    outcomes = (np.arange(40) < wrong).astype(float)
    found = sampled_share(outcomes, np.full(40, 0.1), np.full(40, 9.0), 0.1)
    assert (found.low, found.high) == pytest.approx(tuple(binomtest(wrong, 40).proportion_ci()))


def test_good_forecasts_narrow_the_interval_and_useless_ones_do_no_harm():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.3, 0.7, 400)
    wrong = (rng.random(400) < chances).astype(float)
    good, useless, none = (
        sampled_share(wrong, forecasts, np.ones(400), 0.3)
        for forecasts in (chances, rng.permutation(chances), np.full(400, 0.3))
    )
    assert good.high - good.low < 0.8 * (none.high - none.low)
    assert (useless.low, useless.high) == pytest.approx((none.low, none.high), abs=0.005)


def test_only_verdicts_owed_to_the_draw_speak_for_other_traces():
    suspect = {"stratum": "flagged", "picked_at": NOW}
    sample = random_sample(
        [
            item(key=1, chance=None, priority=0.5, **suspect),
            item(key=2, priority=0.9, **suspect),
            item(key=3, priority=0.2, **suspect),
            item(key=4, volunteered=True),
            item(key=5),
            item(key=6, reviewed_at=None, wrong=None, skipped=True),
            item(key=7, reviewed_at=None, wrong=None, added_at=NOW + timedelta(days=1)),
        ]
    )
    assert {each.key: weight for each, weight in sample.weighted} == {3: 10, 5: 20}
    assert (sample.unreached, sample.declined) == (10, 1)


def test_traffic_that_no_reviewed_sample_reached_is_named():
    counts = [Count("quiet", "review", 10, 0, 1), Count("quiet", None, 990, 0, 99)]
    notes = estimate(counts, [item()] * 10, undrawn=900).notes
    assert "About 90% of the traffic" in notes[-1]


@pytest.mark.parametrize(
    ("flagged", "wrong", "answer"), [(100, 50, "yes"), (100, 8, "no"), (2, 1, "unknown")]
)
def test_it_says_whether_flags_predict_errors(flagged, wrong, answer):
    counts = [Count("flagged", "correct", flagged, wrong, 0), Count("quiet", "correct", 900, 90, 0)]
    assert estimate(counts, []).flags_predict == answer


@pytest.mark.parametrize("usual_error", [0.005, 0.2])
@pytest.mark.parametrize("team", TEAMS[:2], ids=["diligent", "hurried"])
def test_intervals_cover_the_truth_under_the_queues_selection(team, usual_error):
    rng = np.random.default_rng(1)
    strata = rng.choice(3, 2_000, p=[0.06, 0.02, 0.92])
    forecasts = np.where(strata < 2, rng.random(2_000), usual_error)
    vectors = rng.normal(size=(500, 32)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pool = Traffic(
        strata, forecasts, rng.random(2_000) < forecasts, np.arange(2_000) % 500, vectors
    )
    covered, misses = 0, []
    for _ in range(60):
        traffic = pool.drawn(sum(team.days), None, rng)
        found, truth = review_round(traffic, team, rng).overall, traffic.wrong.mean()
        covered += found.low <= truth <= found.high
        misses.append(found.rate - truth)
    assert covered >= 55
    assert abs(np.mean(misses)) < 3 * np.std(misses) / np.sqrt(60)
