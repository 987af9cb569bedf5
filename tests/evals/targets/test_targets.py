from unittest.mock import Mock

import anthropic
import httpx
import openai
import pytest
from google.genai import errors as genai_errors
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

import oodguard
from oodguard._evals.targets import http
from oodguard._evals.targets.calls import TargetCall
from oodguard._evals.targets.chat import ANSWER_NOW
from oodguard._evals.targets.opening import find_target
from oodguard._ingest.spool import drain_spool
from oodguard._sdk import outbox
from tests import seams
from tests.evals.targets import functions
from tests.evals.targets.server import Fault

HERE = "tests.evals.targets.functions"
KEY = "sk-test-0123456789"


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_request_is_what_the_providers_own_client_sends(connect, model, monkeypatch, kind):
    monkeypatch.setenv("MY_KEY", KEY)
    (reply,) = connect(type=kind, key_env="MY_KEY").run([TargetCall("2 and 3?", "Be brief.")])
    asked = {"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": "2 and 3?"}]}
    if kind == "openai":
        asked["messages"].insert(0, {"role": "system", "content": "Be brief."})
        openai.OpenAI(base_url=model.url, api_key=KEY).chat.completions.create(**asked)
    else:
        client = anthropic.Anthropic(base_url=model.url.removesuffix("/v1"), api_key=KEY)
        client.messages.create(system="Be brief.", **asked)

    ours, theirs = model.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for header in {"authorization", "x-api-key"} & theirs.headers.keys():
        assert ours.headers[header] == theirs.headers[header]
    assert ("anthropic-version" in ours.headers) == (kind == "anthropic")
    assert (reply.reasoning, reply.answer, reply.output_tokens) == ("2 + 3 = 5", "5", 5)


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions"])
def test_a_url_may_be_given_in_any_usual_way(connect, model, ending):
    connect(model.url.removesuffix("/v1") + ending).run([TargetCall("1")])
    assert model.requests[0].path == "/v1/chat/completions"


@pytest.mark.parametrize("base", ["/anthropic", "/anthropic/v1", "/anthropic/v1/messages"])
def test_a_gateways_base_gets_the_version_as_from_anthropics_client(connect, model, base):
    connect(model.url.removesuffix("/v1") + base, type="anthropic").run([TargetCall("1")])
    assert model.requests[0].path == "/anthropic/v1/messages"


@pytest.mark.parametrize("minds_a_bearer", [False, True])
def test_azure_behind_any_host_gets_its_key_in_its_own_header(
    connect, model, monkeypatch, minds_a_bearer
):
    def fault(_, seen):
        upset = minds_a_bearer and "authorization" in seen.headers
        return (upset or seen.headers.get("api-key") != KEY) and Fault(401)

    monkeypatch.setenv("MY_KEY", KEY)
    model.fault = fault
    replies = connect(key_env="MY_KEY", retries=0).run([TargetCall(str(n)) for n in range(6)])
    assert [each.answer for each in replies] == list("012345")


def test_an_entra_token_goes_only_as_a_bearer_and_a_wrong_key_stops(connect, model, monkeypatch):
    model.fault = lambda *_: Fault(401)
    for key in ("a.b.c", KEY):
        monkeypatch.setenv("MY_KEY", key)
        assert connect(key_env="MY_KEY").run([TargetCall("1")])[0].code == "denied"
    sent = [sorted({"api-key", "authorization"} & seen.headers.keys()) for seen in model.requests]
    assert sent == [["authorization"], ["api-key", "authorization"], ["api-key"]]


