"""Replies inside the HTTP responses of real web frameworks and clients."""

import asyncio
import gzip
import json
import pickle
import struct
import zlib
from base64 import b64encode

import aiohttp
import anthropic
import boto3
import flask
import httpx
import httpx2
import openai
import pydantic
import pytest
import requests
from django import http
from fastapi import FastAPI, responses
from fastapi.testclient import TestClient

import oodguard
from tests.sdk.support import Server, drops, only_trace, returned, traces
from tests.sdk.test_clients import REQUESTS, chat, messages, replay

pytestmark = pytest.mark.usefixtures("django_settings")

PIECES = ["<think>2 + 2", "</think>Fo", "ur"]
FRAMES = [f"data: {json.dumps({'token': each})}\n\n" for each in PIECES]
RESULT = {"thinking": "2 + 2", "reply": "Four"}
RIGHT = ("2 + 2", "Four", "ok")


def recorded():
    return [(trace.reasoning, trace.answer, trace.status) for trace in traces()]


async def later(pieces):
    for piece in pieces:
        yield piece


@pytest.mark.parametrize(
    "make",
    [
        lambda: responses.JSONResponse(RESULT),
        lambda: responses.PlainTextResponse("".join(PIECES)),
        lambda: responses.StreamingResponse(PIECES),
        lambda: responses.StreamingResponse(later(FRAMES), media_type="text/event-stream"),
    ],
)
def test_fastapi(make):
    api = FastAPI()

    async def view(question: str):
        return make()

    api.get("/plain")(view)
    api.get("/watched")(oodguard.watch(view))
    plain, watched = (TestClient(api).get(f"/{x}?question=Sum") for x in ("plain", "watched"))
    assert (watched.headers, watched.content) == (plain.headers, plain.content)
    assert recorded() == [RIGHT]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: flask.jsonify(RESULT), RIGHT),
        (lambda: (flask.jsonify(RESULT), 201), RIGHT),
        (lambda: (iter(PIECES), {"Content-Type": "text/plain"}), RIGHT),
        (lambda: (flask.Response(flask.stream_with_context(iter(FRAMES))), 200), RIGHT),
        (lambda: ("Try again later", 503), (None, None, "failed")),
        (lambda: (flask.jsonify(message="No such order"), 404), (None, None, "failed")),
        (lambda: flask.redirect("/elsewhere"), (None, None, "ok")),
        (lambda: flask.Response("<!DOCTYPE html><p>Four"), (None, None, "ok")),
    ],
)
def test_flask(make, expected):
    app = flask.Flask("shop")
    app.get("/plain/<question>", endpoint="plain")(lambda question: make())
    app.get("/watched/<question>")(oodguard.watch(lambda question: make()))
    plain, watched = (
        app.test_client().get(f"/{x}/Sum", buffered=True) for x in ("plain", "watched")
    )
    assert (watched.status, watched.headers, watched.data) == (
        plain.status,
        plain.headers,
        plain.data,
    )
    assert recorded() == [expected]
    assert drops() == ({"unread_reply": 1} if expected == (None, None, "ok") else {})


def test_a_count_of_tokens_beside_an_answer_is_no_status():
    returned(("Four", 500))
    assert recorded() == [(None, "Four", "ok")]


def test_django():
    async def drained(response):
        return b"".join([piece async for piece in response])

    whole = "".join(PIECES).encode()
    assert json.loads(returned(http.JsonResponse(RESULT)).content) == RESULT
    assert returned(http.StreamingHttpResponse(PIECES)).getvalue() == whole
    assert asyncio.run(drained(returned(http.StreamingHttpResponse(later(PIECES))))) == whole
    returned(http.HttpResponseServerError("Sorry"))
    assert recorded() == [RIGHT] * 3 + [(None, None, "failed")]


def test_a_response_whose_client_goes_away_is_aborted():
    response = returned(flask.Response(piece for piece in ["Fo", "ur"]))
    next(response.iter_encoded())
    response.close()
    assert recorded() == [(None, "Fo", "aborted")]


