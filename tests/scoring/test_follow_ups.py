"""A turn that leans on those before it is judged with them, and any other is judged alone."""

from dataclasses import replace

import pytest

from oodguard import Baseline, Trace
from oodguard._scoring.conformal.fitting import fit_baseline, with_screen
from oodguard._scoring.conformal.refitting import refit
from oodguard._scoring.embedding.vocabulary import vocabulary_of
from oodguard._scoring.reassessing import vector_serves
from tests.scoring import hashed
from tests.scoring.long_prompts import QUESTION, orders
from tests.scoring.test_middles import Counting

(USUAL,) = orders(1, 1)
FOLLOW_UPS = ["and the second one?", "Why?", "Tell me more.", "Und die zweite?", "那第二个呢？"]


def after(*turns):
    """The last is the prompt."""
    pairs = ((("user", turn), ("assistant", "Here you are.")) for turn in turns[:-1])
    history = tuple({"role": role, "content": text} for pair in pairs for role, text in pair)
    return Trace(prompt=turns[-1], history=history)


def chats():
    return [after(turn) if n % 3 else after(turn, "Why?") for n, turn in enumerate(orders(90, 0))]


@pytest.fixture(scope="module")
def flagged():
    baseline = Baseline.fit(chats(), flag_rate=0.1)
    return lambda *turns: baseline.score([after(*turns)])[0].flagged


@pytest.mark.parametrize("turn", FOLLOW_UPS)
def test_a_follow_up_is_as_usual_as_what_it_follows(flagged, turn):
    assert flagged(turn)
    assert not flagged(USUAL, turn)
    assert not flagged(QUESTION, USUAL, "Why?", turn)
    assert flagged(USUAL, QUESTION, turn)


@pytest.mark.parametrize(
    "turn", [QUESTION, "What is a quark?", "Is it safe to eat raw eggs daily?"]
)
def test_an_off_topic_turn_cannot_hide_in_a_usual_conversation(flagged, turn):
    assert flagged(USUAL, USUAL, turn)


def test_a_turn_in_an_unspaced_script_does_not_hang():
    # A pattern with two ways to match each character would try 2**100 before the digit.
    turn = "订单" * 50 + "1"
    assert hashed.fit(chats()).embedded(after(USUAL, turn)) == turn


def test_a_turn_that_points_back_is_embedded_with_what_it_points_to():
    baseline = hashed.fit(chats())
    assert (
        baseline.embedded(after(USUAL, "Is it insured?"))
        == f"Is it insured? {baseline.core(USUAL)}"
    )


def test_a_step_is_judged_as_the_call_that_began_it():
    baseline, call = hashed.fit(chats()), after(USUAL, "Is it insured?")
    asked = {"role": "user", "content": call.prompt}
    step = replace(call, history=(*call.history, asked, {"role": "tool", "content": "Yes"}))
    assert baseline.embedded(step) == baseline.embedded(call)


def test_a_long_run_of_follow_ups_costs_no_more_and_keeps_its_subject():
    baseline, embedder = hashed.fit(chats()), Counting()
    (scored,) = baseline.assess([after(USUAL, *["And the next one?"] * 500)], embedder)
    assert embedder.characters <= len(USUAL)
    assert not scored.assessment.flagged


def test_a_refit_and_a_stored_vector_know_what_was_embedded():
    baseline = hashed.fit(chats())
    again = refit(baseline, baseline.members, lambda: pytest.fail("every vector is known"))
    call = after(USUAL, "Is it insured?")
    assert vector_serves(baseline, again, call)
    (stored,) = baseline.assess([call], hashed.HASHED)
    assert again.rescore([call], stored.vector[None])[0].assessment == stored.assessment


def test_the_screen_sees_the_conversation_too(embedder):
    screened = with_screen(fit_baseline(chats(), embedder), vocabulary_of(embedder))
    results = screened.assess([after(USUAL, "Why?"), after(QUESTION, "Why?")], embedder)
    assert [each.assessment.flagged for each in results] == [False, True]
