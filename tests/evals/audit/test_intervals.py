import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from benchmarks.audit import SAMPLES, coverage
from oodguard._evals.audit.marking.intervals import difference_of, mean_of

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
