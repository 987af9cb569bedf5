"""Passages are found wherever they stand, kept apart from the question, and judged."""

import random
from dataclasses import replace
from functools import cache, partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Baseline, Trace
from oodguard._drift.episodes.describe import suspects
from oodguard._drift.episodes.tracker import Tracker
from oodguard._scoring.conformal.archive import from_bytes, to_bytes
from oodguard._scoring.measures.retrieval import RELEVANCE
from oodguard._scoring.prompts.reader import Reader
from oodguard._scoring.reassessing import vector_serves
from tests.scoring import hashed
from tests.scoring.long_prompts import QUESTION, worksheets
from tests.scoring.retrieving import FAULTS, INVENTED, LAYOUTS, PRODUCTS, calls, in_system, pasted
from tests.scoring.test_middles import Counting
from tests.traffic import usual

PLACES = {
    "field": lambda call: call,
    "system": in_system,
    "field and prompt": lambda call: replace(pasted(call, "labels"), passages=call.passages),
    **{name: partial(pasted, layout=name) for name in LAYOUTS},
}
CALL = calls(1, seed=1)[0]


@cache
def fitted(place="field"):
    return hashed.fit([*map(PLACES[place], calls(60))])


def scored(call, place="field"):
    return fitted(place).assess([PLACES[place](call)], hashed.HASHED)[0]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("passages", [CALL.passages, ()], ids=["found", "missing"])
def test_the_question_is_scored_as_it_is_alone(place, passages):
    for question in (CALL.prompt, QUESTION):
        call = replace(CALL, prompt=question, passages=passages)
        assert fitted(place).embedded(PLACES[place](call)) in question
        found = scored(call, place).assessment
        assert (found.axes["task"].score > 2) == (question == QUESTION)
        assert found.axes["length"].score < 2 or question == QUESTION
        assert " ".join(fitted(place).passages(PLACES[place](call))) == " ".join(passages)


@pytest.mark.filterwarnings("ignore:This baseline is small")
@pytest.mark.parametrize("place", ["field", "tags"])
def test_each_fault_is_flagged_with_its_reason(place):
    baseline = Baseline.fit([*map(PLACES[place], calls(40))])
    sound, *found = baseline.score([PLACES[place](f(CALL)) for f in (replace, *FAULTS.values())])
    assert not sound.flagged
    for code, assessment in zip(FAULTS, found, strict=True):
        assert assessment.flagged
        assert assessment.reasons[0].code == code


def test_only_the_unsupported_sentence_is_named():
    (reason,) = scored(replace(CALL, answer=f"{CALL.answer} {INVENTED}")).assessment.reasons
    assert INVENTED in reason.message
    assert CALL.passages[0][:30] not in reason.message


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know.",
        "I'm sorry, but I can't help with that. Please phone our helpline on weekdays.",
        "The documents do not mention volcanoes, oceans or molten rock.",
        "Which colour and model year do you mean?",
        "Die Garantie für das Gerät gilt zwei Jahre und kann im Laden verlängert werden.",
        "这个产品的保修期为两年，可以在商店续期。",
    ],
)
def test_a_refusal_a_question_or_another_language_is_not_ungrounded(answer):
    assert scored(replace(CALL, answer=answer)).features.get("answer_unsupported", 0) == 0


def test_an_answer_may_rest_on_one_passage_in_another_language():
    german = (
        "Der Vulkan bricht aus, wenn das Gestein durch die Risse unter dem Meer aufsteigt. " * 5
    )
    call = replace(CALL, passages=(german, *CALL.passages), answer=f"It is so that: {INVENTED}")
    assert "answer_unsupported" not in scored(call).features


def test_an_app_that_often_finds_nothing_is_not_flagged_for_it():
    def unanswered(call):
        return replace(call, passages=(), answer="I don't know.")

    baseline = hashed.fit([unanswered(c) if n % 4 else c for n, c in enumerate(calls(120))])
    assert not hashed.assess(baseline, [unanswered(CALL)])[0].flagged


def test_a_question_that_everyone_asks_is_no_stuck_retriever():
    baseline, live = hashed.fit(calls(160)), calls(90, seed=1)
    fits = (each.features["passages_irrelevant"] for each in baseline.assess(live, hashed.HASHED))
    popular = next(call for call, far in zip(live, fits, strict=True) if 0.2 < far < 0.9)
    for n in range(0, len(live), 3):
        live[n] = replace(popular, history=({"role": "user", "content": f"Hello {n}"},))
    tracker = Tracker("shop", 1, baseline, budget=1, provisional=False)
    changes = tracker.read({}, dict(enumerate(baseline.assess(live, hashed.HASHED))))
    assert "retrieval_failure" not in [each.episode.kind for each in changes]


