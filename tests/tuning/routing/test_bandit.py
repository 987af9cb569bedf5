import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from statsmodels.stats.proportion import proportion_confint

from oodguard._sdk.choice import Menu
from oodguard._trace.errors import InputError
from oodguard._tuning.routing.bandit import experience, regression
from oodguard._tuning.routing.bandit.experience import Experience, JudgedCalls
from oodguard._tuning.routing.bandit.replay import History, estimate, replay
from oodguard._tuning.routing.bandit.thompson import EXPLORATION, Bandit

PERSONAS = ["a", "b", "c", "d"]


def world(count, accuracy, seed=0, tokens=0.0):
    """`accuracy` has a row for each topic and a column for each choice."""
    rng, accuracy = np.random.default_rng(seed), np.array(accuracy)
    topics = rng.integers(len(accuracy), size=count)
    contexts = np.eye(40)[topics] + rng.normal(0, 0.05, (count, 40))
    right = rng.random((count, accuracy.shape[1])) < accuracy[topics]
    return History(contexts.astype(np.float32), right * 1.0, np.zeros(right.shape) + tokens), topics


def examples(history, names, seed=0):
    rows = np.arange(len(history.right))
    picks = np.random.default_rng([seed, 1]).integers(len(names), size=len(rows))
    chosen = [names[pick] for pick in picks]
    return JudgedCalls(
        history.contexts, chosen, history.right[rows, picks], history.tokens[rows, picks]
    )


def picks(history, names, price=0.0, delay=0):
    menu = Menu.of(personas=names, token_price=price)
    return replay(history, menu, np.random.default_rng(0), delay=delay).picks


@pytest.mark.parametrize("delay", [0, 200])
def test_it_finds_each_topics_persona(delay):
    history, topics = world(1_200, 0.5 + 0.35 * np.eye(4))
    assert (picks(history, PERSONAS, delay=delay) == topics)[600:].mean() > 0.85


def test_a_price_buys_the_cheap_choice_only_where_it_is_as_good():
    history, topics = world(1_000, [[0.9, 0.3], [0.7, 0.7]], tokens=np.array([1_000, 10]))
    cheap = picks(history, ["cot", "direct"], price=0.0002)[500:]
    assert cheap[topics[500:] == 0].mean() < 0.1
    assert cheap[topics[500:] == 1].mean() > 0.8


def test_a_replay_never_sees_another_choices_outcome_or_a_verdict_early():
    history, _ = world(300, [[0.9, 0.3], [0.3, 0.9]])
    first = picks(history, ["a", "b"], delay=100)
    right = history.right.copy()
    right[np.arange(300), 1 - first] = 1 - right[np.arange(300), 1 - first]
    right[200:] = 1 - right[200:]
    changed = History(history.contexts, right, history.tokens)
    assert (picks(changed, ["a", "b"], delay=100) == first).all()
    assert (picks(changed, ["a", "b"]) != first).any()


def test_the_odds_are_those_of_a_gaussian_process_on_the_raw_rows(monkeypatch):
    monkeypatch.setattr(regression, "OWN_WEIGHTS", (0.3,))
    seen = examples(world(120, [[0.6, 0.5], [0.5, 0.6]])[0], ["a", "b"])
    learned = Experience.of(seen)
    features = np.array([learned.features(context) for context in seen.contexts])
    dots, is_a = features @ features.T, np.array(seen.choices) == "a"
    own = 0.2**2 + 0.3**2 * dots
    kernel = 0.5**2 + 0.4**2 * dots + own * np.equal.outer(is_a, is_a) + np.eye(120) / 5
    between = own[0] * np.where(is_a, 1, -1)
    mean = between @ np.linalg.solve(kernel, seen.right - 0.5)
    deviation = np.sqrt(2 * own[0, 0] - between @ np.linalg.solve(kernel, between))
    expected = (1 - EXPLORATION) * norm.cdf(1.5 * mean / deviation) + EXPLORATION / 2
    odds = Bandit(learned).odds(seen.contexts[0], Menu.of(["a", "b"]))
    assert odds.probabilities[0] == pytest.approx(expected, abs=1e-6)


