"""A wrapped client records each call where it is made, and is otherwise the client that it was."""

import asyncio
import copy
import inspect
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pydantic
import pytest

import oodguard
from oodguard._ingest.sessions.linking import linked
from tests.frameworks.model import ANSWER, NAME, REFUSED, RESULT, THOUGHT, TOKENS, Model, Said
from tests.frameworks.programs import QUESTION, SYSTEM, client_of
from tests.sdk.support import drops, only_trace, spool_text, traces

pytestmark = pytest.mark.xdist_group("frameworks")

ASKED = [{"role": "user", "content": QUESTION}]
CHAT = {"model": NAME, "messages": [{"role": "system", "content": SYSTEM}, *ASKED]}
MESSAGES = {"model": NAME, "messages": ASKED, "system": SYSTEM, "max_tokens": 99}
APIS = {
    "chat": ("OpenAI", lambda client: client.chat.completions, CHAT, "response_format"),
    "responses": (
        "OpenAI",
        lambda client: client.responses,
        {"model": NAME, "input": QUESTION, "instructions": SYSTEM},
        "text_format",
    ),
    "messages": ("Anthropic", lambda client: client.messages, MESSAGES, "output_format"),
}


class Count(pydantic.BaseModel):
    count: int


async def read(value):
    """All that a caller can get from it, whichever way it is to be read."""
    if inspect.isawaitable(value):
        return await read(await value)
    if hasattr(value, "__aenter__") and not hasattr(value, "__aiter__"):
        async with value as entered:
            return await read(entered)
    if hasattr(value, "__enter__") and not hasattr(value, "__iter__"):
        with value as entered:
            return await read(entered)
    if hasattr(value, "http_response"):
        return value.status_code, await read(value.parse())
    if isinstance(value, pydantic.BaseModel):
        return type(value), value.model_dump(warnings=False)
    events = [each async for each in value] if hasattr(value, "__aiter__") else value
    return [await read(event) for event in events]


WAYS = {
    "create": lambda api, form: api.create,
    "streamed": lambda api, form: lambda **request: api.create(**request, stream=True),
    "helper": lambda api, form: api.stream,
    "parse": lambda api, form: lambda **request: api.parse(**request, **{form: Count}),
    "raw": lambda api, form: api.with_raw_response.create,
    "raw stream": lambda api, form: lambda **r: api.with_raw_response.create(**r, stream=True),
    "lazy": lambda api, form: api.with_streaming_response.create,
    "lazy stream": lambda api, form: (
        lambda **r: api.with_streaming_response.create(**r, stream=True)
    ),
}


@pytest.mark.parametrize("name", APIS)
@pytest.mark.parametrize("prefix", ["", "Async"])
def test_every_way_to_ask_gives_the_same_result_and_one_trace(name, prefix, model):
    kind, resource, request, form = APIS[name]
    client = client_of(model, getattr(openai if kind == "OpenAI" else anthropic, prefix + kind))
    wrapped = oodguard.wrap(client)
    assert type(wrapped) is type(client)

    async def ask(way, asked, watch=lambda function: function):
        model.start_again()
        return await read(watch(WAYS[way](resource(asked), form))(**request))

    async def main():
        for count, way in enumerate(WAYS):
            unwatched = await ask(way, client)
            assert await ask(way, wrapped) == unwatched, way
            assert await ask(way, wrapped, oodguard.watch(app="outer")) == unwatched, way
            found = traces()[2 * count :]
            assert [Said.by(trace) for trace in found] == model.calls * 2, way
            for trace in found:
                assert (trace.system, trace.status) == (SYSTEM, "ok"), way
                assert (trace.input_tokens, trace.output_tokens) == TOKENS, way
                assert (trace.model, [trace.response_id]) == (NAME, model.ids), way

    asyncio.run(main())
    assert (spool_text().count('"outer"'), drops()) == (len(WAYS), {})


@pytest.fixture
def client(model):
    return oodguard.wrap(client_of(model, openai.OpenAI))