def test_a_notice_that_nothing_was_found_is_no_passage():
    empty = [replace(c, passages=("The search found nothing on this subject.",)) for c in calls(60)]
    traces = [pasted(each, "labels") for each in (*empty[:12], *calls(60)[12:])]
    reader = Reader.learn(traces, range(len(traces)))
    assert [bool(reader.parts(each).passages) for each in traces] == [False] * 12 + [True] * 48


def test_passages_are_found_behind_long_instructions_though_they_are_often_missing():
    rules = " ".join(f"Never give away a {thing}." for thing in PRODUCTS)
    traces = [
        pasted(c if n % 2 else FAULTS["no_passages"](c), "labels") for n, c in enumerate(calls(60))
    ]
    traces = [replace(each, prompt=f"{rules}\n{each.prompt}") for each in traces]
    reader = Reader.learn(traces, range(len(traces)))
    assert [bool(reader.parts(each).passages) for each in traces] == [False, True] * 30


def test_a_prompt_that_is_checked_before_its_search_lacks_nothing():
    assert scored(Trace(prompt=CALL.prompt)).assessment.axes["retrieval"] is None


def test_another_template_is_not_taken_for_missing_passages():
    (found,) = hashed.assess(fitted("labels"), [pasted(CALL, "tags")])
    assert found.flagged
    assert found.axes["retrieval"] is None


def test_a_wrapper_does_not_make_the_passages_less_relevant():
    wrapped = replace(CALL, prompt=f'### TASK ###\n<q>{{"text": "{CALL.prompt}"}}</q>')
    assert scored(wrapped).features[RELEVANCE] == pytest.approx(
        scored(CALL).features[RELEVANCE], abs=0.1
    )


def test_an_edit_of_the_template_is_still_seen():
    call = pasted(CALL, "labels")
    edited = replace(call, prompt=call.prompt.replace("Be brief.", "Be thorough."))
    assert "new_template" in hashed.codes(hashed.assess(fitted("labels"), [edited])[0])


def test_an_edit_of_the_system_message_is_still_seen():
    call = in_system(CALL)
    edited = replace(call, system=call.system.replace("shop's assistant", "pirate"))
    assert "new_system_prompt" in hashed.codes(hashed.assess(fitted("system"), [edited])[0])


def test_a_system_message_is_no_suspect_for_lacking_its_passages():
    sound = calls(20, seed=1)
    empty = [in_system(FAULTS["no_passages"](call)) for call in sound]
    assert "system" not in suspects(empty, [*map(in_system, sound)], fitted("system"))


def few_shot(rng, problem):
    shots = (f"Q: {t.prompt}\nA: {t.reasoning}" for t in (*usual(3, rng.randrange(999)), problem))
    return Trace(prompt="\n\n".join([*shots, f"Q: {problem.prompt}\nA:"]))


def test_other_long_prompts_hold_no_passages():
    rng = random.Random(0)
    sheets = [replace(t, prompt=t.prompt.replace("? ", "?\n")) for t in worksheets(40, 0, size=8)]
    profiles = [replace(t, system=other.prompt) for t, other in zip(calls(40), sheets, strict=True)]
    for traces in (sheets, profiles, [few_shot(rng, each) for each in usual(40)]):
        reader = Reader.learn(traces, range(len(traces)))
        assert reader.in_prompt + reader.in_system == []


@pytest.mark.parametrize("place", ["field", "labels"])
def test_members_are_scored_again_without_the_model(place):
    held = from_bytes(to_bytes(fitted(place))).calibration
    again = hashed.assess(fitted(place), [each.trace for each in held])
    assert again == [each.assessment for each in held]


def test_a_stored_call_keeps_its_relevance_and_is_not_rescored_from_its_vector():
    other, stored = hashed.fit(calls(50)), scored(FAULTS["irrelevant_passages"](CALL))
    assert other.measured([stored])[0].features[RELEVANCE] == stored.features[RELEVANCE]
    assert not vector_serves(fitted(), other, CALL)


def test_little_is_embedded_however_much_was_retrieved():
    embedder = Counting()
    fitted().assess([replace(CALL, passages=(f"{INVENTED} " * 200, "x" * 10**6) * 9)], embedder)
    assert embedder.characters < 1_000


TEXT = st.text(st.characters(), max_size=60)


@settings(max_examples=20)
@given(st.sampled_from([*PLACES]), TEXT, st.lists(TEXT, max_size=3), st.none() | TEXT)
def test_any_call_scores_the_same_in_any_batch(place, prompt, passages, answer):
    odd = Trace(prompt=prompt, passages=(*passages,), answer=answer)
    traces = [PLACES[place](CALL), PLACES[place](odd), odd]
    together = hashed.assess(fitted(place), traces)
    assert together == [hashed.assess(fitted(place), [each])[0] for each in traces]
