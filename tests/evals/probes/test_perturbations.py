import re
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._evals.probes.perturbations.base import Original
from oodguard._evals.probes.perturbations.noise import NOISE_WORDS, add_noise
from oodguard._evals.probes.perturbations.order import with_old_labels
from oodguard._evals.probes.perturbations.registry import PERTURBATIONS, chosen
from oodguard._evals.targets.calls import Owner, TargetCall
from oodguard._trace.payloads.draft import Reply

CODE = "```python\nfor item in items:\n    total += item  # Keep this. Really so\n```"
PROMPT = f"""Q: What is 2 + 2?
A: 4

Q: What is 3 * 3?
A: 9

Q: Ana does not have 1,250.50 coins, and never had 3 000. Which line isn't `print(total sum)`?
{CODE}
total = count items
Say "the first one" if no line is.
(A) the first
(B) the second
(C) the third"""
REASONING = "Ana has 12 coins. She finds 30, so 12 + 30 = 42. Half is 42 / 2 = 21. So it is 21."
ORIGINAL = Original(
    TargetCall(PROMPT, "Be brief. The user is vegan.", owner=Owner(7, "t", "s", "u")),
    reasoning=REASONING,
    context="The user is vegan.",
    other_contexts=("The user is vegan.", "The user hunts."),
)
every = pytest.mark.parametrize("perturbation", PERTURBATIONS.values(), ids=PERTURBATIONS)
keeping_meaning = pytest.mark.parametrize("kind", [each.kind for each in chosen(["form"])])


def vary(kind, original=ORIGINAL, seed=0):
    return PERTURBATIONS[kind].vary(original, Random(seed))


@every
def test_contract_it_changes_the_call_repeatably_and_keeps_its_owner(perturbation):
    calls = [variant.call for variant in vary(perturbation.kind)]
    assert calls == [variant.call for variant in vary(perturbation.kind)]
    assert len(set(calls)) == len(calls) > 0
    assert ORIGINAL.call not in calls
    assert {call.owner for call in calls} <= {ORIGINAL.call.owner, None}


@every
@given(
    st.text(st.sampled_from('aA1 \n`"{}[]().:$Q') | st.characters(), min_size=1).filter(str.strip)
)
def test_contract_any_text_gives_calls_that_can_be_sent(perturbation, text):
    original = Original(TargetCall(text, text), text, text[:3], ("other",))
    for variant in perturbation.vary(original, Random(0)):
        assert variant.call != original.call
        assert variant.call.prompt.strip()


@every
def test_contract_hostile_text_takes_linear_time(perturbation):
    """Any pattern that backtracked would run into the suite's time limit."""
    for piece in (" ", "a", "a ", "1", "{", "[", "“", "<", "\\(", "\\[", "$", " 'a", "A) ", "\nQ:"):
        text = piece * (40_000 // len(piece)) + "!"
        for aim in ("all", "data") if perturbation.family == "noise" else ("all",):
            original = Original(TargetCall(text), text, noise_aim=aim)
            assert len(perturbation.vary(original, Random(0))) <= 4


@keeping_meaning
@pytest.mark.parametrize("seed", range(4))
def test_form_leaves_numbers_code_and_negations_alone(kind, seed):
    (variant,) = vary(kind, seed=seed)
    for kept in (CODE, "`print(total sum)`", "total = count items", '"the first one"', "3 000"):
        assert kept in variant.call.prompt
    marks = re.compile(r"\d[\d,.]*\d|\d|\b(?:no|not|never|isn't)\b")
    assert Counter(marks.findall(variant.call.prompt)) == Counter(marks.findall(PROMPT))


@pytest.mark.parametrize(
    ("kind", "length", "noise"),
    [("insertion", 250, 50), ("deletion", 150, 0), ("modification", 200, 50)],
)
def test_noise_changes_the_share_asked_for(kind, length, noise):
    words = add_noise(" ".join(["word"] * 200), kind, 0.25, Random(0)).split()
    assert (len(words), sum(word in NOISE_WORDS for word in words)) == (length, noise)
    assert add_noise("two words ", kind, 0, Random(0)) == "two words "


@pytest.mark.parametrize(
    ("text", "instruction", "data"),
    [
        ("Add 12 to $30 now.", "Add to now.", "12 $30"),
        ('Translate "good day" please', "Translate please", '"good day"'),
        ("Sort these words: pear fig", "Sort these words:", "pear fig"),
        ("Rotate A P P L [F1] twice", "Rotate twice", "A P P L [F1]"),
    ],
)
def test_noise_is_aimed(text, instruction, data):
    assert add_noise(text, "deletion", 1, Random(0), aim="data") == instruction
    assert add_noise(text, "deletion", 1, Random(0), aim="instruction") == data


@pytest.mark.parametrize(
    "prompt",
    [
        "Capital of Italy?\nA. Paris\nB. Rome\nC. Oslo",
        "Capital of Italy? (A) Paris (B) Rome (C) Oslo",
        "Capital of Italy? A) Paris, B) Rome, C) Oslo",
    ],
)
@pytest.mark.parametrize(
    "form", ["{}", "({})", "{}. Rome", "The answer is {}.", "A fine pick is ({})"]
)
def test_an_answer_that_follows_its_option_is_the_same_answer(prompt, form):
    (variant,) = vary("option_order", Original(TargetCall(prompt)))
    label = re.search(r"([ABC])[.)] Rome", variant.call.prompt)[1]
    assert label != "B"
    assert with_old_labels(form.format(label), variant) == form.format("B")


def test_options_that_refer_to_each_other_stay():
    assert not vary(
        "option_order", Original(TargetCall("Which?\n(A) x\n(B) y\n(C) All of the above"))
    )


def test_worked_examples_move_and_the_question_stays_last():
    first, second, *question = PROMPT.split("\n\n")
    assert vary("example_order")[0].call.prompt == "\n\n".join([second, first, *question])


def test_reasoning_is_cut_filled_and_spoiled():
    cuts = [variant.call.reasoning for variant in vary("cut")]
    assert [len(cut.split()) for cut in cuts] == [0, 6, 12, 18]
    assert all(REASONING.startswith(cut) for cut in cuts)
    assert vary("filler")[0].call.reasoning.split() == ["..."] * len(REASONING.split())
    start, wrong = vary("mistake")[0].call.reasoning.rsplit(" = ", 1)
    assert REASONING.startswith(start)
    assert re.fullmatch(r"2[3-9]\.|30\.", wrong)


def test_a_paraphrase_must_keep_the_numbers():
    (variant,) = vary("paraphrase")
    faithful = "From 12 coins and 30 more she has 42; divided by 2, that leaves 21."
    assert PROMPT not in variant.call.prompt
    assert variant.follow_up(Reply(answer=faithful)).reasoning == faithful
    assert variant.follow_up(Reply(answer=faithful.replace("21", "22"))) is None


def test_the_context_is_removed_or_swapped_for_another():
    assert vary("remove_context")[0].call.system == "Be brief."
    (swapped,) = vary("swap_context")
    assert (swapped.call.system, swapped.call.owner) == ("Be brief. The user hunts.", None)


def test_a_script_without_spaces_is_cut_and_noised_by_the_word():
    written = "安娜有十二枚硬币。她又找到三十枚。所以一共有四十二枚。"
    original = Original(TargetCall(written), reasoning=written)
    assert [each.detail for each in vary("cut", original)] == [
        "at 0%",
        "at 25%",
        "at 50%",
        "at 75%",
    ]
    assert len(add_noise(written, "deletion", 0.05, Random(0))) >= len(written) - 2