def test_draws_follow_the_logged_probabilities():
    seen = examples(world(40, [[0.6, 0.5, 0.5, 0.4]])[0], PERSONAS)
    odds = Bandit(Experience.of(seen)).odds(seen.contexts[0], Menu.of(personas=PERSONAS))
    rng = np.random.default_rng(0)
    drawn = [odds.draw(rng) for _ in range(3_000)]
    for choice in set(drawn):
        assert drawn.count(choice) / 3_000 == pytest.approx(choice.probability, abs=0.03)
    assert {choice for choice in drawn if choice.reason == "best"} == {PERSONAS[odds.best]}


@given(
    count=st.integers(0, 60),
    names=st.lists(st.sampled_from("abcdefg"), min_size=1, unique=True),
    price=st.sampled_from([0, 1e-4, 1]),
    same_prompt=st.booleans(),
)
def test_every_listed_choice_has_a_chance_whatever_was_learned(count, names, price, same_prompt):
    history, _ = world(count, [[1, 0, 0.5]], tokens=np.array([0, 200_000, 5]))
    if same_prompt:
        history.contexts[:] = 1
    learned = Experience.from_bytes(Experience.of(examples(history, "abc")).to_bytes())
    odds = Bandit(learned).odds(np.ones(40, np.float32), Menu.of(names, token_price=price))
    assert odds.probabilities.sum() == pytest.approx(1)
    assert odds.probabilities.min() >= EXPLORATION / len(names) - 1e-12


def test_the_verdicts_decide_how_much_the_prompt_matters():
    def fitted(accuracy):
        factors = Experience.of(examples(world(3_000, accuracy)[0], "ab")).factors
        return regression.ChoiceMatrix(factors).likeliest_own_weight()

    assert fitted([[0.8, 0.6], [0.6, 0.4]] * 8) < fitted([[0.9, 0.1], [0.1, 0.9]] * 8)


def test_a_new_choice_is_tried_and_a_removed_one_is_not():
    seen = examples(world(600, [[0.6, 0.6, 0.95]])[0], "abc")
    odds = Bandit(Experience.of(seen)).odds(seen.contexts[0], Menu.of(["a", "b", "new"]))
    assert odds.names == ("a", "b", "new")
    assert odds.probabilities[2] > 0.2


def test_state_of_another_format_or_damaged_is_refused(monkeypatch):
    data = Experience.none().to_bytes()
    with pytest.raises(InputError, match="damaged"):
        Experience.from_bytes(data[:-30])
    monkeypatch.setattr(experience, "FORMAT_VERSION", 2)
    with pytest.raises(InputError, match="format 1"):
        Experience.from_bytes(data)


def test_an_exact_estimate_is_the_mean_with_wilsons_interval():
    history, _ = world(200, [[0.7, 0.4]])
    found = estimate(history, np.array([1.0, 0.0]), np.ones((200, 2)))
    wins = history.right[:, 0].sum()
    assert found.accuracy == pytest.approx(wins / 200)
    assert found.accuracy_interval == pytest.approx(proportion_confint(wins, 200, method="beta"))


def test_off_policy_intervals_cover_the_truth_where_plain_means_mislead():
    accuracy, covered, plain = [[0.9, 0.8], [0.4, 0.2]], [], []
    for seed in range(300):
        history, topics = world(600, accuracy, seed)
        logged = np.array([[0.1, 0.9], [0.9, 0.1]])[topics]
        first = np.random.default_rng([seed, 1]).random(600) < logged[:, 0]
        history.right[np.arange(600), first * 1] = np.nan
        found = estimate(history, np.array([1.0, 0.0]), logged)
        low, high = found.accuracy_interval
        covered.append(low <= 0.65 <= high)
        plain.append(np.nanmean(history.right[:, 0]))
    assert np.mean(covered) >= 0.93
    assert np.mean(plain) < 0.5
