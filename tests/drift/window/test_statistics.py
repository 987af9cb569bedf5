"""The statistics, against independent implementations and by simulation."""

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from oodguard import Trace
from oodguard._drift.window import mmd
from oodguard._drift.window.comparisons import compare_flags, compare_novelty, compare_traits
from oodguard._drift.window.crowding import compare_crowding
from oodguard._drift.window.distances import kl_divergence, mean_transport, sliced_wasserstein
from oodguard._drift.window.permutation import permutation_p_value, splits
from tests import traffic
from tests.scoring import hashed


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cloud(rng, size, dimensions=16, shift=0.0):
    points = rng.standard_normal((size, dimensions), dtype=np.float32) + shift
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def naive_squared_mmd(x, y, gamma):
    def within(points):
        return np.exp(-gamma * pdist(points, "sqeuclidean")).mean()

    return within(x) + within(y) - 2 * np.exp(-gamma * cdist(x, y, "sqeuclidean")).mean()


@pytest.mark.parametrize(("usual", "window"), [(2, 2), (30, 5), (700, 250)])
def test_mmd_equals_the_textbook_estimate_for_every_split(rng, usual, window):
    pooled = np.vstack([cloud(rng, usual), cloud(rng, window, shift=0.3)])
    kernels = mmd.PooledKernels(pooled[:usual], pooled[usual:], rng)
    ways = splits(usual, window, 2, rng)
    expected = [
        [naive_squared_mmd(pooled[~way], pooled[way], sharpness / kernels.median) for way in ways]
        for sharpness in mmd.SHARPNESS
    ]
    assert kernels.squared_mmd(ways)[0] == pytest.approx(np.array(expected), abs=1e-6)


def test_mmd_in_blocks_estimates_the_same_and_keeps_its_scale(rng, monkeypatch):
    monkeypatch.setattr(mmd, "BLOCK", 200)
    usual, window = cloud(rng, 600), cloud(rng, 400, shift=0.5)
    kernels = mmd.PooledKernels(usual, window, rng)
    estimates, standardised = kernels.squared_mmd(splits(600, 400, 400, rng))
    whole = naive_squared_mmd(usual, window, mmd.SHARPNESS[0] / kernels.median)
    assert estimates[0, 0] == pytest.approx(whole, rel=0.1)
    assert standardised[:, 1:].std(axis=1) == pytest.approx(1, abs=0.2)


def test_a_prompts_witness_is_its_part_in_the_tests_mmd(rng):
    baseline = hashed.fit(traffic.usual(300))
    live = baseline.assess([*traffic.usual(20, seed=1), Trace(prompt=traffic.ODD)], hashed.HASHED)
    usual, window = baseline.fit_vectors, np.array([each.vector for each in live])
    witnesses = [each.assessment.shift.mmd_witness for each in live]

    def kernel(squared, median):
        return np.mean([np.exp(-sharpness * squared / median) for sharpness in (0.5, 2, 8)], axis=0)

    within, between = pdist(usual, "sqeuclidean"), cdist(window, usual, "sqeuclidean")
    median = np.median(within)
    expected = kernel(within, median).mean() - kernel(between, median).mean(axis=1)
    assert witnesses == pytest.approx(expected, abs=1e-3)

    kernels = mmd.PooledKernels(usual, window, rng)
    kernels.median = median
    squared_mmd = kernels.squared_mmd(splits(len(usual), len(window), 0, rng))[0].mean()
    tighter = kernel(pdist(window, "sqeuclidean"), median).mean() - kernel(within, median).mean()
    assert squared_mmd == pytest.approx(2 * np.mean(witnesses) + tighter, abs=1e-3)


def test_the_witness_points_at_the_new_rows(rng):
    window = np.vstack([cloud(rng, 90), cloud(rng, 10, shift=5)])
    witness = mmd.PooledKernels(cloud(rng, 300), window, rng).witness()
    assert set(np.argsort(-witness)[:10]) == set(range(90, 100))


def test_sliced_wasserstein_equals_pot_and_scipy(rng):
    usual, window, directions = cloud(rng, 80), cloud(rng, 33, shift=0.4), cloud(rng, 7)
    lines = directions @ np.vstack([usual, window]).T
    (ours,) = mean_transport(lines, splits(80, 33, 0, rng))
    by_scipy = np.mean([stats.wasserstein_distance(line[:80], line[80:]) for line in lines])
    by_pot = ot.sliced_wasserstein_distance(usual, window, projections=directions.T, p=1)
    assert [ours, ours] == pytest.approx([by_scipy, by_pot], rel=1e-4)


