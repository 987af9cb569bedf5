"""The statistics against independent implementations, and by their error rates."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.metrics import f1_score
from statsmodels.stats.contingency_tables import StratifiedTable, mcnemar
from statsmodels.stats.multitest import multipletests

from benchmarks import advice_traffic
from benchmarks.advice_traffic import outcomes_of
from oodguard._core.intervals import LEVEL
from oodguard._tuning.advice.analysis.classes import classes_of, macro_f1
from oodguard._tuning.advice.analysis.contrast import Effects, contrast, holm
from oodguard._tuning.advice.analysis.length import length_effect
from oodguard._tuning.advice.analysis.modes import compare_modes
from oodguard._tuning.advice.analysis.personas import persona_spread
from oodguard._tuning.advice.analysis.selection import sample_by_prompt

RUNS = 60
TOO_MANY = binom.ppf(0.99, RUNS, LEVEL)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def paired(first, second, copies=1):
    correct = np.tile(np.array([*first, *second], float), copies)
    question = np.tile(np.arange(len(first)), 2 * copies)
    is_first = np.tile(np.repeat([True, False], len(first)), copies)
    return contrast(correct, is_first, question, question, paired=True)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=80))
def test_pairs_get_mcnemars_exact_test_however_often_they_are_repeated(pairs):
    first, second = np.array(pairs, int).T
    table = np.bincount(2 * first + second, minlength=4).reshape(2, 2)
    found = paired(first, second)
    assert found.p_value == pytest.approx(mcnemar(table, exact=True).pvalue)
    assert found.difference == pytest.approx(first.mean() - second.mean())
    assert found.interval[0] <= found.difference <= found.interval[1]
    assert paired(first, second, copies=5) == found


def test_unpaired_groups_get_mantel_and_haenszels_test(rng):
    strata = rng.integers(4, size=6_000)
    first = rng.random(6_000) < 0.35 + 0.1 * strata
    correct = rng.random(6_000) < 0.4 + 0.1 * strata + 0.03 * first
    cells = np.bincount(4 * strata + 2 * ~first + ~correct).reshape(4, 2, 2)
    found = contrast(correct.astype(float), first, strata, np.arange(6_000), paired=False)
    test = StratifiedTable(list(cells)).test_null_odds(correction=True)
    assert found.p_value == pytest.approx(test.pvalue, rel=0.05)
    fit = sm.OLS(correct.astype(float), np.column_stack([first, np.eye(4)[strata]])).fit()
    assert found.difference == pytest.approx(fit.params[0])
    assert found.interval == pytest.approx(tuple(fit.conf_int()[0]), abs=0.001)


def test_equal_weights_give_holms_correction(rng):
    p_values = rng.random(60).round(1) ** 8 + 1e-9
    expected = multipletests(p_values, method="holm")[1]
    assert holm(p_values, np.ones(len(p_values))) == pytest.approx(expected)


def test_adjusted_accuracies_differ_as_least_squares_says(rng):
    strata, groups = rng.integers(5, size=900), rng.integers(3, size=900)
    correct = (rng.random(900) < 0.3 + 0.1 * strata + 0.05 * groups).astype(float)
    fit = sm.OLS(correct, np.column_stack([np.eye(3)[groups][:, 1:], np.eye(5)[strata]])).fit()
    levels = np.array(
        [v for v, _ in Effects.of(correct, groups, strata, np.arange(900)).adjusted()]
    )
    assert levels[1:] - levels[0] == pytest.approx(fit.params[:2])


def test_macro_f1_is_scikit_learns(rng):
    truth = rng.choice(["A", "B", "C"], 300, p=[0.7, 0.2, 0.1])
    said = np.where(rng.random(300) < 0.6, truth, rng.choice(["A", "B", "C", "none"], 300))
    worded = [f"({each}) it is" if each != "none" else None for each in said]
    outcomes = outcomes_of(truth == said, truth=[f"({each})" for each in truth], answer=worded)
    value, (low, high) = macro_f1(outcomes, classes_of(outcomes), rng)
    assert value == pytest.approx(f1_score(truth, said, labels=["A", "B", "C"], average="macro"))
    assert value - 0.1 < low < value < high < value + 0.1


def test_two_classes_need_no_reference(rng):
    truth, said = rng.choice(["yes", "no"], (2, 100), p=[0.8, 0.2])
    outcomes = outcomes_of(truth == said, answer=said.tolist())
    value, _ = macro_f1(outcomes, classes_of(outcomes), rng)
    assert value == pytest.approx(f1_score(truth, said, average="macro"))


@pytest.mark.parametrize(
    ("truth", "reason"),
    [
        ([str(n % 20) for n in range(100)], "not a few recurring classes"),
        ([f"text {n}" for n in range(100)], "not a few recurring classes"),
        (None, "true class"),
    ],
)
def test_no_macro_f1_says_why(truth, reason):
    outcomes = outcomes_of(np.arange(100) % 2, truth=truth, answer=list("abcde") * 20)
    assert reason in classes_of(outcomes).why_not


@pytest.mark.parametrize("name", advice_traffic.NO_MODE_IS_BETTER)
def test_a_false_winner_is_rare(name, rng):
    def names_one():
        overall, topics = compare_modes(advice_traffic.NO_MODE_IS_BETTER[name](rng), rng)
        return any(each.clear for table in (overall, *topics) for each in table.comparisons)

    assert sum(names_one() for _ in range(RUNS)) <= TOO_MANY


def test_the_best_mode_beats_every_other_but_a_mode_hardly_used(rng):
    def overall(**accuracies):
        correct = [n < 200 * share for share in accuracies.values() for n in range(200)]
        modes = [*np.repeat(list(accuracies), 200).tolist(), "typo"]
        question = [*range(200)] * len(accuracies) + [0]
        return compare_modes(outcomes_of([*correct, True], mode=modes, question=question), rng)[0]

    assert overall(a=0.9, b=0.7, c=0.5).best_mode == "a"
    tied = overall(a=0.9, b=0.89, c=0.5)
    assert tied.best_mode is None
    assert {each.against for each in tied.comparisons if each.clear} == {"c"}


def test_a_better_model_is_not_taken_for_a_better_mode(rng):
    model = np.arange(4_000) % 2
    mode = np.where(rng.random(4_000) < 0.2 + 0.6 * model, "cot", "direct").tolist()
    outcomes = outcomes_of(rng.random(4_000) < 0.5 + 0.4 * model, mode=mode, model=model)
    overall, _ = compare_modes(outcomes, rng)
    assert overall.of("cot").accuracy > overall.of("direct").accuracy + 0.2
    assert overall.best_mode is None


@pytest.mark.parametrize("name", advice_traffic.NO_BEST_LENGTH)
def test_a_false_best_range_is_rare(name, rng):
    found = [length_effect(advice_traffic.NO_BEST_LENGTH[name](rng)) for _ in range(RUNS)]
    assert sum(each.best_range is not None for each in found) <= TOO_MANY


@pytest.mark.parametrize("repeats", [1, 2, 8])
def test_an_inverted_u_is_found_with_its_peak(repeats, rng):
    simulate = advice_traffic.lengths(lambda logs: 1 - 2 * logs**2, repeats=repeats, rows=4_000)
    found = length_effect(simulate(rng))
    assert (found.shape, found.paired) == ("inverted_u", repeats > 1)
    assert 70 < found.best_range[0] < 150 < found.best_range[1] < 300


def test_repeats_tell_a_hard_question_from_long_reasoning(rng):
    found = length_effect(advice_traffic.lengths(lambda logs: 0.5 * logs, repeats=8)(rng))
    assert found.shape == "rises"


def test_a_lucky_persona_with_few_traces_is_not_the_best(rng):
    outcomes = advice_traffic.personas(np.array([0.85, 0.7, 0.7, 0.55, 1]), [400] * 4 + [3], rng)
    found = persona_spread(outcomes, rng)
    assert (found.best, found.worst, found.clear) == ("p0", "p3", True)
    assert found.spread == pytest.approx(0.3, abs=0.06)


def test_shrinking_brings_personas_nearer_the_truth_and_equals_rarely_differ(rng):
    plain, shrunk, clear = [], [], 0
    for _ in range(RUNS):
        truth = rng.uniform(0.6, 0.8, 12)
        for each in persona_spread(advice_traffic.personas(truth, 15, rng), rng).ranking:
            plain.append(each.accuracy - truth[int(each.persona[1:])])
            shrunk.append(each.shrunk - truth[int(each.persona[1:])])
        clear += persona_spread(advice_traffic.personas(np.full(12, 0.7), 50, rng), rng).clear
    assert np.std(shrunk) < 0.7 * np.std(plain)
    assert clear <= TOO_MANY


def test_a_sample_keeps_pairs_and_is_not_filled_by_one_prompt():
    prompts = [f"question {n}" for n in range(3_000)] * 2 + ["hi"] * 20_000
    keys, found = sample_by_prompt(enumerate(prompts), 5_000)
    names, counts = np.unique([prompts[key] for key in keys], return_counts=True)
    assert (len(keys), found) == (5_000, 26_000)
    assert counts.max() <= 64
    assert np.count_nonzero(counts != 2) <= 2 < len(names)


rows = st.tuples(st.booleans(), *[st.integers(0, 2)] * 4, st.integers(0, 70), st.integers(0, 3))


@given(st.lists(rows, min_size=1, max_size=30), st.sampled_from([1, 20]))
def test_any_verdicts_give_finite_results(given_rows, copies):
    correct, mode, persona, topic, model, question, tokens = np.tile(given_rows, (copies, 1)).T
    names = {"mode": mode, "persona": persona, "topic": topic, "truth": topic, "answer": mode}
    outcomes = outcomes_of(
        correct,
        question=question + 71 * (np.arange(len(correct)) // len(given_rows)),
        model=model,
        reasoning_tokens=tokens,
        **{name: [f"n{v}" if v else None for v in column] for name, column in names.items()},
    )
    rng = np.random.default_rng(0)
    with np.errstate(all="raise", under="ignore"):
        found = compare_modes(outcomes, rng), length_effect(outcomes), persona_spread(outcomes, rng)
    assert "nan" not in repr(found)
