import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oodguard import Trace
from oodguard._scoring.calibration import Tail, Threshold, units_needed
from tests.conftest import shared_rows
from tests.scoring import hashed

VALUE = st.floats(-100, 100).map(lambda value: round(value, 1))
USUAL = st.lists(VALUE, min_size=1, max_size=60)


@given(USUAL, VALUE)
def test_the_p_value_is_conformal(usual, value):
    expected = (1 + sum(each >= value for each in usual)) / (len(usual) + 1)
    assert Tail.of(usual, 1.0).p_value(value) == pytest.approx(expected)


@given(USUAL, VALUE)
def test_a_thinned_tail_never_understates_the_p_value(usual, value):
    assert Tail.of(usual, 1.0, most=8).p_value(value) >= Tail.of(usual, 1.0).p_value(value)


def test_the_score_reads_as_the_p_value_and_keeps_rising():
    tail = Tail.of(list(range(99)), 1.0)
    assert tail.score(90) == pytest.approx(1.0)
    assert 2 < tail.score(99) < tail.score(200) < tail.score(1e9) < math.inf


def test_a_constant_is_unremarkable_until_it_moves():
    tail = Tail.of([4.0] * 500, resolution=0.1)
    assert tail.surprise(4.0) == 0
    assert tail.surprise(5.0) > 5


@pytest.mark.parametrize("size", [20, 230, 1_000, 5_000])
def test_the_threshold_keeps_its_promise_nine_times_in_ten(size):
    rng, kept = np.random.default_rng(size), []
    for _ in range(100):
        tail = Tail.of(rng.random(size), 1.0)
        threshold = Threshold.of(tail, size, 0.01)
        first_flagged = next(i for i, p in enumerate(tail.shares) if p <= threshold.p_value)
        kept.append(1 - tail.values[first_flagged - 1] <= threshold.flag_rate)
    assert stats.binomtest(sum(kept), len(kept), 0.9, alternative="less").pvalue > 0.01
    assert not all(kept)


def test_too_few_units_promise_a_higher_rate():
    enough = units_needed(0.01)
    rates = [Threshold.of(Tail.of(range(n), 1.0), n, 0.01).flag_rate for n in (enough - 1, enough)]
    assert rates == [0.011, 0.01]


def test_real_traces_are_flagged_as_promised_with_and_without_their_reasoning():
    rows = random.Random(0).sample(shared_rows("gsm8k"), 2_200)
    traces = [Trace(prompt=row["prompt"], reasoning=row["gold_reasoning"]) for row in rows]
    half_captured = [t if n % 2 else Trace(prompt=t.prompt) for n, t in enumerate(traces[:1_200])]
    baseline, live = hashed.fit(half_captured, flag_rate=0.05), traces[1_200:]
    whole = hashed.flagged_share(baseline, live)
    bare = hashed.flagged_share(baseline, [replace(trace, reasoning=None) for trace in live])
    assert 0.01 < bare <= whole <= 0.06
