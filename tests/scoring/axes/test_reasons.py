"""Each kind of shift is flagged, for the reason that a person would give."""

import json
import random
import string
from dataclasses import replace

import pytest

from oodguard import Trace
from tests.conftest import shared_rows
from tests.scoring import hashed
from tests.scoring.hashed import codes
from tests.traffic import usual

(TRACE,) = usual(1)
PROMPT, REASONING = TRACE.prompt, TRACE.reasoning


@pytest.mark.parametrize(
    ("prompt", "code"),
    [
        ("Which wine goes well with the grilled salmon?", "far_from_baseline"),
        (" ".join([PROMPT] * 3), "long_prompt"),
        ("How many?", "short_prompt"),
        ("Ana has 4933828 apples and buys 3 more. How many now?", "large_number"),
        (PROMPT.upper(), "upper_case"),
        (PROMPT.lower(), "lower_case"),
        (json.dumps({"question": PROMPT}), "markup"),
        (PROMPT.replace(" ", "  "), "odd_spacing"),
        (PROMPT.replace("a", "a\u200b", 1), "odd_whitespace"),
        ("У Анны 5 яблок, и она покупает ещё 3. Сколько теперь?", "other_script"),
        ("Anna hat 5 Birnen und kauft noch 3 dazu. Wie viele sind es jetzt?", "other_language"),
    ],
)
def test_a_changed_prompt(assess, prompt, code):
    assessment = assess(Trace(prompt=prompt))
    assert assessment.flagged
    assert code in codes(assessment)


@pytest.mark.parametrize(
    ("reasoning", "code"),
    [
        (REASONING[: len(REASONING) // 5], "short_reasoning"),
        (" ".join(trace.reasoning for trace in usual(6)), "long_reasoning"),
        ("Wait, let me see. " * 6 + "It is 5 + 3 = 8.", "repetitive_reasoning"),
        (REASONING.replace(" ", "\n"), "odd_reasoning"),
    ],
)
def test_changed_reasoning(assess, reasoning, code):
    assessment = assess(replace(TRACE, reasoning=reasoning))
    assert assessment.flagged
    assert code in codes(assessment)
    assert {reason.axis for reason in assessment.reasons} <= {"reasoning", "check"}


def test_a_message_gives_the_size_and_what_is_usual(assess):
    reasons = assess(Trace(prompt="How many?")).reasons
    assert "2 words; usual is 11 to 15" in [reason.message for reason in reasons]


def test_a_new_topic_is_not_blamed_on_spelling(assess):
    assessment = assess(Trace(prompt="How is the lithium battery in there swelling?"))
    assert not codes(assessment) & {"odd_spelling", "noise_words", "other_language"}


@pytest.mark.parametrize(
    "change",
    [
        {"reasoning": None, "reasoning_kind": "none"},
        {"reasoning": None, "reasoning_kind": "hidden", "reasoning_tokens": 3},
        {"reasoning": "Adds.", "reasoning_kind": "summary"},
        {"reasoning": "First", "status": "aborted"},
    ],
)
def test_reasoning_that_cannot_be_compared_is_not_short(assess, change):
    assessment = assess(replace(TRACE, **change))
    assert assessment.axes["reasoning"] is None
    assert not assessment.flagged


def test_hidden_reasoning_is_judged_by_its_tokens():
    rng = random.Random(0)
    hidden = [Trace(prompt=t.prompt, reasoning_tokens=rng.randint(400, 800)) for t in usual(200)]
    live = [Trace(prompt=PROMPT, reasoning_tokens=count) for count in (600, 40)]
    fine, short = hashed.assess(hashed.fit(hidden), live)
    assert not fine.flagged
    assert short.flagged
    assert short.reasons[0].message.startswith("40 tokens of reasoning; similar prompts get ")


def test_a_changed_system_prompt_shows_but_a_new_date_or_an_absent_one_does_not():
    system = "You are a tutor. Today is 2031-03-{:02}. Be brief."
    baseline = hashed.fit([replace(t, system=system.format(5)) for t in usual(200)])
    systems = [system.format(6), None, "You are a pirate. Today is 2031-03-05. Be brief."]
    dated, absent, changed = hashed.assess(baseline, [replace(TRACE, system=s) for s in systems])
    assert [dated.flagged, absent.flagged, changed.flagged] == [False, False, True]
    assert codes(changed) == {"new_system_prompt"}
    assert "You are a pirate." in changed.reasons[0].message


def test_symbolic_prompts_are_told_apart_by_their_tokens():
    rng = random.Random(0)

    def draw(count, chains, letters=4):
        words = [rng.choices(string.ascii_uppercase, k=letters) for _ in range(count)]
        return [Trace(prompt=f"{' '.join(word)} {rng.choice(chains)} <think>") for word in words]

    known = ["[F1] [F1]", "[F1] [F2]", "[F2] [F1]"]
    baseline = hashed.fit(draw(600, known))
    for shifted, code in [
        (draw(40, ["[F2] [F2]"]), "new_pairing"),
        (draw(40, ["[F1] [F3]"]), "new_terms"),
        (draw(40, known, letters=3), "short_prompt"),
        (draw(40, known, letters=5), "long_prompt"),
    ]:
        assert all(
            each.flagged and code in codes(each) for each in hashed.assess(baseline, shifted)
        )
    assert hashed.flagged_share(baseline, draw(300, known)) <= 0.02


def test_words_after_a_question_are_counted_in_a_script_without_spaces():
    problems = [row["prompt"] for row in shared_rows("mgsm") if row["lang"] == "zh"]
    baseline = hashed.fit([Trace(prompt=problem) for problem in problems])
    (found,) = hashed.assess(baseline, [Trace(prompt="有多少个苹果？" + "请先想一想再回答" * 10)])
    assert "goes on for 80 words after a question" in [reason.message for reason in found.reasons]
