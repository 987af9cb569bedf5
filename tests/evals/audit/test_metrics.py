import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._evals.audit.marking.grading import likeness
from oodguard._evals.audit.marking.length import fit_length

words = st.lists(st.sampled_from(["ab", "cd", "e", "fgh"]), min_size=1, max_size=12).map(" ".join)


def levenshtein(first, second):
    row = list(range(len(second) + 1))
    for i, one in enumerate(first, 1):
        above, row = row, [i]
        for j, other in enumerate(second, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (one != other)))
    return row[-1]


def bleu(text, reference):
    """Papineni et al. (2002), with Chen and Cherry's third smoothing, over the orders that fit."""
    if not set(text) & set(reference):
        return 0
    logs, misses = [], 0
    for n in range(1, min(4, len(text)) + 1):
        own, gold = (
            Counter(tuple(each[i : i + n]) for i in range(len(each) - n + 1))
            for each in (text, reference)
        )
        hits = (own & gold).total()
        misses += not hits
        logs.append(math.log((hits or 2**-misses) / own.total()))
    return math.exp(min(0, 1 - len(reference) / len(text)) + sum(logs) / len(logs))


@given(words, words)
def test_metrics_agree_with_their_definitions(text, reference):
    found = likeness(text, reference)
    assert found.exact_match == (text == reference)
    longer = max(len(text), len(reference))
    assert found.edit_distance == pytest.approx(levenshtein(text, reference) / longer)
    assert found.bleu == pytest.approx(bleu(text.split(), reference.split()))


@given(st.text(), st.text())
def test_any_texts_score_from_0_to_1(text, reference):
    found = likeness(text, reference)
    assert 0 <= found.edit_distance <= 1
    assert 0 <= found.bleu <= 1


def test_a_script_without_spaces_is_compared_by_character():
    assert 0.5 < likeness("她每天卖出九个鸭蛋赚钱", "她每天卖出九个鸭蛋赚了").bleu < 1


def test_long_texts_that_differ_only_at_the_end_are_no_exact_match():
    assert likeness("a " * 500_000 + "b", "a " * 500_000 + "c").exact_match == 0


def answers(rng, rows, accuracy):
    lengths = rng.integers(10, 100, rows).tolist()
    return [(row, length, rng.random() < accuracy(length)) for row, length in enumerate(lengths)]


def gaussian(length):
    return 0.9 * math.exp(-(((length - 30) / 25) ** 2) / 2)


def test_the_fall_with_length_is_the_one_that_a_general_fitter_finds():
    from scipy.optimize import differential_evolution
    from scipy.stats import bernoulli

    drawn = answers(np.random.default_rng(0), 1_500, gaussian)
    _, lengths, right = np.array(drawn).T

    def surprise(parameters):
        peak, center, width = parameters
        return -bernoulli.logpmf(
            right, peak * np.exp(-((lengths - center) ** 2) / 2 / width**2)
        ).sum()

    best = differential_evolution(surprise, [(0.1, 0.99), (10, 99), (10, 99)], rng=0, popsize=8).x
    fit = fit_length(drawn)
    assert fit.falls
    assert (fit.peak, fit.center, fit.width) == pytest.approx(best, rel=0.02)
    assert fit.width_low < 25 < fit.width_high


def test_a_cliff_is_narrower_than_one_step():
    fit = fit_length([(row, 2 + row % 5, row % 5 == 2) for row in range(200)], center=4)
    assert (fit.peak, fit.center) == pytest.approx((1, 4))
    assert fit.width_high < 0.5


def test_flat_accuracy_is_seldom_called_a_fall_even_with_repeats():
    rng = np.random.default_rng(0)
    assert sum(fit_length(answers(rng, 80, lambda _: 0.7) * 4).falls for _ in range(20)) <= 2


@pytest.mark.parametrize("right", [True, False])
def test_all_right_or_all_wrong_is_flat(right):
    assert not fit_length([(row, row, right) for row in range(40)]).falls


def test_two_lengths_or_few_rows_are_not_fitted():
    assert fit_length([(row, row % 2, True) for row in range(100)]) is None
    assert fit_length([(row, row, True) for row in range(5)]) is None