def text_from(client, question=QUESTION):
    reply = client.chat.completions.create(model=NAME, messages=said(question))
    return reply.choices[0].message.content


def said(question):
    return [{"role": "user", "content": question}]


def test_copies_record_once_and_the_original_and_others_never(model):
    original = client_of(model, openai.OpenAI)
    chat = original.chat.completions
    wrapped = oodguard.wrap(original)
    chat.create(**CHAT)
    text_from(original.with_options(timeout=9))
    text_from(client_of(model, openai.OpenAI))
    assert traces() == []
    for each in (wrapped.with_options(timeout=9).copy(), oodguard.wrap(wrapped)):
        text_from(each)
    wrapped.with_raw_response.chat.completions.create(**CHAT)
    assert [Said.by(trace) for trace in traces()] == model.calls[3:]
    assert wrapped.with_options(timeout=9).timeout == 9


def test_a_shallow_copy_sends_with_its_own_attributes(model):
    def keys_sent(client):
        keys = []
        client._client.event_hooks["request"] = [lambda r: keys.append(r.headers["authorization"])]
        copied = copy.copy(client)
        copied.api_key = "another"
        for each in (copied, copy.copy(copied), copied.with_options(timeout=9), client):
            text_from(each)
        return keys

    unwatched = keys_sent(client_of(model, openai.OpenAI))
    assert unwatched.count("Bearer another") == 3
    assert keys_sent(oodguard.wrap(client_of(model, openai.OpenAI))) == unwatched
    assert len(traces()) == 4


def test_the_clouds_clients_are_wrapped_by_the_same_shape(model):
    how = {"http_client": httpx2.Client(verify=False), "max_retries": 0}
    azure = openai.AzureOpenAI(
        azure_endpoint=model.url, azure_deployment="shop", api_version="1", api_key="none", **how
    )
    keys = {"aws_access_key": "none", "aws_secret_key": "none", "aws_region": "us-east-1"}
    bedrock = anthropic.AnthropicBedrock(base_url=model.url, **keys, **how)
    vertex = anthropic.AnthropicVertex(
        base_url=model.url, region="global", project_id="shop", access_token="none", **how
    )
    for wrap in (lambda client: client, oodguard.wrap):
        wrap(azure).chat.completions.create(**CHAT)
        wrap(bedrock).messages.create(**MESSAGES)
        wrap(vertex).messages.create(**MESSAGES)
    paths = [path for path, *_ in model.requests]
    assert paths[:3] == paths[3:]
    assert [Said.by(trace) for trace in traces()] == model.calls[3:]


def test_each_call_of_a_tool_runner_is_seen(model):
    @anthropic.beta_tool
    def stock(item: str) -> str:
        """Looks it up."""
        return RESULT

    client = oodguard.wrap(client_of(model, anthropic.Anthropic))
    client.beta.messages.tool_runner(**MESSAGES, tools=[stock]).until_done()
    assert [Said.by(trace) for trace in linked(traces())] == model.calls
    assert model.calls[-1].results == (RESULT,)


def test_what_asks_no_model_is_no_call(model, client):
    model.respond = lambda path, body: (200, {"data": [], "input_tokens": 3})
    client.with_raw_response.embeddings.create(model=NAME, input=QUESTION)
    client.chat.completions.update("chatcmpl-1", metadata={})
    claude = oodguard.wrap(client_of(model, anthropic.Anthropic))
    claude.messages.count_tokens(model=NAME, messages=ASKED)
    assert (len(model.requests), traces(), drops()) == (3, [], {})


def test_a_response_that_is_still_queued_has_no_answer(model, client):
    model.respond = lambda *_: (200, {"id": "r1", "object": "response", "status": "queued"})
    client.responses.create(model=NAME, input=QUESTION, background=True)
    assert (only_trace().answer, drops()) == (None, {})


def test_an_error_is_the_callers_and_is_recorded(client):
    with pytest.raises(openai.BadRequestError):
        oodguard.watch(lambda question: text_from(client, question))(REFUSED)
    assert (only_trace().status, only_trace().tags) == (
        "failed",
        {"oodguard.error": "BadRequestError"},
    )


