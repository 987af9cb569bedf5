import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.training import collapsing, first_alarm
from oodguard.training import CollapseCallback, LengthReward
from tests import seams

REWARD = LengthReward(target_length=10, weight=0.1)


def said(content, **fields):
    return [{"role": "assistant", "content": content, **fields}]


@pytest.mark.parametrize(
    ("prompt", "completion", "reward"),
    [
        ("", "<think>two and two</think> 4", 1.3),
        ("", "<think>two and two</think> 5", 0),
        ("", "<reason>two and two</reason><answer>4</answer>", 1.3),
        ("", "Take two, and add another two to it. The answer is 4.", 1.8),
        ("", "<think></think>4", 1),
        ("", "<think>" + "so " * 9 + "</think>4", 1.9),
        ("", "<think>" + "so " * 10 + "</think>4", 1),
        ("", "<think>so</think>I cannot say", 0),
        ("", "<think>the answer is 4", 0),
        ("", "", 0),
        ("Sum? <think>\n", "two and two</think>4", 1.3),
        ("Sum? <think>\n", "The answer is 4.", 0),
        (said("<think>"), said("The answer is 4."), 0),
        ([{"role": "user", "content": "Sum?"}], said("two and two\n</think>\n\n4"), 1.3),
        ([], said("4", reasoning_content="two and two"), 1.3),
        ([], said([{"type": "text", "text": "4"}], thinking="two and two"), 1.3),
        (
            [],
            [
                *said(None, thinking="add"),
                {"role": "tool", "content": "9"},
                *said("4", thinking="so"),
            ],
            1.2,
        ),
    ],
)
def test_the_reward_follows_the_formula(prompt, completion, reward):
    assert REWARD(prompts=[prompt], completions=[completion], answer=["4"]) == [
        pytest.approx(reward)
    ]


@given(st.lists(st.sampled_from(["<think>", "</think>", "<answer>", "4", " so ", "\n"])), st.text())
def test_by_default_length_never_outweighs_being_right(pieces, text):
    (reward,) = LengthReward(target_length=5)(completions=["".join(pieces) + text], answer=["4"])
    assert reward == 0 or 1 <= reward < 1.5


def test_the_right_answer_is_read_in_any_usual_form():
    answers = [4, "2 + 2 = 4\n#### 4", [1, 2], True, None]
    completions = ["4", "4", "[1,2]", "Yes", "4"]
    assert REWARD(completions=completions, solution=answers) == [1, 1, 1, 1, None]
    assert LengthReward(answer_column="label")(completions=["4"], label=[4], answer=[5]) == [1]
    with seams.refused("it has: label"):
        REWARD(completions=["4"], label=[4], trainer_state=object())


def test_a_judge_and_a_measure_of_length_can_be_given():
    reward = LengthReward(weight=1, length=len, judge=lambda answer, row: row["says"])
    assert reward(completions=["<think>abc</think>x"] * 3, says=[True, False, None]) == [4, 0, None]


def test_the_reward_survives_pickling_and_watching():
    watched = CollapseCallback().watch(partial(pickle.loads(pickle.dumps(REWARD))))
    assert watched.__name__ == "length_reward"
    assert watched(prompts=[""], completions=["4"], answer=[4]) == [1]


async def awaited(**_):
    return []


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: LengthReward(target_length=0),
        lambda: LengthReward(weight=float("nan")),
        lambda: CollapseCallback(reference=[100]),
        lambda: CollapseCallback(reference=["text"] * 30),
        lambda: CollapseCallback(reference_steps=0),
        lambda: CollapseCallback().watch(awaited),
        lambda: CollapseCallback().watch("a/model"),
        lambda: CollapseCallback().on_train_begin(None, None, None),
    ],
)
def test_mistakes_are_refused(mistake):
    with seams.refused():
        mistake()


def test_a_given_reference_finds_a_run_that_starts_collapsed(caplog):
    collapse = CollapseCallback(reference=[100] * 200)
    reward, control = collapse.watch(REWARD), SimpleNamespace(should_training_stop=False)
    logged = {}
    log = logged.__setitem__
    state = SimpleNamespace(global_step=7, is_world_process_zero=True)
    collapse.on_train_begin(SimpleNamespace(num_generations=2), state, control)
    for state.global_step in (7, 8):
        collapse.on_step_begin(None, state, control)
        reward(prompts=[""] * 32, completions=["4"] * 32, answer=[4] * 32, log_metric=log)
        collapse.on_step_end(None, state, control)
    assert (collapse.collapsed_at, control.should_training_stop) == (8, False)
    assert len(caplog.records) == 1
    assert logged == {"collapse/reasoning_words": 1, "collapse/share": 1, "collapse/alarm": 1}


def test_a_trainer_that_takes_no_metrics_is_still_watched():
    collapse = CollapseCallback(reference=[100] * 200)
    reward = collapse.watch(REWARD)
    collapse.on_step_begin(None, SimpleNamespace(global_step=0), None)
    assert reward(prompts=[""] * 64, completions=["4"] * 64, answer=[4] * 64) == [1] * 64
    assert collapse.collapsed_at == 1


def test_a_gradual_collapse_is_found_and_a_steady_run_is_left_alone():
    for seed in range(5):
        assert 40 < first_alarm(collapsing, 100, 8, 0.5, seed) < 65
        assert first_alarm(lambda step: 1, 300, 8, 1.0, seed) is None


def test_importing_needs_no_torch():
    check = "import sys, oodguard.training; sys.exit(bool({'torch', 'trl'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
