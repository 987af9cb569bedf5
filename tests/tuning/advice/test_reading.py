"""What is done to traces before they are compared."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.advice_traffic import outcomes_of
from oodguard._trace.records import Trace
from oodguard._tuning.advice.analysis.instructions import Instructions
from oodguard._tuning.advice.analysis.modes import compare_modes
from oodguard._tuning.advice.analysis.outcomes import Outcome
from oodguard._tuning.advice.analysis.selection import like_traffic

SUMS = [f"{n} + {2 * n}" for n in range(10, 30)]


@pytest.mark.parametrize(
    "forms",
    [
        ("Think first: {}", "{}"),
        ("{} Think first", "{} Answer only"),
        ("Q: {}\nA: Let's think.", "Q: {}\nA:", "Use tags.\nQ: {}\nA: Let's think."),
        ("请先思考{}", "请直接回答{}"),
    ],
)
def test_the_question_is_found_under_each_modes_instructions(forms):
    found = Instructions.learn((form, form.format(each)) for form in forms for each in SUMS)
    for each in SUMS:
        assert {found.question(form.format(each)).strip() for form in forms} == {each}


@given(st.lists(st.text("ab .\n", max_size=12), max_size=30))
def test_modes_that_share_their_prompts_have_no_instructions(prompts):
    assert not Instructions.learn((mode, prompt) for mode in "ab" for prompt in prompts)


def judged(key, correct):
    trace = Trace(prompt=str(key))
    return Outcome.of(key, trace, Instructions(), correct=correct, reviewed=True, truth=None)


def test_the_queues_verdicts_are_thinned_to_the_accuracy_of_the_traffic():
    """Of 20,000 calls 1,000 are suspects, right 30% of the time, and the rest 90%."""
    suspects = [judged(key, key % 10 < 3) for key in range(1_000)]
    quiet = [judged(key, key % 10 < 9) for key in range(1_000, 1_475)]
    kept = like_traffic(suspects + quiet, {each.key: 40 for each in quiet})
    assert np.mean([each.correct for each in kept]) == pytest.approx(0.87, abs=0.02)
    assert like_traffic(suspects + quiet[:20], {each.key: 950 for each in quiet[:20]}) is None


def test_macro_f1_counts_the_errors_of_a_mode_that_always_gives_one_class():
    truth = ["yes", "no"] * 20
    answers = truth + ["yes"] * 40
    correct = [said == true for said, true in zip(answers, truth * 2, strict=True)]
    outcomes = outcomes_of(correct, answer=answers, mode=["good"] * 40 + ["stuck"] * 40)
    overall, _ = compare_modes(outcomes, np.random.default_rng(0))
    assert overall.of("stuck").macro_f1 == pytest.approx(1 / 3)