def test_a_stream_that_is_left_is_aborted(client):
    with client.chat.completions.stream(**CHAT) as stream:
        next(stream)
    assert only_trace().status == "aborted"


@pytest.mark.parametrize(
    "finish",
    [str, str.upper, lambda text: {"reply": text, "sources": []}, lambda text: "Approved", len],
)
def test_a_function_that_returns_only_the_text_keeps_its_reasoning(finish, client):
    @oodguard.watch(app="shop")
    def answer(question, user_id, documents):
        text_from(client, "What should I look up?")
        return finish(text_from(client, question))

    assert answer(QUESTION, "u1", ["Pens come in boxes."]) == finish(ANSWER)
    first, last = traces()
    assert (last.prompt, last.reasoning, last.answer) == (QUESTION, THOUGHT, ANSWER)
    assert (last.user, last.passages) == ("u1", ("Pens come in boxes.",))
    assert first.session == last.session is not None
    assert (oodguard.last_trace_id(), drops()) == (last.id, {})


@pytest.mark.parametrize("ask", [text_from, lambda client: client.chat.completions.create(**CHAT)])
def test_a_call_in_a_thread_with_no_context_is_still_stored_once(ask, client):
    with ThreadPoolExecutor(1) as pool:
        oodguard.watch(lambda question: pool.submit(ask, client).result())(QUESTION)
    assert (only_trace().reasoning, only_trace().id) == (THOUGHT, oodguard.last_trace_id())


def test_an_earlier_call_that_said_the_same_is_another(client):
    text_from(client)
    oodguard.watch(lambda question: ANSWER)(QUESTION)
    assert len(traces()) == 2


def test_another_providers_reply_beside_it_is_a_call_too(client):
    with Model() as other:
        claude = client_of(other, anthropic.Anthropic).messages
        form = {"output_format": Count}
        ask = oodguard.watch(
            lambda question: text_from(client) and claude.parse(**MESSAGES, **form)
        )
        ask(QUESTION)
    assert [trace.response_id for trace in traces()] == ["chatcmpl-1", "msg_1"]


def test_its_options_win_and_masks_add_up(model):
    original = client_of(model, openai.OpenAI)
    masking = oodguard.wrap(original, mask=lambda text: text.replace("pens", "*"))
    outer = oodguard.watch(mask=lambda text: text.replace("42", "#"))
    outer(lambda question: text_from(masking))(QUESTION)
    assert only_trace().answer == "There are # *."
    text_from(oodguard.wrap(original, sample=0))
    text_from(oodguard.wrap(original, app="judge"))
    assert (len(traces()), spool_text().count('"judge"')) == (2, 1)


def test_the_user_that_the_provider_is_told_yields_to_the_applications(client):
    def ask(question, user_id=None):
        return client.chat.completions.create(**CHAT, user="hashed")

    ask(QUESTION)
    oodguard.watch(ask)(QUESTION, "u1")
    assert [trace.user for trace in traces()] == ["hashed", "u1"]


def test_switched_off_it_touches_no_file(client, home, monkeypatch):
    monkeypatch.setenv("OODGUARD_DISABLED", "1")
    assert (text_from(client), home.exists()) == (ANSWER, False)


def test_a_mistake_says_what_to_do(client):
    for wrong in (openai, openai.OpenAI, client.chat, {}, httpx2.Client(verify=False)):
        with pytest.raises(oodguard.OodguardError, match=r"put @oodguard\.watch"):
            oodguard.wrap(wrong)
    for options in ({"sample": 2}, {"mask": "pens"}):
        with pytest.raises(oodguard.OodguardError, match=r"wrap\("):
            oodguard.wrap(client, **options)


def test_wrapping_again_keeps_the_mask(model):
    masking = oodguard.wrap(client_of(model, openai.OpenAI), mask=lambda said: "hidden")
    oodguard.wrap(masking, app="shop").chat.completions.create(**CHAT)
    assert only_trace().prompt == "hidden"
    assert QUESTION not in spool_text()