def test_kl_recovers_that_of_a_known_mixture(rng):
    corners, usual, window = np.eye(3, dtype=np.float32), [600, 300, 100], [200, 300, 500]
    found = kl_divergence(np.repeat(corners, usual, 0), np.repeat(corners, window, 0), rng)
    assert found.value == pytest.approx(stats.entropy(window, usual), rel=0.02)


@pytest.mark.parametrize("measure", [sliced_wasserstein, kl_divergence])
def test_the_no_drift_value_is_what_quiet_windows_give(rng, measure):
    quiet = [measure(cloud(rng, 200), cloud(rng, 60), rng) for _ in range(40)]
    assert np.mean([each.value / each.no_drift for each in quiet]) == pytest.approx(1, abs=0.25)
    moved = measure(cloud(rng, 200), cloud(rng, 60, shift=1), rng)
    assert moved.value > 2 * moved.no_drift_limit


def test_the_flag_count_equals_fishers_exact_test():
    usual, window = [True] * 4 + [False] * 496, [True] * 9 + [False] * 291
    exact = stats.fisher_exact([[9, 291], [4, 496]], alternative="greater").pvalue
    assert compare_flags(usual, window, np.ones(300)).p_value == pytest.approx(exact, rel=0.1)


def test_the_permutation_p_value_approaches_the_exact_one(rng):
    values = np.array([1, 2, 3, 4, 5, 9, 6, 7, 8, 10], dtype=float)
    exact = stats.mannwhitneyu(values[6:], values[:6], alternative="greater").pvalue
    found = [
        permutation_p_value(lambda ways: ways @ values, 6, 4, permutations=2000, rng=rng)
        for _ in range(20)
    ]
    assert np.mean(found) == pytest.approx(exact, rel=0.25)


TESTS = {
    "mmd": lambda x, y, rng: mmd.mmd_test(x, y, permutations=200, rng=rng),
    "crowding": lambda x, y, rng: compare_crowding(x, y, 200, rng),
    "novelty": lambda x, y, rng: compare_novelty(x[:, 0], y[:, 0], 200, rng),
    "traits": lambda x, y, rng: compare_traits(
        {"words": np.r_[x[:, 0], y[:, 0]]}, len(x), 200, rng
    ),
}


@pytest.mark.parametrize("name", TESTS)
def test_quiet_samples_alarm_at_no_more_than_the_level(rng, name):
    alarms = sum(
        TESTS[name](cloud(rng, 50), cloud(rng, 20), rng).p_value <= 0.1 for _ in range(200)
    )
    assert alarms <= stats.binom.ppf(0.995, 200, 0.1)


@pytest.mark.parametrize("name", TESTS)
def test_a_plain_shift_gets_the_smallest_p_value_and_not_zero(rng, name):
    usual, window = cloud(rng, 60, shift=-3), cloud(rng, 30, shift=3)
    assert TESTS[name](usual, window, rng).p_value == 1 / 201


@pytest.mark.parametrize("name", TESTS)
def test_rows_that_are_all_the_same_show_nothing(rng, name):
    same = np.full((40, 4), 0.5, dtype=np.float32)
    assert TESTS[name](same, same[:15], rng).p_value > 0.05


@given(st.integers(2, 30), st.integers(2, 30), st.integers(1, 100), st.integers(0, 99))
def test_any_shape_gives_finite_numbers(usual, window, dimensions, seed):
    rng = np.random.default_rng(seed)
    x, y = cloud(rng, usual, dimensions), cloud(rng, window, dimensions)
    result = mmd.mmd_test(x, y, permutations=20, rng=rng)
    assert 0 < result.p_value <= 1
    for distance in (result.distance, sliced_wasserstein(x, y, rng), kl_divergence(x, y, rng)):
        assert 0 <= distance.value < np.inf


def test_a_trait_is_described_by_the_side_that_grew(rng):
    words = np.r_[np.full(90, 40.0), np.full(10, 5.0), np.full(50, 5.0)]
    found = compare_traits({"words": words}, 100, 100, rng)
    assert found.message == "100.0% have at most 5 words, usually 10.0%"
