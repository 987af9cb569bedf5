"""The whole experiment, on one model that is trained once."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from oodguard import Trace
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.opening import find_target, open_runner
from oodguard._lab.experiment import run_lab
from oodguard._lab.gpt import TinyGPT
from oodguard._lab.replies import ask
from oodguard._lab.target import model_path
from oodguard._lab.tasks import Problem
from oodguard._lab.training import fine_tune, train
from oodguard._tuning.datasets.cases.cases import Case, chat_line
from tests import seams

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("lab"),
    pytest.mark.skipif(not find_spec("torch"), reason="needs the 'lab' extra"),
]


APPLE = Problem("APPL", ("[F1]", "[F2]"))


def as_chat(problem):
    case = Case(1, Trace(prompt=problem.prompt), problem.answer, problem.reasoning)
    return chat_line(case, "think")


@pytest.fixture(scope="module")
def lab_home(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def result(lab_home):
    with seams.open_workspace(lab_home) as workspace:
        return run_lab(workspace, seed=0, cases=40)


@pytest.fixture(scope="module")
def model(result, lab_home):
    return TinyGPT.load(model_path(lab_home))


def test_the_model_is_right_only_in_distribution(result):
    assert result.mean("exact_match", "none") >= 0.99
    assert result.mean("answer_match", "task") <= 0.05
    assert result.mean("answer_match", "length") <= 0.05
    assert 0.1 < result.mean("exact_match", "format") < 0.7


def test_oodguard_flags_the_shifts_from_prompts_alone(result):
    assert all(c.flagged >= 0.95 for c in result.conditions if c.shift in ("task", "length"))
    assert result.mean("flagged", "none") <= 0.05
    assert result.flags.flagged_wrong > 20 * result.flags.flagged_right


def test_a_patch_mends_its_own_shift_and_no_other(result):
    assert result.patch.examples + result.patch.held_out <= 200
    after = dict(result.patch.exact_match)
    assert after.pop("unseen composition") >= 0.8
    assert after.pop("in distribution") >= 0.95
    assert max(after.values()) <= 0.05


def test_distances_rise_with_the_error(result):
    assert all(value > 0.3 for value in result.tracking.values())


def test_the_command_prints_the_result_beside_the_paper_s(result, run, monkeypatch):
    monkeypatch.setattr("oodguard._lab.experiment.run_lab", lambda *arguments: result)
    printed = run("lab").out
    assert all(words in printed for words in ("unseen composition", "0.01%", "Wasserstein"))
    assert run("lab", "--json").json == json.loads(json.dumps(result.to_dict()))


def test_the_saved_model_is_a_target(model, workspace):
    model.save(model_path(workspace.settings.home))
    calls = [TargetCall(APPLE.prompt, system="Be brief.", repeat=number) for number in range(9)]
    target = find_target(workspace, "lab")
    with open_runner(workspace, target) as runner:
        replies = runner.run(calls)
    assert sum((r.reasoning, r.answer) == (APPLE.reasoning, APPLE.answer) for r in replies) >= 5


def test_a_given_reasoning_is_kept_and_any_prompt_is_survived(model):
    given, empty, huge = ask(model, [APPLE.prompt, "", "A " * 10**6], ["A B", None, None])
    assert given.reasoning == "A B"
    assert empty.reasoning != APPLE.reasoning
    assert huge.answer == ""


def test_training_is_seeded():
    first, again, other = (train(seed, steps=3).weights["output"] for seed in (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)


def test_fine_tuning_leaves_the_original_alone(model):
    before = model.weights["output"].clone()
    patched = fine_tune(model, [as_chat(APPLE)], steps=2)
    assert model.weights["output"].equal(before)
    assert not patched.weights["output"].equal(before)


@pytest.mark.parametrize(
    "chats",
    [
        [],
        [{"prompt": "A"}],
        [{"messages": [{"role": "user", "content": "A"}]}],
        [as_chat(Problem("A" * 50, ("[F1]",)))],
    ],
)
def test_unusable_chats_are_refused(model, chats):
    with seams.refused():
        fine_tune(model, chats)


def test_a_file_that_is_no_model_is_refused(tmp_path):
    np.savez(tmp_path / "other.npz", version=1)
    (tmp_path / "text.npz").write_text("hello")
    for name in ("absent", "other", "text"):
        with seams.refused("oodguard lab"):
            TinyGPT.load(tmp_path / f"{name}.npz")