def aws_frame(event):
    """One message of `application/vnd.amazon.eventstream`."""
    named = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(k)]) + k + b"\7\0" + bytes([len(v)]) + v for k, v in named.items()
    )
    payload = json.dumps({"bytes": b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def respond(path, request):
    if path.endswith("/invoke"):
        return 200, messages()[0]
    if path.endswith("/invoke-with-response-stream"):
        return 200, b"".join(map(aws_frame, messages()[1]))
    if path == "/gzip":
        return 200, gzip.compress(json.dumps(RESULT).encode()), {"Content-Encoding": "gzip"}
    if request.get("max_tokens") == 1:
        message = {"role": "assistant", "content": '{"rationale": "2 +'}
        return 200, chat()[0] | {"choices": [{"message": message, "finish_reason": "length"}]}
    return replay(path, request)


@pytest.fixture(scope="module")
def url():
    with Server() as provider:
        provider.respond = respond
        yield provider.url


def sent(stream=True):
    return REQUESTS["chat"] | {"stream": stream}


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_httpx(url, library):
    with library.Client(base_url=url, trust_env=False) as client:
        whole = client.post("/chat/completions", json=sent(False))
        assert returned(whole) is whole
        for way in ("iter_lines", "iter_text", "iter_raw", "read"):
            for path in ("/chat/completions", "/gzip"):
                with (
                    client.stream("POST", path, json=sent()) as plain,
                    returned(client.stream("POST", path, json=sent())) as watched,
                ):
                    assert list(getattr(watched, way)()) == list(getattr(plain, way)())
        assert pickle.loads(pickle.dumps(watched)).json() == RESULT
        returned(client.post("/chat/completions", json={"model": "missing"}))
    assert recorded() == [RIGHT] * 9 + [(None, None, "failed")]


def test_async_httpx_and_aiohttp(url):
    async def main():
        async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
            request = client.build_request("POST", "/chat/completions", json=sent())
            response = await returned(client.send(request, stream=True))
            assert [line async for line in response.aiter_lines()]
        async with aiohttp.ClientSession(url) as session:
            assert await returned(await session.post("/gzip", json={})).json() == RESULT
            for chunks in (aiter, lambda reader: reader.iter_chunked(9)):
                response = returned(await session.post("/chat/completions", json=sent()))
                assert [chunk async for chunk in chunks(response.content)]

    asyncio.run(main())
    assert recorded() == [RIGHT] * 4


@pytest.mark.parametrize(
    "read",
    [
        lambda response: response.text,
        lambda response: list(response.iter_lines(7)),
        lambda response: response.raw.read(),
        lambda response: list(iter(lambda: response.raw.read(5), b"")),
    ],
)
def test_requests(url, read):
    with requests.Session() as session:
        session.trust_env = False
        returned(session.post(f"{url}/gzip", json={}))
        for path in ("/gzip", "/chat/completions"):
            plain, watched = (session.post(url + path, json=sent(), stream=True) for _ in "ab")
            assert returned(watched) is watched
            assert read(watched) == read(plain)
    assert recorded() == [RIGHT] * 3


def test_a_body_that_the_function_has_used_up_is_counted(url):
    with httpx.stream("POST", f"{url}/gzip", json={}, trust_env=False) as response:
        list(response.iter_raw())
        returned(response)
    assert (recorded(), drops()) == ([(None, None, "ok")], {"unread_reply": 1})


@pytest.mark.parametrize("stream", [False, True])
def test_the_raw_responses_of_model_clients(url, stream):
    def finish(parsed):
        return list(parsed) if stream else parsed

    with (
        openai.OpenAI(base_url=url, api_key="none") as gpt,
        anthropic.Anthropic(base_url=url, api_key="none") as claude,
    ):
        for api, name in ((gpt.chat.completions, "chat"), (claude.messages, "messages")):
            request = REQUESTS[name] | {"stream": stream}
            plain = finish(api.create(**request))
            assert finish(oodguard.watch(api.with_raw_response.create)(**request).parse()) == plain
            with oodguard.watch(api.with_streaming_response.create)(**request) as response:
                assert finish(response.parse()) == plain

    async def main():
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            create = oodguard.watch(client.chat.completions.with_streaming_response.create)
            async with create(**sent(stream)) as response:
                assert await response.read()

    asyncio.run(main())
    assert recorded() == [RIGHT] * 5


def test_a_parse_that_was_cut_off_keeps_what_came(url):
    class Sum(pydantic.BaseModel):
        rationale: str
        total: int

    with openai.OpenAI(base_url=url, api_key="none") as client:
        parse = oodguard.watch(client.chat.completions.parse)
        with pytest.raises(openai.LengthFinishReasonError):
            parse(**REQUESTS["chat"], response_format=Sum, max_tokens=1)
    assert recorded() == [("2 +", "", "failed")]
    assert (only_trace().finish_reason, only_trace().output_tokens) == ("length", 9)


def test_boto3(url, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    session = boto3.Session("none", "none", region_name="eu-west-1")
    aws = session.client("bedrock-runtime", endpoint_url=url)
    request = {"modelId": "m", "body": json.dumps(REQUESTS["messages"])}
    invoke = oodguard.watch(aws.invoke_model)
    assert json.load(invoke(**request)["body"]) == messages()[0]
    assert json.loads(b"".join(invoke(**request)["body"].iter_chunks(11))) == messages()[0]
    with invoke(**request)["body"] as body:
        assert json.loads(body.read()) == messages()[0]
    events = oodguard.watch(aws.invoke_model_with_response_stream)(**request)["body"]
    assert [json.loads(each["chunk"]["bytes"]) for each in events] == messages()[1]
    aws.close()
    assert recorded() == [RIGHT] * 4
    assert {(trace.prompt, trace.model) for trace in traces()} == {("Sum?", "m1")}
