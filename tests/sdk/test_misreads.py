"""Results that look like a reply in one place, and hold it in another or nowhere."""

import asyncio
import gc

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from starlette.responses import JSONResponse

import oodguard
from tests.sdk.support import drops, only_trace, returned, traces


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


@pytest.mark.parametrize(
    "shape",
    [str, lambda text: [("system", "Be brief."), ("user", text)], lambda text: {"query": text}],
)
def test_each_reply_of_a_batch_is_a_call_with_its_own_prompt(shape):
    def answer(inputs, model):
        return [AIMessage("Rome"), TimeoutError(), AIMessage("Faro")]

    oodguard.watch(answer)([*map(shape, ["Best?", "Next?", "Worst?"])], model="m")
    found = [(trace.prompt, trace.answer, trace.status, trace.model) for trace in traces()]
    assert found == [
        ("Best?", "Rome", "ok", "m"),
        ("Next?", None, "failed", "m"),
        ("Worst?", "Faro", "ok", "m"),
    ]
    assert ([trace.history for trace in traces()], drops()) == ([()] * 3, {})


def test_a_batch_that_the_function_made_has_its_prompt_and_no_call_twice():
    llm = FakeListChatModel(responses=["Rome", "Faro"])
    one_by_one = {"max_concurrency": 1}
    oodguard.watch(lambda topic: llm.batch([f"Best {topic}?", "Worst?"], one_by_one))("city")
    oodguard.watch(lambda topics: [*map(oodguard.watch(lambda q: llm.invoke(q)), topics)])(
        ["a", "b"]
    )
    found = [(trace.prompt, trace.answer) for trace in traces()]
    assert found == [("city", "Rome"), ("city", "Faro"), ("a", "Rome"), ("b", "Faro")]


@pytest.mark.filterwarnings("ignore:.*beta")
def test_a_models_own_stream_of_version_3_is_read_or_found_to_be_dropped():
    llm = FakeListChatModel(responses=["Rome"])
    ask = oodguard.watch(lambda question: llm.stream_events(question, version="v3"))

    async def awaited():
        ask = oodguard.watch(lambda question: llm.astream_events(question, version="v3"))
        return await (await ask("Awaited?")).text

    assert "".join(ask("Read?").text) == asyncio.run(awaited()) == "Rome"
    ask("Dropped?")
    gc.collect()
    found = [(trace.answer, trace.status) for trace in traces()]
    assert found == [("Rome", "ok"), ("Rome", "ok"), (None, "aborted")]


def test_a_stuck_model_whose_last_token_is_longer_is_not_taken_for_totals():
    tokens = ["Well,", *[" no"] * 40, " not"]
    list(returned(iter(tokens)))
    assert only_trace().answer == "".join(tokens)
