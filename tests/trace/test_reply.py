import contextlib
import json
import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.request import Request, read_request
from oodguard._trace.payloads.stream import ReplyStream
from tests.trace.recordings import assert_as_expected, chunks, names, recording
from tests.trace.shapes import damaged

RECORDED = names("anthropic", "bedrock", "chat", "gemini", "ollama", "responses")
CALL = ({"name": "add", "arguments": '{"a": 1}'},)


def streamed(pieces, model=None):
    stream = ReplyStream()
    for piece in pieces:
        stream.add(piece)
    return stream.reply(model)


def chat(message, **fields):
    return {"choices": [{"message": message, "finish_reason": "stop"}], **fields}


def as_objects(value):
    return json.loads(json.dumps(value), object_hook=lambda fields: SimpleNamespace(**fields))


@pytest.mark.parametrize("form", [lambda value: value, as_objects], ids=["dicts", "objects"])
@pytest.mark.parametrize("name", RECORDED)
def test_recordings(name, form):
    record, events = recording(name), chunks(name)
    if events:
        reply = streamed(form(events), record.get("model_id"))
    else:
        reply = read_reply(form(record["response"]), record.get("model_id"))
    assert_as_expected(name, reply)
    assert reply.status == ("failed" if name.endswith("error") else "ok")


@pytest.mark.parametrize("name", names("anthropic_stream", "chat_stream_zai", "ollama_stream"))
def test_the_bytes_of_a_stream_may_break_anywhere(name):
    record = recording(name)
    body = (record.get("response_sse") or record["response_ndjson"]).encode()
    assert_as_expected(name, streamed(body[at : at + 7] for at in range(0, len(body), 7)))


@pytest.mark.parametrize("name", names("responses_stream"))
def test_a_responses_stream_that_breaks_off_keeps_its_deltas(name):
    whole, broken = streamed(chunks(name)), streamed(chunks(name)[:-1])
    assert broken.finish_reason is None
    assert (broken.reasoning, broken.answer) == (whole.reasoning, whole.answer)
    assert broken.tool_calls == whole.tool_calls


@dataclass(slots=True)
class Solution:
    reasoning: str
    answer: int


@pytest.mark.parametrize(
    "value",
    [
        Solution("Add.", 4),
        {"thinking": "Add.", "response": "4"},
        {"result": chat({"reasoning": "Add.", "content": "4"})},
        {"answer": "<think>Add.</think>4"},
        b"<think>Add.</think>4",
        [("user", "Hi"), ("ai", "Hello"), ("user", "2 + 2?"), ("ai", "<think>Add.</think>4")],
        [{"type": "thinking", "thinking": "Add."}, {"type": "text", "text": "4"}],
        {"choices": [{"text": "<think>Add.</think>4"}]},
        {"choices": [{"index": 1, "text": "5"}, {"index": 0, "text": "Add.</think>4"}]},
        chat({"reasoning_content": "Add.", "content": "<think>Add.</think>4"}),
        chat({"reasoning_details": [{"type": "reasoning.text", "text": "Add."}], "content": "4"}),
        chat(
            {"reasoning_content": "Add.", "thinking_blocks": [{"thinking": "Add."}], "content": "4"}
        ),
        {"done": True, "thinking": "Add.", "response": "4"},
    ],
)
def test_other_shapes(value):
    reply = read_reply(value)
    assert (reply.reasoning, reply.reasoning_kind, reply.answer) == ("Add.", "raw", "4")


def test_an_answer_beside_hidden_reasoning_is_not_taken_for_reasoning():
    text = "Two and two make four. The answer is 4."
    usage = {"completion_tokens_details": {"reasoning_tokens": 64}}
    reply = read_reply(chat({"content": text}, usage=usage))
    assert (reply.reasoning, reply.reasoning_kind, reply.answer) == (None, "hidden", text)


def test_reasoning_that_a_summarising_model_writes_in_its_answer_is_raw():
    reply = read_reply(chat({"content": "<thinking>Add.</thinking>4"}, model="claude-opus-5"))
    assert reply.reasoning_kind == "raw"


