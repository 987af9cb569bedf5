"""Results that look like a reply in one place, and hold it in another or nowhere."""

import pytest
from langchain_core.language_models import FakeListChatModel
from starlette.responses import JSONResponse

import oodguard
from tests.sdk.support import drops, only_trace, returned


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        ({"text": "Why?", "response": "Because."}, "Because."),
        (JSONResponse({"content": "Why?", "output": "Because."}), "Because."),
        ({"message": "Why?", "label": "spam"}, '{"label": "spam"}'),
        ({"text": "Why?", "label": "spam"}, '{"label": "spam"}'),
        ({"topic": "Why?", "text": "Because."}, "Because."),
        ({"text": "Why?", "id": 7}, "Why?"),
        ({"answer": "Why?", "confidence": 0.9}, "Why?"),
        ({"role": "assistant", "content": "Why?", "name": "bot"}, "Why?"),
    ],
)
def test_a_field_that_repeats_the_prompt_is_left_out_and_a_models_echo_is_not(value, answer):
    returned(value)
    assert only_trace().answer == answer


@pytest.mark.parametrize(
    ("value", "status"),
    [
        ({"status": "error", "message": "Quota exceeded."}, "failed"),
        ({"success": False, "message": "Quota exceeded.", "data": None}, "failed"),
        ({"success": False, "critique": "It skips a step."}, "ok"),
    ],
)
def test_an_envelope_that_reports_a_failure_is_no_answer(value, status):
    returned(value)
    assert (only_trace().status, bool(only_trace().answer)) == (status, status == "ok")


def test_the_answers_of_a_batch_are_not_joined():
    llm = FakeListChatModel(responses=["Rome", "Faro"])
    oodguard.watch(lambda topic: llm.batch([f"Best {topic}?", f"Worst {topic}?"]))("city")
    assert (only_trace().answer, drops()) == (None, {"unread_reply": 1})


def test_a_stuck_model_whose_last_token_is_longer_is_not_taken_for_totals():
    tokens = ["Well,", *[" no"] * 40, " not"]
    list(returned(iter(tokens)))
    assert only_trace().answer == "".join(tokens)
