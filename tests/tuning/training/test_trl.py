"""The reward and the callback in TRL's real GRPO trainer."""

import pytest

from oodguard.training import CollapseCallback, LengthReward
from tests.tuning.training import tiny

pytestmark = pytest.mark.slow


def grpo(folder, prompt, rewards, callback, resume=False, **options):
    trl = tiny.import_trl()
    from datasets import Dataset

    model, tokenizer = tiny.model_and_tokenizer()
    rows = Dataset.from_list([{"prompt": prompt, "answer": "yes"}] * 64)
    options = {"per_device_train_batch_size": 32, "max_completion_length": 8} | options
    trainer = trl.GRPOTrainer(
        model=model,
        processing_class=tokenizer,
        reward_funcs=rewards,
        callbacks=[callback],
        train_dataset=rows,
        eval_dataset=rows.select(range(4)),
        args=trl.GRPOConfig(str(folder), num_generations=4, **tiny.QUIET | options),
    )
    trainer.train(resume_from_checkpoint=resume)
    return [entry for entry in trainer.state.log_history if "reward" in entry]


def any_answer(answer, row):
    """A model with random weights would hardly ever be right."""
    return bool(answer and row["answer"])


@pytest.mark.parametrize("prompt", ["is it even <think>", [{"role": "user", "content": "is it"}]])
def test_both_run_and_are_logged(tmp_path, prompt):
    collapse = CollapseCallback(reference_steps=3)
    rewards = [collapse.watch(LengthReward(target_length=8, judge=any_answer))]
    steps = grpo(
        tmp_path, prompt, rewards, collapse, max_steps=4, eval_strategy="steps", eval_steps=2
    )
    assert len(steps) == 4
    assert max(step["rewards/length_reward/mean"] for step in steps) > 0
    assert all(step["collapse/reasoning_words"] > 0 for step in steps)
    assert ["collapse/share" in step for step in steps] == [False, False, False, True]
    assert len(collapse.reference) == 3 * 8, "one for each prompt, and none from evaluation"
    assert collapse.collapsed_at is None


def test_a_resumed_run_keeps_its_reference(tmp_path):
    first, second = (CollapseCallback(reference_steps=3) for _ in range(2))
    for collapse, steps in ((first, 3), (second, 4)):
        options = {"max_steps": steps, "save_strategy": "steps", "save_steps": 3}
        rewards = [collapse.watch(LengthReward())]
        logged = grpo(tmp_path, "is it <think>", rewards, collapse, collapse is second, **options)
    assert second.reference == first.reference
    assert "collapse/share" in logged[-1]


def brevity(completion_ids, **_):
    return [-len(ids) for ids in completion_ids]


def test_a_run_that_learns_to_say_nothing_is_stopped(tmp_path, caplog):
    collapse = CollapseCallback(stop=True, reference_steps=3)
    options = {"max_steps": 60, "learning_rate": 0.02, "max_completion_length": 12}
    steps = grpo(
        tmp_path, "is it <think>", [collapse.watch(brevity), LengthReward()], collapse, **options
    )
    assert len(steps) == collapse.collapsed_at < 60
    assert [step["collapse/alarm"] for step in steps[-2:]] == [0, 1]
    assert f"collapsed at step {len(steps)}" in caplog.text
