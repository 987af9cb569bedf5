import json
from collections import namedtuple

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from oodguard._ingest.otlp import wire
from oodguard._ingest.otlp.conventions.registry import CONVENTIONS
from oodguard._ingest.sources import read_records
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace
from tests import seams
from tests.connectors.formats import samples
from tests.connectors.formats.samples import GENAI, any_value, export, parts, span

OPENLLMETRY = {
    "llm.request.type": "chat",
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": "Be brief.",
    "gen_ai.prompt.10.role": "user",
    "gen_ai.prompt.10.content": json.dumps([{"type": "text", "text": "2 + 2?"}]),
    "gen_ai.prompt.9.role": "user",
    "gen_ai.prompt.9.content": "Hi",
    "gen_ai.completion.0.role": "thinking",
    "gen_ai.completion.0.content": "Add.",
    "gen_ai.completion.1.role": "assistant",
    "gen_ai.completion.1.content": "4",
    "gen_ai.request.model": "m",
    "gen_ai.usage.prompt_tokens": 3,
    "gen_ai.usage.completion_tokens": 9,
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.content": "2 + 2?",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "4",
    "llm.model_name": "m",
    "llm.token_count.prompt": 3,
    "llm.token_count.completion": 9,
}
REASONING_PART = {
    "llm.output_messages.0.message.contents.0.message_content.type": "reasoning",
    "llm.output_messages.0.message.contents.0.message_content.text": "Add.",
}
LANGFUSE = {
    "langfuse.observation.type": "generation",
    "langfuse.observation.input": json.dumps(samples.MESSAGES),
    "langfuse.observation.output": json.dumps(samples.MESSAGE),
    "langfuse.observation.model.name": "m",
    "langfuse.observation.usage_details": '{"input": 3, "output": 9}',
}

LITELLM_PROXY = GENAI | {
    "gen_ai.operation.name": "acompletion",
    "llm.request.type": "acompletion",
    "gen_ai.system_instructions": json.dumps([parts("system", text="Be brief.")]),
}
COUNTED = {
    "gen_ai.request.model": "m",
    "gen_ai.usage.input_tokens": 3,
    "gen_ai.usage.output_tokens": 9,
}
LANGSMITH = COUNTED | {
    "langsmith.span.kind": "llm",
    "gen_ai.operation.name": "chat",
    "gen_ai.prompt": json.dumps(samples.REQUEST),
    "gen_ai.completion": json.dumps(samples.RESPONSE),
}
VERCEL = COUNTED | {
    "ai.prompt.messages": json.dumps(samples.MESSAGES),
    "ai.response.finishReason": "stop",
    "ai.response.reasoning": "Add.",
    "ai.response.text": "4",
}

MLFLOW = {
    "mlflow.spanType": '"LLM"',
    "mlflow.spanInputs": json.dumps(samples.REQUEST),
    "mlflow.spanOutputs": '"4"',
    "mlflow.llm.model": '"m"',
    "mlflow.chat.tokenUsage": '{"input_tokens": 3, "output_tokens": 9}',
}
ADK = COUNTED | {
    "gcp.vertex.agent.llm_request": json.dumps(
        {
            "config": {"system_instruction": "Be brief."},
            "contents": [{"role": "user", "parts": [{"text": "2 + 2?"}]}],
        }
    ),
    "gcp.vertex.agent.llm_response": json.dumps(
        {"content": {"role": "model", "parts": [{"text": "Add.", "thought": True}, {"text": "4"}]}}
    ),
}
EVENTS = [{"event.name": f"gen_ai.{each['role']}.message", **each} for each in samples.MESSAGES]
THOUGHT = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Add."}]}
RESPONSES_EVENTS = [
    {"event.name": "gen_ai.unknown", "role": "assistant", "content": "See JSON", "data": THOUGHT},
    {"event.name": "gen_ai.assistant.message", "role": "assistant", "content": "4"},
]
CHOICES = [
    {"event.name": "gen_ai.choice", "index": 0, "message": samples.MESSAGE},
    {"event.name": "gen_ai.choice", "index": 1, "message": {"content": "5"}},
]
SAMPLES = {
    "GenAI": [GENAI, LITELLM_PROXY, GENAI | {"gen_ai.operation.name": "a_new_operation"}],
    "OpenLLMetry": [OPENLLMETRY],
    "OpenInference": [
        OPENINFERENCE | REASONING_PART,
        OPENINFERENCE | {"output.value": json.dumps(samples.RESPONSE)},
    ],
    "Vercel AI SDK": [VERCEL],
    "Langfuse": [LANGFUSE],
    "LangSmith": [LANGSMITH],
    "MLflow": [MLFLOW | {"mlflow.spanOutputs": json.dumps(samples.RESPONSE)}],
    "Google ADK": [ADK],
    "Logfire": [
        COUNTED | {"events": json.dumps(EVENTS + CHOICES)},
        COUNTED | {"events": json.dumps(EVENTS + RESPONSES_EVENTS)},
        COUNTED
        | {
            "request_data": json.dumps(samples.REQUEST),
            "response_data": json.dumps({"message": samples.MESSAGE}),
        },
    ],
}

