"""What every provider's reader promises. A new one fails here until it has a sample."""

import json
import math
import pkgutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from statistics import fmean

import pytest

import oodguard
from oodguard._trace.payloads import providers
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import read_request
from oodguard.connectors import LoggedCall
from tests.trace.recordings import chunks, recording
from tests.trace.test_reply import CALL, as_objects, streamed

LOGPROBS = [-0.25, -2.0, -0.75]
TOKENS = [{"token": "x", "logprob": each} for each in LOGPROBS]
WORDS = ["It ", "is ", "4."]
ARGUMENTS = ['{"a"', ": 1}"]
FUNCTION = {"name": "add", "arguments": '{"a": 1}'}


def text(said):
    return {"type": "text", "text": said}


def openai_chat():
    def chunk(delta, **more):
        return {"model": "m", "choices": [{"index": 0, "delta": delta, **more}]}

    usage = {"prompt_tokens": 3, "completion_tokens": 9, "total_tokens": 12}
    message = {"reasoning_content": "Add.", "content": "It is 4."}
    calls = {"tool_calls": [{"index": 0, "function": FUNCTION}]}
    choice = {"message": message | calls, "logprobs": {"content": TOKENS}, "finish_reason": "stop"}
    return {"model": "m", "choices": [choice], "usage": usage}, [
        chunk({"reasoning_content": "Add."}),
        *(
            chunk({"content": w}, logprobs={"content": [t]})
            for w, t in zip(WORDS, TOKENS, strict=True)
        ),
        chunk(calls, finish_reason="stop"),
        {"choices": [], "usage": usage},
    ]


def openai_responses():
    def event(kind, **fields):
        return {"type": f"response.{kind}", **fields}

    part = {"type": "output_text", "text": "It is 4.", "logprobs": TOKENS}
    body = {
        "object": "response",
        "model": "m",
        "status": "completed",
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Add."}]},
            {"type": "message", "role": "assistant", "content": [part]},
            {"type": "function_call", **FUNCTION},
        ],
        "usage": {"input_tokens": 3, "output_tokens": 9, "total_tokens": 12},
    }
    deltas = (
        event("output_text.delta", delta=w, logprobs=[t])
        for w, t in zip(WORDS, TOKENS, strict=True)
    )
    return body, [*deltas, event("completed", response=body)]


def anthropic():
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    use = {"type": "tool_use", "name": "add", "input": {}}
    opening = {"type": "message", "model": "m", "content": [], "usage": {"input_tokens": 3}}
    content = [
        {"type": "thinking", "thinking": "Add."},
        text("It is 4."),
        use | {"input": {"a": 1}},
    ]
    usage = {"input_tokens": 3, "output_tokens": 9}
    return opening | {"content": content, "stop_reason": "tool_use", "usage": usage}, [
        {"type": "message_start", "message": opening | {"usage": usage | {"output_tokens": 1}}},
        delta(0, thinking="Add."),
        *(delta(1, text=word) for word in WORDS),
        {"type": "content_block_start", "index": 2, "content_block": use},
        *(delta(2, partial_json=piece) for piece in ARGUMENTS),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
    ]


def gemini():
    def body(parts, logprobs=(), **more):
        chosen = {"chosenCandidates": [{"logProbability": each} for each in logprobs]}
        candidate = {"content": {"parts": parts}, "logprobsResult": chosen, "avgLogprobs": -11}
        usage = {"promptTokenCount": 3, "candidatesTokenCount": 9}
        return {"modelVersion": "m", "candidates": [candidate | more], "usageMetadata": usage}

    thought = {"text": "Add.", "thought": True}
    call = {"functionCall": {"name": "add", "args": {"a": 1}}}
    return body([thought, {"text": "It is 4."}, call], LOGPROBS, finishReason="STOP"), [
        body([thought]),
        *(body([{"text": word}], [each]) for word, each in zip(WORDS, LOGPROBS, strict=True)),
        body([call], finishReason="STOP"),
    ]


def gemini_interactions():
    def step(index, started, *deltas):
        yield {"event_type": "step.start", "index": index, "step": started}
        yield from ({"event_type": "step.delta", "index": index, "delta": d} for d in deltas)
        yield {"event_type": "step.stop", "index": index}

    call = {"type": "function_call", "id": "c1", "name": "add", "arguments": {}}
    search = {"type": "google_search_call", "id": "s1", "arguments": {"queries": ["sum"]}}
    usage = {"total_input_tokens": 3, "total_output_tokens": 2, "total_thought_tokens": 7}
    done = {"id": "i1", "model": "m", "status": "requires_action", "usage": usage}
    steps = [
        {"type": "thought", "signature": "c2ln", "summary": [text("Add.")]},
        search,
        {"type": "model_output", "content": [text("It is 4.")]},
        call | {"arguments": {"a": 1}},
    ]
    return done | {"steps": steps}, [
        {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}},
        *step(0, {"type": "thought"}, {"type": "thought_summary", "content": text("Add.")}),
        *step(1, search),
        *step(2, {"type": "model_output"}, *map(text, WORDS)),
        *step(3, call, *({"type": "arguments_delta", "arguments": each} for each in ARGUMENTS)),
        {"event_type": "interaction.completed", "interaction": done},
    ]


