from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._scoring.prompts.templates import Templates
from oodguard._scoring.text.words import sentences
from tests.conftest import shared_rows
from tests.scoring import hashed
from tests.traffic import usual

QUESTIONS = [trace.prompt for trace in usual(120)]
TUTOR = "You are a patient tutor. Work through each problem slowly. Show all of your steps.\nQ: "
JUDGE = "Decide whether a child of seven could solve the following without any help:\n"
NEW = "Zed lost 4 kites. How many are left?"


def learn(prompts):
    return Templates.learn(prompts, range(len(prompts)))


@given(st.text(" .?!\na1。"))
def test_sentences_join_up_to_the_text(text):
    assert "".join(sentences(text)) == text


@pytest.mark.parametrize(
    "wrappers",
    [
        [TUTOR + "{}"],
        ["{}\n\nThink step by step, and put your final answer in a box."],
        ['{{"question": "{}"}}'],
        [
            TUTOR + "{}\nA:",
            JUDGE + "{}\nReply with a plain yes or no, and with nothing else.",
            "{}",
        ],
        ["请仔细阅读下面的题目并给出详细的解答过程{}"],
    ],
)
def test_wrappers_are_set_aside(wrappers):
    prompts = [wrappers[n % len(wrappers)].format(each) for n, each in enumerate(QUESTIONS)]
    templates = learn(prompts)
    for wrapper in wrappers:
        core = templates.split(wrapper.format(NEW)).core
        assert NEW.rstrip("?") in core
        assert len(core) <= len(NEW) + 3


def test_a_template_is_found_behind_a_field_that_varies():
    templates = learn([f"{n * 7919} logged in.\n{TUTOR}{q}" for n, q in enumerate(QUESTIONS)])
    assert "tutor" not in templates.split(f"5 logged in.\n{TUTOR}{NEW}").core


@pytest.mark.parametrize(
    ("then", "now"),
    [("2031-03-0{}", "2031-04-20"), ("Monday, May {}, 2031", "Friday, June 13, 2031")],
)
def test_a_new_date_is_not_a_new_template(then, now):
    prompts = [f"It is {then.format(n % 7 + 1)}. {TUTOR}{q}" for n, q in enumerate(QUESTIONS)]
    templates, question = learn(prompts), "Zed left at 10:30 on Sunday with 4 kites. Why."
    parts = templates.split(f"It is {now}. {TUTOR}{question}")
    assert parts.core == question
    assert parts.template[0] == templates.split(prompts[0]).template[0]


def test_a_few_stray_rows_do_not_hide_a_short_wrapper():
    templates = learn([f"Question: {each}" for each in QUESTIONS] + ["test", "ping"])
    assert templates.split(f"Question: {NEW}").core == NEW


def test_the_history_of_one_session_is_no_template():
    prompts = QUESTIONS + [TUTOR + each for each in QUESTIONS[:20]]
    templates = Templates.learn(prompts, [*range(120), *[500] * 20])
    assert "tutor" in templates.split(TUTOR + NEW).core


def test_peoples_own_phrasing_is_left_alone():
    prompts = [row["prompt"] for row in shared_rows("clinc150")[::5]]
    templates = learn(prompts)
    assert [templates.split(prompt).core for prompt in prompts] == prompts


def test_an_edited_or_missing_template_shows_on_the_format_axis():
    long = TUTOR.replace("Q: ", "Rule: be kind to the pupil, and never guess.\n" * 40 + "Q: ")
    baseline = hashed.fit([replace(t, prompt=long + t.prompt) for t in usual(200)])
    (trace,) = usual(1, seed=5)
    prefixes = [long, long.replace("patient", "strict"), ""]
    live = [replace(trace, prompt=prefix + trace.prompt) for prefix in prefixes]
    same, edited, missing = hashed.assess(baseline, live)
    assert not same.flagged
    for changed in (edited, missing):
        assert changed.flagged
        assert "new_template" in hashed.codes(changed)
    assert "Rule" not in baseline.core(live[1].prompt)
    assert missing.axes["task"].p_value > 0.05


def test_a_very_long_template_is_set_aside_whatever_its_dates():
    rules = "Orders placed by Friday ship on March 7, 2031 at 9:05 pm. " * 1_200
    asked = [f"Where is parcel {number}?" for number in ("one", "two", "six", "ten", "nine")]
    prompts = [f"Today is 2031-0{n + 1}-1{n}. {rules}Question: {q}" for n, q in enumerate(asked)]
    templates = Templates.learn(prompts, range(len(prompts)))
    usual, later = (
        templates.split(f"Today is {day}. {rules}Question: Where is parcel four?")
        for day in ("2031-01-10", "Dec 24, 2032")
    )
    assert (usual.core, usual.template) == (later.core, later.template)
    assert usual.core == "four?"
    assert templates.split(f"Today is sunny. {rules}Question: Why?").template != usual.template
