from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oodguard._drift.monitors import excess
from oodguard._drift.monitors.bets import cusum
from oodguard._drift.monitors.pace import calls_a_month
from oodguard._drift.monitors.registry import monitors
from oodguard._drift.monitors.rhythm import MONTH
from tests.drift.monitors import synthetic as s


@given(st.integers(0, 50), st.lists(st.integers(-20, 20), min_size=1))
def test_cusum_is_pages_recursion(start, steps):
    expected = [start]
    for step in steps:
        expected.append(max(0, expected[-1] + step))
    assert cusum(np.array([start]), np.array([steps])).tolist() == [expected[1:]]


@pytest.mark.parametrize(("hits", "count"), [(0, 30), (3, 300), (50, 100), (7, 7)])
def test_the_bound_is_scipys_exact_interval(hits, count):
    exact = stats.binomtest(hits, count, alternative="less").proportion_ci(0.95).high
    assert excess.upper_bound(hits / count, count) == pytest.approx(exact)


def test_turns_that_repeat_their_session_add_no_certainty():
    rng, units = np.random.default_rng(0), np.repeat(np.arange(400), 5)
    assert excess.independent_count(rng.random(400)[units], units) == pytest.approx(400)
    assert excess.independent_count(rng.random(2_000), units) > 1_600


@pytest.mark.parametrize("name", ["inputs", "lengths", "reasoning_style", "answer_style"])
@pytest.mark.parametrize("size", [100, 1_000])
def test_false_alarms_keep_to_the_allowance_over_lucky_and_unlucky_baselines(name, size):
    count, between, alarms = 5_000, 5_000, 0
    for seed in range(12):
        monitor = monitors()[name].build(s.usual(size, seed=100 + seed))
        found = monitor.update(
            {}, s.calls(count, seed), np.ones(count, bool), np.full(count, np.log(between))
        )
        alarms += sum(finding.onset_row is not None for finding in found)
    assert alarms <= 12 * count / between


def test_the_budget_and_the_pace_set_the_threshold():
    def opened(budget, seconds_apart):
        stream = s.calls(2_000, seconds_apart=seconds_apart)
        stream = s.changed(stream, slice(500, None, 8), s.new_topic)
        return s.engine(budget=budget).update({}, stream)[0].row

    assert opened(1, 300) < opened(1, 0.01)
    assert opened(10, 3) < opened(0.001, 3)


def test_the_pace_ignores_order_and_stray_times():
    times = np.arange(300) * 60.0
    times[:128] = np.random.default_rng(0).permutation(times[:128])
    times[5] = 4e9
    assert calls_a_month({}, times)[[0, 130]] == pytest.approx([1e6, MONTH / 60], rel=0.05)
    assert calls_a_month({}, np.zeros(300))[-1] == 1e6


def test_a_topic_that_is_worse_in_the_baseline_too_is_no_harm():
    def with_a_hard_topic(seen):
        return s.changed(seen, (seen.topics == 0) & (seen.rows % 5 == 0), s.cut_off)

    monitor = monitors()["checks"].build(s.as_usual(with_a_hard_topic(s.calls(2_000, 99))))
    watched, rarity = np.ones(3_000, bool), np.full(3_000, 14.0)
    hard = with_a_hard_topic(replace(s.calls(3_000), topics=np.zeros(3_000, int)))
    assert monitor.update({}, hard, watched, rarity) == []
    assert monitor.update({}, replace(hard, topics=hard.topics + 1), watched, rarity)
