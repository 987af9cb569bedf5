"""Real model clients, against a loopback server."""

import asyncio
import json
from dataclasses import replace

import anthropic
import ollama
import openai
import pytest
from google import genai
from langchain_core.language_models import GenericFakeChatModel

import oodguard
from tests.sdk.support import Server, only_trace, traces

MESSAGES = [{"role": "user", "content": "Sum?"}]


def chat():
    head = {"id": "c1", "created": 1, "model": "m1"}
    usage = {"prompt_tokens": 3, "completion_tokens": 9, "total_tokens": 12}
    message = {"role": "assistant", "content": "<think>2 + 2</think>Four"}
    whole = {"index": 0, "message": message, "finish_reason": "stop"}
    deltas = [{"role": "assistant", "content": "<thi"}, {"content": "nk>2 + 2</think>Four"}]
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    events = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
    body = head | {"object": "chat.completion", "choices": [whole], "usage": usage}
    return body, [head | {"object": "chat.completion.chunk"} | event for event in events]


def responses():
    summary = [{"type": "summary_text", "text": "2 + 2"}]
    thought = {"type": "reasoning", "id": "r1", "summary": summary}
    text = {"type": "output_text", "text": "Four", "annotations": []}
    message = {"type": "message", "id": "o1", "role": "assistant", "content": [text]}
    usage = {"input_tokens": 3, "output_tokens": 9, "total_tokens": 12}
    head = {"id": "p1", "object": "response", "created_at": 1, "model": "m1"}
    body = head | {"status": "completed", "output": [thought, message], "usage": usage}
    place = {"output_index": 1, "content_index": 0, "item_id": "o1"}
    return body, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": thought},
        {
            "type": "response.output_item.added",
            "output_index": 1,
            "item": message | {"content": []},
        },
        {"type": "response.content_part.added", "part": text | {"text": ""}} | place,
        {"type": "response.output_text.delta", "delta": "Four", "logprobs": []} | place,
        {"type": "response.completed", "response": body},
    ]


def messages():
    head = {"id": "a1", "type": "message", "role": "assistant", "model": "m1"}
    blocks = [{"type": "thinking", "thinking": "2 + 2"}, {"type": "text", "text": "Four"}]
    usage = {"input_tokens": 3, "output_tokens": 9}
    opening = head | {"content": [], "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        kind = block["type"]
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | {kind: ""}},
            {
                "type": "content_block_delta",
                "index": index,
                "delta": block | {"type": f"{kind}_delta"},
            },
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"stop_reason": "end_turn"}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 9}})
    events.append({"type": "message_stop"})
    return head | ending | {"content": blocks, "usage": usage}, events


def replay(path, request):
    if request["model"] == "missing":
        return 404
    body, events = {"/chat/completions": chat, "/responses": responses, "/v1/messages": messages}[
        path
    ]()
    if not request.get("stream"):
        return 200, body
    named = ((f"event: {each['type']}\n" if "type" in each else "", each) for each in events)
    stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in named)
    return 200, stream.encode(), {"Content-Type": "text/event-stream"}


@pytest.fixture(scope="module")
def url():
    with Server() as provider:
        provider.respond = replay
        yield provider.url


APIS = {
    "chat": (openai.OpenAI, openai.AsyncOpenAI, lambda client: client.chat.completions),
    "responses": (openai.OpenAI, openai.AsyncOpenAI, lambda client: client.responses),
    "messages": (anthropic.Anthropic, anthropic.AsyncAnthropic, lambda client: client.messages),
}
REQUESTS = {
    "chat": {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, *MESSAGES]},
    "responses": {"model": "m", "input": "Sum?", "instructions": "Be brief."},
    "messages": {"model": "m", "messages": MESSAGES, "system": "Be brief.", "max_tokens": 99},
}


@pytest.fixture(params=APIS)
def name(request):
    return request.param


@pytest.fixture
def api(name, url):
    connect, _, resource = APIS[name]
    with connect(base_url=url, api_key="sk-test", max_retries=0) as client:
        yield resource(client)