def bedrock():
    def delta(index, **fields):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}

    content = [
        {"reasoningContent": {"reasoningText": {"text": "Add."}}},
        {"text": "It is 4."},
        {"toolUse": {"name": "add", "input": {"a": 1}}},
    ]
    usage = {"inputTokens": 3, "outputTokens": 9}
    return {
        "output": {"message": {"content": content}},
        "stopReason": "tool_use",
        "usage": usage,
    }, [
        delta(0, reasoningContent={"text": "Add."}),
        *(delta(1, text=word) for word in WORDS),
        {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": {"name": "add"}}}},
        *(delta(2, toolUse={"input": piece}) for piece in ARGUMENTS),
        {"messageStop": {"stopReason": "tool_use"}},
        {"metadata": {"usage": usage}},
    ]


def ollama():
    def body(logprobs=None, **message):
        return {"model": "m", "message": {"role": "assistant", **message}, "logprobs": logprobs}

    calls = [{"function": {"name": "add", "arguments": {"a": 1}}}]
    done = {"done": True, "done_reason": "stop", "prompt_eval_count": 3, "eval_count": 9}
    return body(TOKENS, thinking="Add.", content="It is 4.", tool_calls=calls) | done, [
        body(thinking="Add."),
        *(body([token], content=word) for word, token in zip(WORDS, TOKENS, strict=True)),
        body(tool_calls=calls) | done,
    ]


def langchain():
    def message(kind, said, tokens, **more):
        metadata = {"model_name": "m", "logprobs": {"content": tokens}}
        return {"type": kind, "content": said, "response_metadata": metadata, **more}

    rest = {
        "additional_kwargs": {"reasoning_content": "Add."},
        "tool_calls": [{"name": "add", "args": {"a": 1}}],
        "usage_metadata": {"input_tokens": 3, "output_tokens": 9},
    }
    pieces = [
        message("AIMessageChunk", word, [token]) for word, token in zip(WORDS, TOKENS, strict=True)
    ]
    return message("ai", "It is 4.", TOKENS, **rest), [*pieces[:2], pieces[2] | rest]


WITH_LOGPROBS = [openai_chat, openai_responses, gemini, ollama, langchain]
SAMPLES = [*WITH_LOGPROBS, anthropic, gemini_interactions, bedrock]


def test_every_reader_of_a_provider_has_a_sample():
    readers = {module.name for module in pkgutil.iter_modules(providers.__path__)}
    of_no_provider = {"plain", "vercel"}
    assert readers - of_no_provider == {sample.__name__ for sample in SAMPLES}


def as_sse(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_call_reads_the_same_whole_and_streamed_in_every_form(sample):
    body, events = sample()
    reply = read_reply(body, "m")
    assert (reply.reasoning, reply.answer, reply.tool_calls) == ("Add.", "It is 4.", CALL)
    assert (reply.model, reply.status, reply.input_tokens, reply.output_tokens) == ("m", "ok", 3, 9)
    expected = (fmean(LOGPROBS), min(LOGPROBS)) if sample in WITH_LOGPROBS else (None, None)
    assert (reply.logprob_mean, reply.logprob_least) == expected
    for form in (json.dumps(body).encode(), events, as_sse(events), as_sse(events).encode()):
        assert read_reply(form, "m") == reply
    assert streamed(events, "m") == reply
    assert streamed(as_objects(events), "m")[:6] == reply[:6]


@pytest.mark.parametrize(
    ("name", "mean", "least"),
    [
        ("chat_stream_openai_logprobs", (-0.0025094282 - 0.26638845) / 2, -0.26638845),
        ("gemini_logprobs", -1.0489701e-05, -1.0489701e-05),
        ("responses_logprobs", -9.7e-05 / 9, -5.2e-05),
    ],
)
def test_recorded_log_probabilities(name, mean, least):
    reply = chunks(name) or recording(name)["response"]
    trace = LoggedCall(request="Hi", reply=reply).trace()
    assert (trace.logprob_mean, trace.logprob_least) == pytest.approx((mean, least))


@pytest.mark.parametrize("odd", [-9999.0, -math.inf, math.nan, None, "-1", [], 10**400])
def test_a_token_with_no_usable_log_probability_is_left_out(odd):
    def summary(*numbers):
        choice = {"text": "4", "logprobs": {"token_logprobs": [*numbers]}}
        return read_reply({"choices": [choice]})[-2:]

    assert summary(-1.0, odd, -3) == (-2.0, -3.0)
    assert summary(odd) == (None, None)


def test_a_watched_call_keeps_its_log_probabilities(run):
    oodguard.watch(lambda prompt: openai_chat()[0])("2 + 2?")
    oodguard.flush()
    run("worker", "--once")
    [row] = run("export").json_lines
    assert (row["logprob_mean"], row["logprob_least"]) == (-1.0, -2.0)


@pytest.mark.parametrize(("produced", "whole"), [(9, 135), (103, 135), (103, None)])
def test_output_tokens_hold_the_reasoning_once_however_it_is_counted(produced, whole):
    details = {"reasoning_tokens": 94}
    chat = {
        "prompt_tokens": 32,
        "completion_tokens": produced,
        "completion_tokens_details": details,
    }
    other = {"input_tokens": 32, "output_tokens": produced, "output_tokens_details": details}
    choice = {"message": {"content": "4"}, "finish_reason": "stop"}
    for call in (
        {"reply": {"choices": [choice], "usage": chat | {"total_tokens": whole}}},
        {
            "stream": [
                {"choices": [choice]},
                {"choices": [], "usage": chat | {"total_tokens": whole}},
            ]
        },
        {"reply": openai_responses()[0] | {"usage": other | {"total_tokens": whole}}},
        {"reply": "4", "usage": chat | {"total_tokens": whole}},
    ):
        trace = LoggedCall(request="Hi", **call).trace()
        assert (trace.output_tokens, trace.reasoning_tokens) == (103, 94)


@pytest.mark.parametrize(("key", "kind"), [("rationale", "hidden"), ("reasoning", "raw")])
def test_grounds_that_follow_hidden_reasoning_are_part_of_the_answer(key, kind):
    said = json.dumps({"answer": "4", key: "Two and two."})
    trace = LoggedCall(request="Hi", reply=[text(said)], usage={"reasoning_tokens": 9}).trace()
    assert (trace.reasoning_kind, trace.answer) == (kind, said if kind == "hidden" else "4")


class Interactions(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body, events = gemini_interactions()
        is_stream = self.server.asked.get("stream")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write((as_sse(events) if is_stream else json.dumps(body)).encode())

    def log_message(self, *arguments):
        pass


STEPS = [
    {"type": "user_input", "content": [text("Hi")]},
    {"type": "thought", "signature": "c2ln", "summary": [text("Greet.")]},
    {"type": "model_output", "content": [text("Hello")]},
    {"type": "user_input", "content": [text("2 + 2?")]},
    {"type": "function_call", "id": "c1", "name": "add", "arguments": {"a": 1}},
    {"type": "function_result", "call_id": "c1", "result": [text("No.")], "is_error": True},
]


@pytest.mark.parametrize("stream", [False, True])
def test_the_real_client_of_geminis_interactions(stream):
    genai = pytest.importorskip("google.genai")
    asked = {
        "model": "m",
        "input": STEPS,
        "system_instruction": "Be brief.",
        "previous_interaction_id": "i0",
        "tools": [{"type": "function", "name": "add"}],
    }
    with HTTPServer(("127.0.0.1", 0), Interactions) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        options = {"base_url": f"http://127.0.0.1:{server.server_port}"}
        with genai.Client(api_key="none", http_options=options) as client:
            result = client.interactions.create(**asked, stream=stream)
            reply = streamed(result) if stream else read_reply(result)
    assert reply == read_reply(gemini_interactions()[0])
    assert (reply.reasoning_kind, reply.reasoning_tokens, reply.id) == ("summary", 7, "i1")
    request = read_request(server.asked)
    assert request == read_request(asked)
    assert request[:3] == ("2 + 2?", "Be brief.", "m")
    assert (request.tools, request.previous_response_id) == (({"name": "add"},), "i0")
    assert request.history == (
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "2 + 2?"},
        {"role": "assistant", "content": "", "tool_calls": [FUNCTION | {"id": "c1"}]},
        {"role": "tool", "content": "No.", "tool_call_id": "c1", "error": True, "name": "add"},
    )


def test_other_forms_of_an_interaction():
    answered = {"type": "model_output", "content": [text("4")]}
    fetched = {"status": "completed", "steps": [*STEPS, answered]}
    beta = {"status": "completed", "outputs": [{"type": "thought", "signature": "c2ln"}, text("4")]}
    assert read_reply(fetched)[:3] == (None, "none", "4")
    assert read_reply(beta)[:3] == (None, "hidden", "4")
    assert read_reply({"object": "interaction", "status": "failed"}).status == "failed"
    picture = {"type": "image", "data": "AAAA", "mime_type": "image/png"}
    assert read_reply(fetched | {"steps": [answered | {"content": [picture]}]}).answer is None
    for given, prompt in [
        ("Why?", "Why?"),
        ([picture, text("Why?")], "Why?"),
        (picture, "[image]"),
    ]:
        assert read_request({"input": given}).prompt == prompt
    assert read_request({"input": STEPS[-1:]}).prompt == "[tool results]"
