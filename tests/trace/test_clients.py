"""The objects that real clients make of the recordings."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import Request, read_request
from tests.trace.recordings import assert_as_expected, chunks, names, recording
from tests.trace.test_reply import CALL, streamed

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


class Replay(BaseHTTPRequestHandler):
    """Answers with the recording that the path begins with."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        name = self.path.split("/")[1]
        record = recording(name)
        body = record.get("response_sse") or record.get("response_ndjson")
        if "response_events" in record:
            body = "".join(f"data: {json.dumps(event)}\n\n" for event in chunks(name))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if body else "application/json")
        self.end_headers()
        self.wfile.write((body or json.dumps(record["response"])).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    with HTTPServer(("127.0.0.1", 0), Replay) as replay:
        threading.Thread(target=replay.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{replay.server_port}"
        replay.shutdown()


def assert_reads_as_recorded(name, result):
    is_stream = chunks(name) is not None
    reply = streamed(result) if is_stream else read_reply(result)
    assert_as_expected(name, reply)
    from_json = read_reply(chunks(name) or recording(name)["response"])
    assert reply._replace(created=None) == from_json._replace(created=None)


def without_errors(cases):
    """The clients raise on these, and the decorator records that."""
    return [case for case in cases if not str(case).endswith("error")]


@pytest.mark.parametrize("name", without_errors(names("chat", "responses")))
def test_openai(name, server):
    import openai

    with openai.OpenAI(base_url=f"{server}/{name}", api_key="none") as client:
        stream = "stream" in name
        if name.startswith("chat"):
            result = client.chat.completions.create(**ASK, stream=stream)
        else:
            result = client.responses.create(model="m", input="Hi", stream=stream)
        assert_reads_as_recorded(name, result)


@pytest.mark.parametrize(
    "name", names("chat_stream_zai", "chat_stream_groq_tool", "responses_stream")
)
def test_openai_stream_helpers_repeat_nothing(name, server):
    import openai

    with openai.OpenAI(base_url=f"{server}/{name}", api_key="none") as client:
        if name.startswith("chat"):
            manager = client.chat.completions.stream(**ASK)
        else:
            manager = client.responses.stream(model="m", input="Hi")
        with manager as events:
            assert_reads_as_recorded(name, events)


@pytest.mark.parametrize("name", names("anthropic"))
def test_anthropic(name, server):
    import anthropic

    with anthropic.Anthropic(base_url=f"{server}/{name}", api_key="none") as client:
        stream = "stream" in name
        assert_reads_as_recorded(name, client.messages.create(**ASK, max_tokens=9, stream=stream))
        if stream:
            with client.messages.stream(**ASK, max_tokens=9) as events:
                assert streamed(events) == read_reply(events.get_final_message())


@pytest.mark.parametrize("name", names("gemini"))
def test_gemini(name, server):
    genai = pytest.importorskip("google.genai")
    with genai.Client(api_key="none", http_options={"base_url": f"{server}/{name}"}) as client:
        models = client.models
        generate = models.generate_content_stream if "stream" in name else models.generate_content
        assert_reads_as_recorded(name, generate(model="m", contents="Hi"))


def test_gemini_requests():
    types = pytest.importorskip("google.genai.types")
    config = types.GenerateContentConfig(system_instruction="Be brief.")
    part = types.Part(text="Why?")
    for contents in (part, [part], [types.UserContent("Hi"), types.UserContent("Why?")]):
        assert read_request({"contents": contents, "config": config})[:2] == ("Why?", "Be brief.")


@pytest.mark.parametrize("name", names("ollama"))
def test_ollama(name, server):
    client = pytest.importorskip("ollama").Client(f"{server}/{name}")
    assert_reads_as_recorded(name, client.chat(**ASK, stream="stream" in name))


@pytest.fixture
def messages():
    return pytest.importorskip("langchain_core.messages")


def langchain_forms(message):
    from langchain_core.load import dumpd
    from langchain_core.messages import message_to_dict

    return [message, message.model_dump(), message_to_dict(message), dumpd(message)]


def test_langchain_requests(messages):
    from langchain_core.prompt_values import ChatPromptValue, StringPromptValue

    turns = [messages.SystemMessage("Be brief."), messages.HumanMessage("Why?")]
    forms = zip(*map(langchain_forms, turns), strict=True)
    for value in (*map(list, forms), ChatPromptValue(messages=turns), {"messages": turns}):
        assert read_request(value) == Request("Why?", "Be brief.")
    assert read_request(StringPromptValue(text="Why?")) == Request("Why?")


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "4", "additional_kwargs": {"reasoning_content": "Add."}},
        {"content": [{"type": "reasoning", "reasoning": "Add."}, {"type": "text", "text": "4"}]},
        {"content": [{"type": "thinking", "thinking": "Add."}, "4"]},
        {"content": [{"type": "reasoning_content", "reasoning_content": {"text": "Add."}}, "4"]},
    ],
)
def test_langchain_replies(fields, messages):
    from langchain_core.outputs import ChatGeneration, LLMResult

    usage = {"input_tokens": 3, "output_tokens": 9, "total_tokens": 12}
    message = messages.AIMessage(
        **fields,
        tool_calls=[{"name": "add", "args": {"a": 1}, "id": "1"}],
        usage_metadata=usage | {"output_token_details": {"reasoning": 7}},
        response_metadata={"model_name": "m", "finish_reason": "stop"},
    )
    result = LLMResult(generations=[[ChatGeneration(message=message)]])
    state = {"messages": [messages.HumanMessage("2 + 2?"), message]}
    for value in (*langchain_forms(message), result, state):
        assert read_reply(value)[:10] == ("Add.", "raw", "4", "m", "stop", "ok", CALL, 3, 9, 7)


def test_langchain_chunks_read_as_their_sum_does(messages):
    chunk = messages.AIMessageChunk
    usage = {"input_tokens": 0, "output_tokens": 2, "total_tokens": 2}
    pieces = [
        chunk([{"type": "thinking", "thinking": "Ad", "index": 0}], usage_metadata=usage),
        chunk([{"type": "thinking", "thinking": "d.", "index": 0}]),
        chunk([{"type": "text", "text": "Fo", "index": 1}]),
        chunk([{"type": "text", "text": "ur", "index": 1}]),
        chunk([{"type": "text", "text": "Done", "index": 2}], usage_metadata=usage),
        chunk([], tool_call_chunks=[{"name": "add", "args": '{"a"', "index": 3}]),
        chunk([], tool_call_chunks=[{"args": ":1}", "index": 3}]),
    ]
    reply = streamed(pieces)
    assert reply == read_reply(sum(pieces[1:], pieces[0]))
    assert (reply.reasoning, reply.answer, reply.tool_calls) == ("Add.", "Four\n\nDone", CALL)
    assert reply.output_tokens == 4
