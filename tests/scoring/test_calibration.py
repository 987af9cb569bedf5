import math
import random
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oodguard import Trace
from oodguard._scoring.conformal.calibration import Tail, units_needed
from oodguard._scoring.conformal.ranking import Ranking
from oodguard._scoring.conformal.units import Weights
from tests.conftest import shared_rows
from tests.scoring import hashed
from tests.traffic import usual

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


AXES = ("task", "length", "format")


def calibrated(strengths, units, flag_rate=0.01):
    weights = Weights.of(units, np.arange(len(units)))
    ranking = Ranking.of(by_axis(strengths), weights.rows.tolist())
    return ranking, ranking.threshold(weights.units, flag_rate)


def by_axis(strengths):
    return [dict(zip(AXES, row, strict=False)) for row in strengths.tolist()]


def assert_nine_in_ten(kept):
    assert stats.binomtest(sum(kept), len(kept), 0.9, alternative="less").pvalue > 0.01


def edge(ranking, threshold):
    """The least task strength that is flagged, where that is the only axis."""
    ((_, tail),) = ranking.turns
    first_flagged = next(i for i, p in enumerate(tail.shares) if p <= threshold.p_value)
    return tail.values[first_flagged - 1]


@pytest.mark.parametrize("size", [20, 400, 1_000])
def test_the_threshold_keeps_its_promise_nine_times_in_ten(size):
    rng, kept = np.random.default_rng(size), []
    for _ in range(100):
        ranking, threshold = calibrated(rng.random((size, 1)), np.arange(size))
        kept.append(1 - edge(ranking, threshold) <= threshold.flag_rate)
    assert_nine_in_ten(kept)
    assert not all(kept)


def test_the_promise_holds_with_very_unequal_sessions():
    rng, kept = np.random.default_rng(0), []
    for _ in range(100):
        turns = np.where(rng.random(300) < 0.1, 30, 1)
        units = np.arange(300).repeat(turns)
        ranking, threshold = calibrated(rng.random((300, 1))[units], units, flag_rate=0.05)
        kept.append(1 - edge(ranking, threshold) <= threshold.flag_rate < 0.07)
    assert_nine_in_ten(kept)


def test_one_endless_session_does_not_void_the_promise():
    units = np.arange(600).repeat([3_000] + [1] * 599)
    _, threshold = calibrated(np.random.default_rng(0).random((len(units), 1)), units)
    assert threshold.flag_rate == 0.01


def test_taking_turns_leaves_the_p_value_exact():
    """Of n + 1 exchangeable rows, the last is as likely to get any rank, strays or no strays."""
    rng, ranks = np.random.default_rng(0), []
    for _ in range(1_500):
        strengths = rng.exponential((1, 2, 4), (8, 3))
        ranking = Ranking.of(by_axis(strengths[:-1]), [1.0] * 7)
        ranks.append(round(8 * ranking.rank(by_axis(strengths)[-1]).p_value))
    assert stats.chisquare(np.bincount(ranks)[1:]).pvalue > 0.01


@given(st.integers(0, 1_000), st.tuples(*[st.floats(0, 12)] * 3), st.sampled_from(AXES[1:]))
def test_the_score_reads_as_the_p_value_and_never_rises_without_an_axis(seed, live, missing):
    usual = np.random.default_rng(seed).exponential((0.5, 1, 2), (200, 3))
    ranking, strengths = calibrated(usual, np.arange(200))[0], dict(zip(AXES, live, strict=True))
    rank = ranking.rank(strengths)
    assert rank.score == pytest.approx(-math.log10(rank.p_value)) or rank.p_value == 1 / 201
    assert ranking.rank(strengths | {missing: None}).score <= rank.score


@pytest.mark.parametrize(("stray", "shifted"), [*permutations(range(3), 2)])
def test_strays_on_one_axis_do_not_hide_a_shift_on_another(stray, shifted):
    usual = np.random.default_rng(0).exponential(0.4, (800, 3))
    usual[:6, stray] = range(20, 26)
    ranking, threshold = calibrated(usual, np.arange(800))
    rank = ranking.rank(dict.fromkeys(AXES, 0.0) | {AXES[shifted]: 6.0})
    assert rank.p_value <= threshold.p_value
    assert rank.leader == AXES[shifted]


def test_a_small_baseline_gets_past_strays_on_two_axes_and_says_what_that_costs():
    usual = np.random.default_rng(0).exponential(0.4, (450, 3))
    usual[:6, 2] = range(20, 26)
    assert calibrated(usual, np.arange(450))[1].flag_rate == 0.01
    usual[6, 0] = 9
    ranking, threshold = calibrated(usual, np.arange(450))
    assert ranking.rank(dict.fromkeys(AXES, 0.0) | {"task": 5.0}).p_value <= threshold.p_value
    assert threshold.flag_rate == 0.012


def test_oddly_spaced_members_do_not_hide_another_topic():
    prompts = [trace.prompt for trace in usual(400)]
    prompts[:6] = (p.replace(" ", gap) for p, gap in zip(prompts, "\t\n\xa0\r\f\v", strict=False))
    baseline = hashed.fit([Trace(prompt=prompt) for prompt in prompts])
    riddle = Trace(prompt="Bo has 2 hands and no arms to wave at you. What is he?")
    (found,) = hashed.assess(baseline, [riddle])
    assert found.flagged
    assert "task" in {reason.axis for reason in found.reasons}


def test_too_few_units_promise_a_higher_rate():
    enough = units_needed(0.01)
    thresholds = [calibrated(np.arange(n)[:, None] / n, np.arange(n)) for n in (enough - 1, enough)]
    assert [threshold.flag_rate for _, threshold in thresholds] == [0.011, 0.01]


def test_real_traces_are_flagged_as_promised_with_and_without_their_reasoning():
    rows = random.Random(0).sample(shared_rows("gsm8k"), 2_200)
    traces = [Trace(prompt=row["prompt"], reasoning=row["gold_reasoning"]) for row in rows]
    half_captured = [t if n % 2 else Trace(prompt=t.prompt) for n, t in enumerate(traces[:1_200])]
    baseline, live = hashed.fit(half_captured, flag_rate=0.05), traces[1_200:]
    whole = hashed.flagged_share(baseline, live)
    bare = hashed.flagged_share(baseline, [replace(trace, reasoning=None) for trace in live])
    assert 0.01 < bare <= whole <= 0.06
