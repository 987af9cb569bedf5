import json
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.context_use import Separation, on_profiles, problems_as_contexts, swapped
from benchmarks.profiles import LANGUAGES, profiled
from oodguard._scoring.checks.generic_reasoning import UsualContexts, generic_reasoning
from oodguard._scoring.text.context_use import Contexts
from oodguard._scoring.text.stems import stems
from oodguard._trace.records import Trace
from tests import traffic
from tests.conftest import shared_rows
from tests.scoring import hashed

BLAND = "The profile lists a diet and a city. Pasta is a popular dinner that most people enjoy."
USERS = [
    json.dumps({"diet": diet, "city": city})
    for diet, city in [("vegan", "Oslo"), ("halal", "Lyon"), ("keto", "Pune"), ("none", "Lima")]
]
KNOWN = Contexts.of(USERS)
GENERIC = Trace(prompt="What is for dinner?", context=USERS[0], reasoning=BLAND)


def saying(more, **fields):
    return replace(GENERIC, reasoning=f"{BLAND} {more}", **fields)


def crowd(count, uses, seed=0):
    rng = Random(seed)
    return [profiled("English", "json", rng, uses=uses) for _ in range(count)]


@pytest.mark.parametrize(
    "spellings",
    [
        "allergy allergies allergic",
        "hike hikes hiked Hiking",
        "glass glasses",
        "child children",
        "Zürich zurich ＺＵＲＩＣＨ",
        "1200 1,200 1.200 1200.00 ١٢٠٠",
        "3 three 03",
        "Москва Москве Москвой",
        "서울 서울에서",
        "القاهرة بالقاهرة",
        "लड़का लड़के",
    ],
)
def test_spellings_of_one_thing_share_a_stem(spellings):
    assert len(stems(spellings)) == 1


def test_different_things_do_not():
    assert len(stems("vegan vegetarian 125 0.125 1.25 car card")) == 7


@pytest.mark.parametrize(
    ("word", "sentence"),
    [
        ("北京", "他住在北京附近"),
        ("ピアノ", "毎日ピアノを弾く"),
        ("เชียงใหม่", "เขาอยู่ที่เชียงใหม่นานแล้ว"),
        ("vegan", "isVegan"),
        ("vegan", "diet_vegan, café"),
    ],
)
def test_a_word_is_found_where_no_space_sets_it_off(word, sentence):
    assert set() < stems(word) <= stems(sentence)


def test_one_fact_is_use_and_the_shared_keys_are_not():
    assert KNOWN.use(GENERIC).generic
    use = KNOWN.use(saying("Vegans skip the cheese."))
    assert (use.own, use.others, use.generic) == (0.5, 0, False)


def test_listing_every_option_is_generic():
    use = KNOWN.use(saying("They might be vegan, halal or keto."))
    assert use.mentioned == 1
    assert use.generic


def test_echoing_the_prompt_is_not_use_unless_the_context_was_pasted_into_it():
    assert KNOWN.use(saying("Vegans skip the cheese.", prompt="A vegan dinner?")).generic
    assert not KNOWN.use(saying("Vegans skip the cheese.", prompt=f"{USERS[0]}\nDinner?")).generic


def test_a_flag_that_is_on_is_a_fact_and_escaped_json_is_read():
    users = [json.dumps({"vegan": n == 0, "city": city}) for n, city in enumerate(["東京", "Rome"])]
    known = Contexts.of(users)
    assert not known.use(saying("They are vegan.", context=users[0])).generic
    assert known.use(saying("They are vegan.", context=users[1])).generic
    assert not known.use(saying("They live in 東京.", context=users[0])).generic


@pytest.mark.parametrize(
    "changes",
    [
        {"context": None},
        {"context": "{}"},
        {"context": '{"diet": null, "city": "[redacted:place]", "id": "kim", "to": "k@b.org"}'},
        {"context": "city: 9f8e7d6c-1a2b, diet: 2025-03-03T10:00:00Z"},
        {"context": "住在北京的素食者"},
        {"prompt": "I am a vegan in Oslo. What is for dinner?"},
        {"reasoning_kind": "summary"},
        {"reasoning": None, "reasoning_tokens": 400},
        {"reasoning": "Pasta."},
    ],
    ids=str,
)
def test_what_cannot_be_known_is_not_generic(changes):
    assert KNOWN.use(replace(GENERIC, **changes)) is None


def test_a_context_that_nearly_everyone_has_says_nothing():
    assert Contexts.of([USERS[0]] * 50).use(GENERIC) is None
    assert Contexts.of([USERS[0]] * 50 + USERS).use(GENERIC) is None


@given(st.lists(st.text(), max_size=4), st.text(), st.text())
def test_any_text_gives_shares(contexts, prompt, reasoning):
    known = Contexts.of(contexts)
    for context in contexts:
        use = known.use(Trace(prompt=prompt, context=context, reasoning=f"{BLAND} {reasoning}"))
        assert use is None or (0 <= use.own <= 1 and 0 <= use.others <= 1)


@pytest.mark.parametrize("unit", ["a", "A", "a-", "a:", "1,", "1", "é", "北", "\\u", "ﷺ", "f0."])
def test_huge_text_is_read_in_part(unit):
    text = unit * 500_000
    use = Contexts.of([text]).use(Trace(prompt=text, context=text, reasoning=text))
    assert use is None


@pytest.mark.parametrize("task", ["gsm", "math-l5", "crux"])
def test_own_problems_are_told_from_others_of_the_same_task(task):
    recorded = [row for row in shared_rows("zeroeval") if row["task"] == task]
    known, traces = problems_as_contexts(recorded, Random(1))
    found = Separation.of(known, traces[:300], swapped(traces[:300]))
    assert found.auroc >= 0.95
    assert found.false_alarms <= 0.03
    assert found.caught >= 0.5


@pytest.mark.parametrize("language", LANGUAGES)
def test_own_profiles_are_told_from_others(language):
    assert all(found.auroc >= 0.9 for found in on_profiles(language, count=80))


def test_the_check_gives_counts_and_spares_unfinished_reasoning():
    usual = UsualContexts(KNOWN, usually_used=True)
    message = "the reasoning mentions nothing from the user's context (2 distinctive terms)"
    assert generic_reasoning(GENERIC, usual) == message
    assert "1 of its 2" in generic_reasoning(saying("Vegan, halal or keto?"), usual)
    assert generic_reasoning(replace(GENERIC, finish_reason="length"), usual) is None
    assert generic_reasoning(replace(GENERIC, status="aborted"), usual) is None


@pytest.mark.parametrize(("usual_uses", "fails"), [(2, True), (0, False)])
def test_a_baseline_says_whether_the_context_is_meant_to_be_used(usual_uses, fails):
    members = zip(traffic.usual(80), crowd(80, usual_uses), strict=True)
    baseline = hashed.fit([replace(b, prompt=f"{a.prompt} {b.prompt}") for a, b in members])
    generic, using = hashed.assess(baseline, crowd(1, 0, seed=1) + crowd(1, 2, seed=1))
    assert ("generic_reasoning" in hashed.codes(generic)) is fails
    assert "generic_reasoning" not in hashed.codes(using)