Read = namedtuple("Read", "calls reasons")


@pytest.fixture
def sdk():
    """A real tracer, and a function that gives the request that its exporter would send."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider.get_tracer("test"), lambda: encode_spans(exporter.get_finished_spans())


def decode_export(body, *, protobuf):
    rows = [
        *read_records(
            [{"resourceSpans": []} | wire.decode(body, wire.SPANS, protobuf=protobuf)], ""
        )
    ]
    calls = [row for row in rows if isinstance(row, Trace)]
    return Read(calls, [row.reason for row in rows if row not in calls])


def decoded(*spans):
    return decode_export(json.dumps(export(*spans)).encode(), protobuf=False)


def only_trace(*spans):
    [call] = decoded(*spans).calls
    return call


def test_every_convention_has_a_sample():
    assert {each.name for each in CONVENTIONS} == SAMPLES.keys()


@pytest.mark.parametrize("attributes", [each for some in SAMPLES.values() for each in some])
def test_spans_from_the_real_sdk(attributes, sdk):
    tracer, request = sdk
    with tracer.start_as_current_span("GET /", attributes={"session.id": "s1", "user.id": "u1"}):
        call_span = tracer.start_span(
            "chat", attributes=attributes, start_time=samples.SECONDS * 10**9
        )
        call_span.end()
    found = decode_export(request().SerializeToString(), protobuf=True)
    assert found == decode_export(MessageToJson(request()).encode(), protobuf=False)

    [trace], context = found.calls, call_span.get_span_context()
    assert (found.reasons, trace.tags["service"]) == ([], "shop")
    assert trace.id == f"{context.trace_id:032x}-{context.span_id:016x}"
    assert (trace.system, trace.prompt) == ("Be brief.", "2 + 2?")
    assert (trace.reasoning, trace.answer, trace.model) == ("Add.", "4", "m")
    assert (trace.input_tokens, trace.output_tokens) == (3, 9)
    assert (trace.time, trace.session, trace.user) == (samples.TIME, "s1", "u1")


def test_an_error_status_fails_the_call(sdk):
    tracer, request = sdk
    with tracer.start_as_current_span("chat", attributes=GENAI) as call:
        call.set_status(StatusCode.ERROR)
    [call] = decode_export(request().SerializeToString(), protobuf=True).calls
    assert call.status == "failed"
    assert only_trace(span(GENAI, status={"code": 2})).status == "failed"


def test_hex_ids_are_kept_in_lower_case():
    assert only_trace(span(GENAI)).tags == {"trace_id": "ab" * 16, "span_id": "cd" * 8}


def test_structured_messages_in_an_event():
    call = {"type": "tool_call", "name": "add", "arguments": {"a": "1"}}
    reply = {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}
    content = {
        "gen_ai.input.messages": [parts("user", text="Hi")],
        "gen_ai.output.messages": [reply],
    }
    event = {
        "name": "gen_ai.client.inference.operation.details",
        "attributes": any_value(content)["kvlistValue"]["values"],
    }
    trace = only_trace(span({"gen_ai.operation.name": "chat"}, events=[event]))
    assert (trace.prompt, trace.answer, trace.finish_reason) == ("Hi", "", "tool_call")
    assert trace.tool_calls == ({"name": "add", "arguments": '{"a": "1"}'},)


def test_an_event_for_each_message():
    thought = {"reasoningContent": {"reasoningText": {"text": "Add."}}}
    said = [
        ("user.message", {"content": "Hi"}),
        ("assistant.message", {"content": "Hello"}),
        ("user.message", {"content": json.dumps([{"text": "2 + 2?"}])}),
        ("choice", {"message": json.dumps([thought, {"text": "4"}]), "finish_reason": "end_turn"}),
    ]
    events = [span(attributes, name=f"gen_ai.{name}") for name, attributes in said]
    trace = only_trace(span({"gen_ai.operation.name": "chat"}, events=events))
    assert (trace.prompt, trace.reasoning, trace.answer) == ("2 + 2?", "Add.", "4")
    assert trace.finish_reason == "end_turn"


def test_an_answer_that_is_a_list_of_objects_is_not_taken_for_blocks():
    written = '[{"text": "Paris", "label": "city"}]'
    assert (
        only_trace(span(OPENLLMETRY | {"gen_ai.completion.1.content": written})).answer == written
    )


def test_vercels_tool_calls():
    calls = json.dumps([{"toolCallId": "1", "toolName": "add", "input": {"a": 1}}])
    trace = only_trace(span(VERCEL | {"ai.response.toolCalls": calls}))
    assert trace.tool_calls == ({"name": "add", "arguments": '{"a": 1}'},)


@pytest.mark.parametrize(
    "usage",
    [
        {"output": 2, "output_reasoning": 7},
        {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 7}},
        {"output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 7}},
    ],
)
def test_langfuses_counts_show_reasoning_that_it_did_not_keep(usage):
    counted = {"langfuse.observation.usage_details": json.dumps(usage)}
    trace = only_trace(span(LANGFUSE | counted | {"langfuse.observation.output": "4"}))
    assert (trace.reasoning_kind, trace.reasoning_tokens, trace.output_tokens) == ("hidden", 7, 9)


def test_vercels_metadata_names_the_owners_and_its_outer_span_is_no_call():
    named = {"ai.telemetry.metadata.thread_id": "t", "ai.telemetry.metadata.userId": 7}
    outer = span(VERCEL | {"ai.operationId": "ai.streamText"}, spanId="01" * 8)
    trace = only_trace(outer, span(VERCEL | named | {"ai.operationId": "ai.streamText.doStream"}))
    assert (trace.session, trace.user) == ("t", "7")


def test_openinferences_tool_calls_among_the_contents():
    item = "llm.output_messages.0.message.contents.1."
    call = {"message_content.type": "tool_use", "tool_call.function.name": "add"}
    call |= {"tool_call.function.arguments": '{"a":1}'}
    trace = only_trace(span(OPENINFERENCE | {item + name: each for name, each in call.items()}))
    assert (trace.answer, trace.tool_calls) == ("4", ({"name": "add", "arguments": '{"a": 1}'},))


def test_mlflows_values_are_json_and_its_chunks_keep_the_reasoning():
    trace = only_trace(span(MLFLOW | {"session.id": '"s"'}))
    assert (trace.answer, trace.model, trace.session, trace.output_tokens) == ("4", "m", "s", 9)
    unfollowed = {"mlflow.spanOutputs": '"<anthropic.Stream object at 0x7f5e945dc210>"'}
    assert only_trace(span(MLFLOW | unfollowed)).answer is None
    chunks = [{"choices": [{"delta": each}]} for each in ({"reasoning": "Add."}, {"content": "4"})]
    events = [span({"mlflow.chunk.value": json.dumps(c)}, name="mlflow.chunk.item") for c in chunks]
    assert only_trace(span(MLFLOW, events=events)).reasoning == "Add."
    assert only_trace(span(MLFLOW, events=events[:1], droppedEventsCount=1)).answer == "4"


@pytest.mark.parametrize("has_body", [False, True])
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("keeps_first", [False, True])
def test_a_span_cut_by_the_attribute_limit_never_gives_an_old_turn(
    has_body, backwards, keeps_first
):
    chat = [{"role": ("user", "assistant")[n % 2], "content": f"Turn {n}"} for n in range(9)]
    flat = [
        (f"llm.input_messages.{n}.message.{name}", value)
        for n, message in enumerate(chat)
        for name, value in message.items()
    ]
    body = [("input.value", json.dumps({"messages": chat}))] * has_body
    pairs = [("openinference.span.kind", "LLM"), *body, *flat[:: -1 if backwards else 1]]
    pairs += [("output.value", "Done."), ("llm.model_name", "m")]
    for limit in range(4, len(pairs)):
        kept = dict(pairs[:limit] if keeps_first else pairs[-limit:])
        calls, reasons = decoded(span(kept, droppedAttributesCount=len(pairs) - limit))
        if "input.value" in kept:
            assert [len(call.history) for call in calls] == [8]
        else:
            assert all("oodguard.incomplete" in call.tags for call in calls)
        assert [call.prompt for call in calls] == ["Turn 8"] or "COUNT_LIMIT" in reasons[0]


@pytest.mark.parametrize(
    "attributes",
    [
        {"acme.llm.model": "m", "acme.llm.prompt": "Why?"},
        {"mlflow.spanType": '"CHAT_MODEL"'},
        {"gen_ai.operation.name": "converse", "gen_ai.request.model": "m"},
        {"gen_ai.request.model": "m", "gcp.vertex.agent.llm_request": "{}"},
    ],
)
def test_what_looks_like_a_call_and_cannot_be_read_is_named(attributes):
    calls, [reason] = decoded(span(attributes, name="ask the model"))
    assert not calls
    assert "span 'ask the model'" in reason


def test_agents_and_embeddings_are_skipped():
    found = decoded(
        span(GENAI | {"gen_ai.operation.name": "invoke_agent"}),
        span(OPENLLMETRY | {"llm.request.type": "embedding"}),
        span(OPENINFERENCE | {"openinference.span.kind": "CHAIN"}),
        span(LANGSMITH | {"langsmith.span.kind": "prompt"}),
        span(MLFLOW | {"mlflow.spanType": '"EMBEDDING"'}),
        span(GENAI | {"logfire.span_type": "pending_span"}),
        span({"car.model": "T", "http.method": "GET"}),
        span(LITELLM_PROXY | {"gen_ai.operation.name": "aembedding"}),
    )
    assert found == ([], [])


def test_masked_and_absent_prompts_are_rejected_and_the_rest_go_in():
    found = decoded(
        span(OPENINFERENCE | {"llm.input_messages.1.message.content": "__REDACTED__"}),
        span({"openinference.span.kind": "LLM", "input.value": "__REDACTED__"}, spanId="01" * 8),
        span({"gen_ai.operation.name": "chat"}, spanId="02" * 8),
        span(GENAI, spanId="03" * 8),
    )
    assert (len(found.calls), len(found.reasons)) == (1, 3)
    assert "masked" in found.reasons[0]


def test_an_empty_request_is_fine():
    assert decode_export(b"", protobuf=True) == decode_export(b"{}", protobuf=False) == decoded()


@pytest.mark.parametrize(
    ("body", "protobuf"),
    [
        (b"{", False),
        (b"[]", False),
        (b"[" * 10**5, False),
        (b"\xff\xfe{", False),
        (b"\xff", True),
        (b'{"resourceSpans": {}}', False),
    ],
    ids=range(6),
)
def test_what_is_no_request_is_refused(body, protobuf):
    with seams.refused("The body"):
        decode_export(body, protobuf=protobuf)


@given(st.binary(max_size=40), st.booleans())
def test_noise_holds_no_call(body, protobuf):
    try:
        calls = decode_export(body, protobuf=protobuf).calls
    except InputError:
        calls = []
    assert calls == []