def test_responses_commentary_is_no_answer_and_a_cut_off_has_its_reason():
    remark = {"type": "message", "phase": "commentary", "content": [{"text": "Looking."}]}
    cut_off = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    reply = read_reply({"object": "response", "output": [remark], **cut_off})
    assert (reply.answer, reply.finish_reason) == ("", "max_output_tokens")
    opened = {"type": "response.output_item.added", "item": remark}
    assert streamed([opened, {"type": "response.output_text.delta", "delta": "Lo"}]).answer == ""


def test_a_built_in_tool_that_the_application_runs_is_a_tool_call():
    types = pytest.importorskip("openai.types.responses")
    call = {"type": "shell_call", "action": {"commands": ["ls"]}}
    typed = types.ResponseFunctionShellToolCall(id="1", call_id="1", status="completed", **call)
    for item in (call, typed):
        reply = read_reply({"object": "response", "output": [item]})
        assert reply.tool_calls == ({"name": "shell", "arguments": '{"commands": ["ls"]}'},)


def test_a_cited_passage_stays_in_its_sentence():
    pieces = ["It says ", "the sky is blue", "."]
    blocks = [{"type": "text", "text": piece} for piece in pieces]
    cited = {"citationsContent": {"content": [{"text": pieces[1]}], "citations": []}}
    for events in (
        [{"content": blocks, "stop_reason": "end_turn"}],
        [{"type": "content_block_start", "content_block": block} for block in blocks],
        [{"output": {"message": {"content": [{"text": pieces[0]}, cited, {"text": pieces[2]}]}}}],
    ):
        assert streamed(events).answer == "It says the sky is blue."


def test_a_prompt_that_is_marked_for_bedrocks_guardrail_is_read():
    content = [{"guardContent": {"text": {"text": "Why?", "qualifiers": ["query"]}}}]
    assert read_request({"messages": [{"role": "user", "content": content}]}).prompt == "Why?"


def test_geminis_input_includes_what_its_tools_returned():
    usage = {"promptTokenCount": 3, "toolUsePromptTokenCount": 40}
    assert read_reply({"candidates": [], "usageMetadata": usage}).input_tokens == 43


def test_a_chunk_that_states_no_time_does_not_hide_the_next_ones():
    assert streamed([{"choices": [], "created": 0}, {"choices": [], "created": 7}]).created == 7


def test_text_that_only_looks_like_an_event_stream_is_the_answer():
    text = 'data: {"city": "Paris"}'
    assert read_reply(text).answer == streamed([text.encode()]).answer == text


def chat_delta(**function):
    return {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": function}]}}]}


def anthropic_delta(piece):
    return {"type": "content_block_delta", "index": 1, "delta": {"partial_json": piece}}


def bedrock_delta(piece):
    return {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"toolUse": {"input": piece}}}}


TOOL_USE = {"type": "tool_use", "name": "add", "input": {"a": 1}}


@pytest.mark.parametrize(
    "pieces",
    [
        [chat({"tool_calls": [{"function": {"name": "add", "arguments": '{"a":1}'}}]})],
        [chat_delta(name="add", arguments='{"a"'), chat_delta(arguments=":1}")],
        [chat_delta(name="add", arguments='{"a"'), chat_delta(name="add", arguments=":1}")],
        [{"content": [TOOL_USE], "stop_reason": "tool_use"}],
        [
            {"type": "content_block_start", "index": 1, "content_block": TOOL_USE | {"input": {}}},
            *map(anthropic_delta, ['{"a"', ":1}"]),
        ],
        [{"output": {"message": {"content": [{"toolUse": TOOL_USE}]}}}],
        [
            {"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": {"name": "add"}}}},
            *map(bedrock_delta, ['{"a"', ":1}"]),
        ],
        [
            {
                "candidates": [
                    {"content": {"parts": [{"functionCall": {"name": "add", "args": {"a": 1}}}]}}
                ]
            }
        ],
        [{"message": {"role": "assistant", "tool_calls": [{"function": TOOL_USE}]}}],
    ],
)
def test_tool_calls_read_the_same_from_every_provider(pieces):
    reply = streamed(pieces)
    assert (reply.tool_calls, reply.answer) == (CALL, "")


