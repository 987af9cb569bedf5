"""Every provider's spelling of one agent's run gives one history."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._trace.history import TOOL_RESULTS, tool_uses
from oodguard._trace.payloads.request import read_request, request_of
from oodguard._trace.payloads.transcript import Transcript

ASKED, ARGUMENTS, DOWN = "Weather?", {"city": "Oslo"}, "503"
WRITTEN = '{"city":"Oslo"}'
USER = {"role": "user", "content": ASKED}
SCHEMA = {"type": "object"}
DEFINED = {"name": "weather", "description": "Today's."}
PNG = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 99}}


def said(role, *blocks, key="content"):
    return {"role": role, key: list(blocks)}


RUNS = {
    "openai": {
        "messages": [
            USER,
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": WRITTEN}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": DOWN},
        ],
        "tools": [{"type": "function", "function": DEFINED | {"parameters": SCHEMA}}],
    },
    "responses": {
        "input": [
            USER,
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"type": "function_call", "id": "item", "call_id": "c"}
            | {"name": "weather", "arguments": WRITTEN},
            {"type": "function_call_output", "call_id": "c", "output": DOWN},
        ],
        "tools": [{"type": "function", "parameters": SCHEMA} | DEFINED],
    },
    "anthropic": {
        "messages": [
            USER,
            said(
                "assistant",
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "c", "name": "weather", "input": ARGUMENTS},
            ),
            said(
                "user",
                {"type": "tool_result", "tool_use_id": "c", "is_error": True}
                | {"content": [{"type": "text", "text": DOWN}]},
            ),
        ],
        "tools": [DEFINED | {"input_schema": SCHEMA}],
    },
    "gemini": {
        "contents": [
            {"parts": [{"text": ASKED}]},
            said("model", {"functionCall": {"name": "weather", "args": ARGUMENTS}}, key="parts"),
            said(
                "user",
                {"functionResponse": {"name": "weather", "response": {"error": DOWN}}},
                key="parts",
            ),
        ],
        "config": {"tools": [{"function_declarations": [DEFINED | {"parameters": SCHEMA}]}]},
    },
    "bedrock": {
        "messages": [
            said("user", {"text": ASKED}),
            said(
                "assistant", {"toolUse": {"toolUseId": "c", "name": "weather", "input": ARGUMENTS}}
            ),
            said(
                "user",
                {"toolResult": {"toolUseId": "c", "content": [{"text": DOWN}], "status": "error"}},
            ),
        ],
        "toolConfig": {"tools": [{"toolSpec": DEFINED | {"inputSchema": {"json": SCHEMA}}}]},
    },
    "langchain": {
        "messages": [
            {"type": "human", "content": ASKED},
            {"type": "ai", "content": "", "id": "run"}
            | {"tool_calls": [{"id": "c", "name": "weather", "args": ARGUMENTS}]},
            {"lc": 1, "id": ["ToolMessage"]}
            | {"kwargs": {"content": DOWN, "tool_call_id": "c", "status": "error", "id": "m"}},
        ],
        "functions": [DEFINED | {"parameters": SCHEMA}],
    },
    "ollama": {
        "messages": [
            USER,
            {"role": "assistant"}
            | {"tool_calls": [{"function": {"name": "weather", "arguments": ARGUMENTS}}]},
            {"role": "tool", "tool_name": "weather", "content": DOWN},
        ],
        "tools": [{"function": DEFINED | {"parameters": SCHEMA}}],
    },
    "otel": {
        "messages": [
            said("user", {"type": "text", "content": ASKED}, key="parts"),
            said(
                "assistant",
                {"type": "tool_call", "id": "c", "name": "weather", "arguments": ARGUMENTS},
                key="parts",
            ),
            said("tool", {"type": "tool_call_response", "id": "c", "response": DOWN}, key="parts"),
        ],
        "tools": [DEFINED | {"parameters": SCHEMA}],
    },
    "sharegpt": {
        "conversations": [
            {"from": "human", "value": ASKED},
            {"from": "function_call", "value": f'{{"name": "weather", "arguments": {WRITTEN}}}'},
            {"from": "observation", "value": DOWN},
        ],
        "tools": [DEFINED | {"parameters": SCHEMA}],
    },
}
FLAGGED = {"anthropic", "gemini", "bedrock", "langchain"}


@pytest.mark.parametrize("provider", RUNS)
def test_a_step_keeps_its_call_its_result_and_the_tools_on_offer(provider):
    request = read_request(RUNS[provider])
    assert request.prompt == ASKED
    assert [(m["role"], m["content"]) for m in request.history[:2]] == [
        ("user", ASKED),
        ("assistant", ""),
    ]
    [use] = tool_uses(request.history)
    assert (use.name, use.arguments) == ("weather", '{"city": "Oslo"}')
    assert use.result in (DOWN, '{"error": "503"}')
    assert use.error == (provider in FLAGGED)
    assert request.tools == (DEFINED | {"parameters": '{"type": "object"}'},)


def test_results_are_tied_to_their_calls_by_id_in_any_order():
    calls = [{"type": "function_call", "call_id": n, "name": n, "arguments": "{}"} for n in "ab"]
    results = [{"type": "function_call_output", "call_id": n, "output": n} for n in "ba"]
    history = read_request([USER, *calls, *results]).history
    assert [m["role"] for m in history] == ["user", "assistant", "tool", "tool"]
    assert [(m["name"], m["content"]) for m in history[2:]] == [("b", "b"), ("a", "a")]


def test_a_request_of_results_alone_is_a_step():
    result = {"type": "function_call_output", "call_id": "c", "output": "7"}
    request = read_request({"input": [result], "previous_response_id": "r"})
    assert (request.prompt, request.previous_response_id) == (TOOL_RESULTS, "r")
    assert request.history == ({"role": "tool", "content": "7", "tool_call_id": "c"},)


def test_media_in_a_history_is_kept_as_a_mark():
    shot = {"type": "tool_result", "content": [{"type": "text", "text": "Here."}, PNG]}
    inline = {"role": "assistant", "content": f"data:image/png;base64,{'A' * 99}"}
    history = read_request([said("user", PNG), inline, said("user", shot)]).history
    assert [m["content"] for m in history] == ["[image]", "[image]", "Here.\n\n[image]"]


@pytest.mark.parametrize(
    "request_",
    [
        [said("user", {"type": "document", "source": {"type": "text", "data": "Rain."}}, ASKED)],
        [said("user", {"type": "search_result", "content": [{"text": "Rain."}]}, ASKED)],
        [said("user", {"document": {"source": {"text": "Rain."}}}, {"text": ASKED})],
        {"messages": [USER], "documents": [{"data": {"title": "Oslo", "snippet": "Rain."}}]},
        {"message": ASKED, "documents": ["Rain."]},
        {"question": ASKED, "contexts": [({"page_content": "Rain."}, 0.9)]},
    ],
)
def test_documents_are_passages_and_no_part_of_the_prompt(request_):
    request = read_request(request_)
    assert (request.prompt, request.passages) == (ASKED, ("Rain.",))


MESSAGES = [
    *(each for run in RUNS.values() for each in next(iter(run.values()))),
    *(said(role, *blocks) for role in ("user", "assistant") for blocks in ([PNG], [], ["Hi"])),
    {"role": "system", "content": "Be brief."},
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(MESSAGES), max_size=8))
def test_each_history_starts_with_the_last_and_needs_only_the_new_messages(later):
    transcript, sent, before = Transcript([USER]), [USER], ()
    for message in later:
        sent.append(message)
        transcript.add(message)
        request = read_request(sent)
        assert request_of(transcript) == request
        assert request.history[: len(before)] == before
        before = request.history


def spoken(*turns):
    request = read_request([{"role": role, "content": said} for role, said in turns])
    return request.prompt, [(each["role"], each["content"]) for each in request.history]


def test_no_message_is_dropped_for_its_role():
    assert spoken(("Customer", "Hi"), ("agent", "Yes?"), ("MessageRole.USER", "Why?")) == (
        "Why?",
        [("user", "Hi"), ("assistant", "Yes?")],
    )
    assert spoken(("user", "Hi"), ("assistant", "So."), ("critic", "No."), ("user", "Why?")) == (
        "Why?",
        [("user", "Hi"), ("assistant", "So."), ("user", "critic: No.")],
    )
    assert spoken(("user", "Why?"), ("document", "Rain.")) == (
        "Why?",
        [("user", "Why?"), ("user", "document: Rain.")],
    )
    assert spoken(("patient", "Ow."), ("doctor", "Where?"), ("patient", "Here.")) == (
        "Here.",
        [("user", "Ow."), ("user", "doctor: Where?")],
    )
