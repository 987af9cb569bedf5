import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from benchmarks.audit import SAMPLES, coverage
from oodguard._core.intervals import (
    Interval,
    clopper_pearson,
    clustered_mean,
    difference_of,
    mean_of,
    upper_bound,
    weighted_sum,
)

RUNS = 600
# Two and a half standard errors of a simulated coverage below 95%.
LEAST_COVERAGE = 0.928


@pytest.mark.parametrize(("right", "rows"), [(0, 1), (1, 1), (0, 30), (7, 20), (399, 400)])
def test_right_and_wrong_answers_get_the_exact_interval(right, rows):
    found = mean_of((row, row < right) for row in range(rows))
    assert (found.low, found.high) == pytest.approx(proportion_confint(right, rows, method="beta"))


def test_copies_of_a_row_add_no_certainty():
    once = [(row, row % 3 > 0) for row in range(30)]
    assert mean_of(once * 10).low == pytest.approx(mean_of(once).low)
    assert mean_of(once * 10).units == 30


def test_two_sides_that_never_differ_may_still_differ_on_unseen_rows():
    found = difference_of((row, 0) for row in range(50))
    _, most = proportion_confint(0, 50, method="beta")
    assert (found.low, found.high) == pytest.approx((-most, most))


@pytest.mark.parametrize("differences", [False, True])
def test_the_bounds_are_those_of_the_bootstrap_that_they_stand_for(differences):
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 0, 1], 60, p=[0.15, 0.8, 0.05]) if differences else rng.beta(5, 1, 60)
    found = (difference_of if differences else mean_of)(enumerate(values))
    weights = rng.dirichlet(np.ones(61), 40_000)
    low = np.quantile(weights @ np.append(values, -differences), 0.025)
    high = np.quantile(weights @ np.append(values, 1), 0.975)
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.01)


@pytest.mark.parametrize(("lost", "won"), [(20, 5), (12, 10), (9, 0), (3, 0), (40, 30)])
def test_a_difference_is_clear_where_mcnemars_test_says_so(lost, won):
    found = difference_of(enumerate([-1] * lost + [1] * won + [0] * 100))
    assert (found.high < 0) == (mcnemar([[100, lost], [won, 0]]).pvalue < 0.05)


@pytest.mark.parametrize("draw", SAMPLES.values(), ids=SAMPLES)
def test_the_truth_is_covered_as_often_as_promised(draw):
    assert coverage(draw, RUNS) >= LEAST_COVERAGE


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(-1, 1)), min_size=1))
def test_an_interval_holds_its_estimate_and_stays_in_range(scores):
    found = difference_of(scores)
    assert -1 - 1e-9 <= found.low <= found.value <= found.high <= 1 + 1e-9


def test_no_scores_give_no_estimate():
    assert mean_of([]) is None


@pytest.mark.parametrize(("hits", "size"), [(0, 1), (0, 30), (7, 20), (2.5, 11.25), (400, 400)])
def test_shares_get_the_exact_bounds_at_any_size(hits, size):
    exact = proportion_confint(hits, size, method="beta")
    assert clopper_pearson(hits / size, size).bounds == pytest.approx(exact)
    _, one_sided = proportion_confint(hits, size, alpha=0.02, method="beta")
    assert upper_bound(hits / size, size, 0.99) == pytest.approx(one_sided)


def test_a_sum_of_intervals_is_newcombes():
    def wilson(hits, size):
        return Interval(hits / size, *proportion_confint(hits, size, method="wilson"))

    misses_of_second = wilson(45, 50)
    found = weighted_sum([(1, wilson(12, 40)), (1, misses_of_second)])
    difference = confint_proportions_2indep(12, 40, 5, 50, method="newcomb")
    assert (found.low - 1, found.high - 1) == pytest.approx(difference)


def test_a_clustered_mean_has_the_cluster_robust_interval():
    rng = np.random.default_rng(0)
    units = rng.integers(0, 12, 90) * 3
    values = units + rng.normal(size=90)
    fit = OLS(values, np.ones(90)).fit(cov_type="cluster", cov_kwds={"groups": units}, use_t=True)
    assert clustered_mean(values, units).bounds == pytest.approx(tuple(fit.conf_int()[0]))
    assert clustered_mean(values, np.zeros(90, int)) is None