@pytest.mark.parametrize(
    "error",
    [
        {"type": "error", "error": {"type": "overloaded_error"}},
        {"type": "response.failed", "response": {"status": "failed"}},
        {"error": "model not found"},
        {"throttlingException": {"message": "Slow down"}},
    ],
)
def test_an_error_inside_a_stream_fails_the_call_and_keeps_the_text(error):
    reply = streamed([{"choices": [{"delta": {"content": "So far"}}]}, error])
    assert (reply.status, reply.answer) == ("failed", "So far")


def test_counts_include_cached_input_and_reasoning():
    usage = {"input_tokens": 2, "cache_read_input_tokens": 30, "output_tokens": 5}
    assert read_reply({"type": "message", "content": [], "usage": usage}).input_tokens == 32
    usage = {"candidatesTokenCount": 1, "thoughtsTokenCount": 23}
    assert read_reply({"candidates": [], "usageMetadata": usage}).output_tokens == 24


def test_bedrock_invoke_model_streams_the_models_own_events():
    events = [
        {"chunk": {"bytes": json.dumps(each).encode()}} for each in chunks("anthropic_stream")
    ]
    assert_as_expected("anthropic_stream", streamed(events))


def test_no_reply_is_not_an_empty_answer():
    assert read_reply(None) == streamed([]) == streamed([object()]) == Reply()
    assert read_reply("").answer == ""


def test_unknown_shapes_are_value_errors():
    class Broken:
        def __getattr__(self, name):
            raise RuntimeError(name)

    cycle = {}
    cycle["response"] = [cycle, cycle]
    for value in ({"city": "Paris"}, object(), Broken(), cycle, iter(["a"])):
        with pytest.raises(ValueError, match="no model reply"):
            read_reply(value)


def test_an_unread_http_response_is_left_alone():
    response = httpx.Response(200, content=iter([b"body"]))
    with pytest.raises(ValueError, match="no model reply"):
        read_reply(response)
    assert response.read() == b"body"


@settings(max_examples=300)
@given(st.data())
def test_damaged_payloads_raise_nothing_but_value_errors(data):
    name = data.draw(st.sampled_from(RECORDED if isinstance(RECORDED[0], str) else [""]))
    record, events = recording(name), chunks(name)
    pieces = [*events[:4], *events[-3:]] if events else [record["response"]]
    request, reply = Request(""), streamed(data.draw(damaged(pieces)))
    with contextlib.suppress(ValueError):
        request = read_request(data.draw(damaged(record.get("request", ["Hi"]))))
    trace = make_trace(request, reply)
    assert isinstance(trace.prompt, str)
    json.dumps(trace.to_dict(), allow_nan=False)


def test_imports_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules)\n"
        "import oodguard._trace.payloads.build, oodguard._trace.payloads.stream\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert set(loaded.stdout.split()) - sys.stdlib_module_names == {"oodguard"}


@settings(max_examples=300)
@given(st.data())
def test_the_short_cut_agrees_with_the_general_path(data):
    message = {
        "content": data.draw(
            st.sampled_from([" 4", "<think>a</think>4", "2 + 2. The answer is 4"])
        ),
        "reasoning_content": data.draw(st.sampled_from([None, " ", "Add."])),
        "reasoning": None,
        "tool_calls": None,
        "function_call": None,
        "refusal": None,
    }
    usage = {"prompt_tokens": 3, "completion_tokens_details": {"reasoning_tokens": 0}}
    body = chat(message, id="1", model="gemini", created=5, usage=usage, error=None)
    for value in (body, data.draw(damaged(body))):
        if (general := streamed([value], "m")).answer is not None:
            assert repr(read_reply(value, "m")) == repr(general)