@pytest.mark.parametrize(
    "refusal",
    [
        Fault(400, b"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        Fault(500, b'{"error": "upstream: max_tokens is not supported with this model"}'),
    ],
)
def test_the_limits_newer_name_is_learned_once_from_a_refusal(connect, model, refusal):
    model.fault = lambda _, seen: "max_tokens" in seen.body and refusal
    replies = connect(retries=0).run([TargetCall(str(n)) for n in range(6)])
    assert [each.answer for each in replies] == list("012345")
    assert all(seen.body["max_completion_tokens"] == 100 for seen in model.answered)
    before = len(model.requests)
    connect().run([TargetCall("7")])
    assert len(model.requests) == before + 1


def test_a_limit_that_is_too_large_is_never_dropped_for_a_name_that_is_ignored(connect, model):
    model.fault = lambda _, seen: "max_tokens" in seen.body and Fault(400, b"max_tokens too large")
    assert connect().run([TargetCall("1")])[0].code == "refused"
    assert connect(max_tokens_field="max_completion_tokens").run([TargetCall("1")])[0].answer == "1"


def test_a_responses_request_is_what_openais_own_client_sends(connect, model):
    asked = {"role": "assistant", "content": "", "tool_calls": [{"name": "f", "arguments": "{}"}]}
    after = (asked, {"role": "tool", "content": "7"})
    call = TargetCall("2 and 3?", "Be brief.", after=after, tools=({"name": "f"},))
    (reply,) = connect(f"{model.url}/responses?api-version=1").run([call])
    schema = {"type": "object", "properties": {}}
    openai.OpenAI(base_url=model.url, api_key=KEY).responses.create(
        model="m",
        instructions="Be brief.",
        input=[
            {"role": "user", "content": "2 and 3?"},
            {"type": "function_call", "call_id": "call00000", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "call00000", "output": "7"},
        ],
        tools=[{"type": "function", "name": "f", "parameters": schema, "strict": False}],
        max_output_tokens=100,
        store=False,
    )
    ours, theirs = model.requests
    assert (ours.path, ours.body) == (f"{theirs.path}?api-version=1", theirs.body)
    TypeAdapter(list[ResponseInputItemParam]).validate_python(ours.body["input"])
    assert (reply.answer, reply.output_tokens) == ("5", 5)

    model.reply = lambda _: {"name": "f", "input": {"x": 1}}
    (reply,) = connect(type="responses").run([TargetCall("1")])
    assert reply.tool_calls == ({"name": "f", "arguments": '{"x": 1}'},)


@pytest.mark.parametrize(("status", "code"), [(429, "denied"), (500, "refused")])
def test_a_server_that_says_not_to_retry_is_heeded(connect, model, status, code):
    model.fault = lambda *_: Fault(status, headers={"x-should-retry": "false"})
    (failure,) = connect().run([TargetCall("1")])
    assert (failure.code, len(model.requests)) == (code, 1)


def test_a_wait_in_milliseconds_wins(connect, model):
    limit = Fault(429, headers={"retry-after-ms": "10", "retry-after": "3600"})
    model.fault = lambda number, _: number == 1 and limit
    assert connect().run([TargetCall("1")])[0].answer == "1"


def test_given_reasoning_becomes_an_earlier_turn(connect, model):
    connect(concurrency=1).run(
        [TargetCall("Why?", reasoning="Because."), TargetCall("Why?", reasoning="")]
    )
    said = [[turn["content"] for turn in seen.body["messages"]] for seen in model.requests]
    assert said == [["Why?", "Because.", ANSWER_NOW], [f"Why?\n\n{ANSWER_NOW}"]]


def test_the_providers_key_goes_to_no_other_host(connect, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    connect().run([TargetCall("1")])
    assert "authorization" not in model.requests[0].headers


def test_a_key_is_in_no_message_log_or_file(connect, model, monkeypatch, home, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("MY_KEY", KEY)
    model.fault = lambda number, _: number == 2 and Fault(401, f"Wrong key: {KEY}".encode())
    reply, failure = connect(key_env="MY_KEY", concurrency=1).run(
        [TargetCall("1"), TargetCall("2")]
    )
    assert (reply.answer, failure.code, failure.message) == (
        "1",
        "denied",
        "HTTP 401: Wrong key: …",
    )
    assert KEY not in caplog.text
    assert not seams.files_holding(home, KEY)


def test_a_missing_key_is_named_and_nothing_is_sent(connect, model):
    (failure,) = connect(key_env="NO_SUCH_KEY").run([TargetCall("1")])
    assert "NO_SUCH_KEY" in failure.message
    assert not model.requests


def test_a_redirect_is_not_followed(connect, model):
    model.fault = lambda *_: Fault(307, headers={"location": f"{model.url}/elsewhere"})
    (failure,) = connect().run([TargetCall("1")])
    assert (failure.code, len(model.requests)) == ("denied", 1)


@pytest.mark.parametrize(
    "body",
    [b"", b"<html>Sign in</html>", b'"ok"', b"{}", b'{"error": {"message": "busy"}}', b"[" * 9_999],
    ids=["empty", "page", "string", "object", "error", "nested"],
)
def test_a_200_with_no_reply_in_it_is_a_failure(connect, model, body):
    model.fault = lambda *_: Fault(200, body)
    assert connect(retries=0).run([TargetCall("1")])[0].code == "unavailable"


def test_a_huge_reply_is_refused(connect, model, monkeypatch):
    monkeypatch.setattr(http, "LARGEST_REPLY", 2**20)
    model.reply = lambda _: "x" * 2**21
    assert "1 MiB" in connect().run([TargetCall("1")])[0].message


@pytest.mark.parametrize("name", ["plain", "streamed", "streamed_async"])
def test_a_function_may_return_or_stream(connect, name):
    (reply,) = connect(f"{HERE}:{name}").run([TargetCall("hello")])
    assert (reply.reasoning, reply.answer) == ("hm", "hello")


def test_a_function_gets_the_parts_that_it_has_parameters_for(connect):
    calls = [TargetCall("p"), TargetCall("p", "s", "r")]
    assert [r.answer for r in connect(f"{HERE}:with_parts").run(calls)] == [
        "default|p|None",
        "s|p|r",
    ]
    assert connect(f"{HERE}:plain").run(calls)[1].answer == f"s\n\np\n\nr\n\n{ANSWER_NOW}"


def test_async_calls_share_one_loop(connect):
    replies = connect(f"{HERE}:awaited", concurrency=3).run([TargetCall(str(n)) for n in range(6)])
    assert len({reply.answer for reply in replies}) == 1


def _with_response(response):
    error = RuntimeError()
    error.response = response
    return error


@pytest.mark.parametrize(
    "error",
    [
        genai_errors.ClientError(429, {}),
        httpx.HTTPStatusError("", request=None, response=httpx.Response(503)),
        _with_response({"ResponseMetadata": {"HTTPStatusCode": 429}}),
    ],
)
def test_a_function_is_retried_whichever_client_was_turned_away(connect, monkeypatch, error):
    replies = Mock(side_effect=[error, "4"])
    monkeypatch.setattr(functions, "plain", lambda prompt: replies())
    assert connect(f"{HERE}:plain").run([TargetCall("1")])[0].answer == "4"


def test_a_function_that_raises_or_hangs_is_a_failure(connect):
    (raised,) = connect(f"{HERE}:raising").run([TargetCall("1")])
    assert raised.message.startswith("ValueError at functions.py, line")
    assert "secret" not in raised.message
    (hung,) = connect(f"{HERE}:stuck", timeout_seconds=0.01, retries=0).run([TargetCall("1")])
    functions.release.set()
    assert hung.code == "unavailable"


@pytest.mark.parametrize(
    "name", ["watched", "watched_stream", "agent", "agent.ask", "cached", "bound"]
)
def test_a_watched_function_is_never_replayed(connect, name):
    with seams.refused("side effects"):
        connect(f"{HERE}:{name}")
    assert not functions.side_effects


@pytest.mark.parametrize("name", ["calls_a_watched_one", "awaits_a_watched_one"])
def test_a_probe_is_not_recorded_as_traffic(connect, workspace, name):
    try:
        (reply,) = connect(f"{HERE}:{name}").run([TargetCall("asked by a probe")])
        functions.calls_a_watched_one("asked by a user")
        oodguard.flush()
    finally:
        outbox.close_all()
    assert (reply.answer, drain_spool(workspace)) == ("asked by a probe", 1)


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("prod", {}, "No target is named 'prod'"),
        ("http://127.0.0.1/v1", {}, "needs a model"),
        ("http://me:hunter2@127.0.0.1/v1", {"model": "m"}, "key_env"),
        ("http://127.0.0.1/v1", {"model": "m", "key_env": "sk-hunter2"}, "key_env"),
        ("http://127.0.0.1/v1", {"model": "m", "extra": {"n": 50}}, "extra cannot set n"),
    ],
)
def test_a_bad_target_is_explained_without_its_secret(workspace, name, settings, said):
    with seams.refused(said) as caught:
        find_target(workspace, name, **settings)
    assert "hunter2" not in str(caught.value)