def assert_all_alike(count):
    first, *others = (replace(trace, id=None, time=None, latency=None) for trace in traces())
    assert (first.prompt, first.system, first.model) == ("Sum?", "Be brief.", "m1")
    assert (first.reasoning, first.answer, first.status) == ("2 + 2", "Four", "ok")
    assert (first.input_tokens, first.output_tokens) == (3, 9)
    assert others == [first] * (count - 1)


def test_streamed_and_plain_calls_give_the_same_trace(api, name):
    create, helper, request = oodguard.watch(api.create), oodguard.watch(api.stream), REQUESTS[name]
    assert create(**request) == api.create(**request)
    assert list(create(**request, stream=True)) == list(api.create(**request, stream=True))
    with create(**request, stream=True) as stream:
        assert isinstance(stream, openai.Stream | anthropic.Stream)
        assert stream.response.status_code == 200
        list(stream)
    with helper(**request) as stream:
        list(stream)
    with helper(**request) as stream:
        stream.until_done()
    assert_all_alike(5)


def test_the_same_with_async_clients(name, url):
    _, connect, resource = APIS[name]

    async def main(request):
        async with connect(base_url=url, api_key="sk-test", max_retries=0) as client:
            api = resource(client)
            create, helper = oodguard.watch(api.create), oodguard.watch(api.stream)
            await create(**request)
            assert [event async for event in await create(**request, stream=True)]
            async with await create(**request, stream=True) as stream:
                assert [event async for event in stream]
            async with helper(**request) as stream:
                assert [event async for event in stream]
            async with helper(**request) as stream:
                await stream.until_done()

    asyncio.run(main(REQUESTS[name]))
    assert_all_alike(5)


@pytest.mark.parametrize("name", ["messages"])
def test_a_helper_read_through_its_text_stream_keeps_the_reasoning(api, name):
    with oodguard.watch(api.stream)(**REQUESTS[name]) as stream:
        assert "".join(stream.text_stream) == "Four"
        assert stream.get_final_message().stop_reason == "end_turn"
    assert_all_alike(1)


def test_leaving_early_closes_the_connection_and_is_aborted(api, name):
    stream = oodguard.watch(api.create)(**REQUESTS[name], stream=True)
    next(stream)
    stream.close()
    assert stream.response.is_closed
    with oodguard.watch(api.stream)(**REQUESTS[name]) as helper:
        next(helper)
    assert [trace.status for trace in traces()] == ["aborted", "aborted"]


@pytest.mark.parametrize("name", ["chat"])
def test_leaving_once_the_model_has_finished_is_not_aborted(api, name):
    with oodguard.watch(api.create)(**REQUESTS[name], stream=True) as stream:
        for chunk in stream:
            if chunk.choices[0].finish_reason:
                break
    assert (only_trace().status, only_trace().answer) == ("ok", "Four")


def test_a_refusal_on_entering_is_a_failed_call(api, name):
    manager = oodguard.watch(api.stream)(**REQUESTS[name] | {"model": "missing"})
    with pytest.raises((openai.NotFoundError, anthropic.NotFoundError)), manager:
        pass
    assert (only_trace().status, only_trace().model) == ("failed", "missing")


def test_the_streams_of_genai_ollama_and_langchain():
    part = {"candidates": [{"content": {"parts": [{"text": "Four"}]}, "finishReason": "STOP"}]}
    line = {"model": "m", "message": {"role": "assistant", "content": "Four"}, "done": True}
    sse, ndjson = f"data: {json.dumps(part)}\n\n".encode(), f"{json.dumps(line)}\n".encode()
    with Server() as provider:
        provider.respond = lambda path, body: (200, ndjson if path == "/api/chat" else sse)
        with genai.Client(api_key="none", http_options={"base_url": provider.url}) as gemini:
            list(oodguard.watch(gemini.models.generate_content_stream)(model="m", contents="Sum?"))
        list(oodguard.watch(ollama.Client(provider.url).chat)("m", MESSAGES, stream=True))
    list(oodguard.watch(GenericFakeChatModel(messages=iter(["Four"])).stream)("Sum?"))
    assert [(t.prompt, t.answer, t.status) for t in traces()] == [("Sum?", "Four", "ok")] * 3
