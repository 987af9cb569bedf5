"""Tool and retriever spans reach the model calls that they feed, in whatever request they come."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from oodguard._ingest.otlp import joining
from oodguard._ingest.tracing import expire_steps
from tests import seams
from tests.connectors.logs import lines, write
from tests.processes import Api
from tests.seams import stored
from tests.server.otlp import JSON, call, export, span

CARD = "4242 4242 4242 4242"
FIND = {"name": "find", "description": "Finds an order."}


def genai():
    """The attributes of a retriever, a model call, a tool and another model call."""
    asked = [{"role": "user", "parts": [{"type": "text", "content": "Where is it?"}]}]
    wanted = {"type": "tool_call", "id": "c1", "name": "find", "arguments": {"order": 7}}
    returned = {"type": "tool_call_response", "id": "c1", "response": "Try later."}
    later = [
        *asked,
        {"role": "assistant", "parts": [wanted]},
        {"role": "tool", "parts": [returned]},
    ]
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **FIND}]),
        "gen_ai.usage.cost": 0.25,
    }
    documents = json.dumps([{"id": "d1", "score": 0.9, "content": "Orders take a day."}])
    return (
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": documents},
        chat | {"gen_ai.input.messages": json.dumps(asked)},
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1"},
        chat | {"gen_ai.input.messages": json.dumps(later)},
    )


def openinference():
    kind, message = "openinference.span.kind", "llm.input_messages.{}.message.{}".format
    chat = {
        kind: "LLM",
        "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": FIND}),
        "llm.cost.total": 0.25,
        message(0, "role"): "user",
        message(0, "content"): "Where is it?",
    }
    later = {
        message(1, "role"): "assistant",
        message(1, "tool_calls.0.tool_call.id"): "c1",
        message(1, "tool_calls.0.tool_call.function.name"): "find",
        message(1, "tool_calls.0.tool_call.function.arguments"): '{"order":7}',
        message(2, "role"): "tool",
        message(2, "tool_call_id"): "c1",
        message(2, "content"): "Try later.",
    }
    found = {kind: "RETRIEVER", "retrieval.documents.0.document.content": "Orders take a day."}
    return found, chat, {kind: "TOOL", "tool.name": "find"}, chat | later


@pytest.mark.slow
def test_the_opentelemetry_sdk_sends_a_run_a_span_at_a_time(workspace, port, tmp_path):
    with Api(tmp_path / "api.log", port):
        for convention in (genai, openinference):
            provider = TracerProvider(shutdown_on_exit=False)
            url = f"{port.url}/v1/traces?app={convention.__name__}"
            provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(url, timeout=120)))
            start = provider.get_tracer("test").start_as_current_span
            with start("agent"):
                for place, attributes in enumerate(convention()):
                    with suppress(TimeoutError), start("step", attributes=attributes):
                        if place == 2:
                            raise TimeoutError
            provider.shutdown()
    for app in ("genai", "openinference"):
        first, second = stored(workspace, app)
        assert first.session
        assert first.session == second.session
        assert (first.passages, second.passages) == (("Orders take a day.",), ())
        assert (first.tools, first.cost, first.history) == ((FIND,), 0.25, ())
        _, asked, result = second.history
        assert [*asked["tool_calls"]] == [{"name": "find", "arguments": '{"order": 7}', "id": "c1"}]
        assert (result["name"], result["content"], result["error"]) == ("find", "Try later.", True)


def at(second, made, parent=None, **more):
    start = 1773480600_000_000_000 + second * 10**9
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 10**8)}
    return made | times | ({"parentSpanId": f"{parent:016x}"} if parent else {}) | more


def retriever(number, *passages, kind="RETRIEVER"):
    listed = "retrieval.documents" if kind == "RETRIEVER" else "reranker.output_documents"
    documents = {f"{listed}.{n}.document.content": each for n, each in enumerate(passages)}
    return span(number, {"openinference.span.kind": kind, **documents})


def tool(number, result):
    said = {"gen_ai.tool.name": "find", "gen_ai.tool.call.result": result}
    return span(number, {"gen_ai.operation.name": "execute_tool", **said})


@pytest.fixture(params=["together", "apart", "file"])
def send(request, workspace, client, run, tmp_path):
    def send(*spans):
        if request.param == "file":
            exports = ({"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]} for each in spans)
            run("ingest", write(tmp_path / "spans.jsonl", lines(*exports)))
        else:
            for batch in [spans[::-1]] if request.param == "together" else zip(spans):
                assert export(client, JSON, batch).json() == {}
        return sorted(stored(workspace), key=lambda trace: trace.id)

    return send


def test_each_call_gets_the_passages_that_it_was_given(send):
    found = send(
        at(0, retriever(20, "Of cats.", "Of cats."), parent=90),
        at(0, retriever(21, "Of dogs."), parent=91),
        at(1, call(1, "Cats?"), parent=90),
        at(1, call(2, "Of dogs. Dogs?"), parent=92),
        at(2, call(3, "A title, please.")),
        at(3, call(4, "Again, from this: Of  cats.")),
        at(4, retriever(22, "Worse.", "Better.")),
        at(5, retriever(23, "Better.", kind="RERANKER")),
        at(6, call(5, "Which?")),
        at(7, retriever(24)),
        at(8, call(6, "Anything?")),
    )
    cats = ("Of cats.", "Of cats.")
    assert [t.passages for t in found] == [cats, ("Of dogs.",), (), cats, ("Better.",), ()]


def test_results_that_the_messages_do_not_show_are_added_for_the_agents_next_call(send):
    failed = {"code": 2, "message": "HTTP 503"}
    first, other, second, third = send(
        at(0, call(1, "Where is it?"), parent=90),
        at(1, tool(20, "Not here."), parent=90),
        at(1, tool(21, ""), parent=90, status=failed),
        at(2, call(2, "Another agent's task."), parent=91),
        at(2, call(3, "Where is it?"), parent=90),
        at(3, call(4, "Thanks."), parent=90),
    )
    assert first.history == other.history == third.history == ()
    results = {(m["content"], m.get("error")) for m in second.history if m["role"] == "tool"}
    assert results == {("Not here.", None), ("HTTP 503", True)}


def test_a_stated_conversation_is_the_session(client, workspace):
    export(client, JSON, [call(1, "Hi", **{"gen_ai.conversation.id": "c7"})])
    assert stored(workspace)[0].session == "c7"


def test_a_root_span_that_ends_last_names_the_session_and_the_user(any_client, any_workspace):
    stranger = call(3, "Mine.") | {"traceId": "c" * 32}
    said = {"session.id": "own", "user.id": "u2", "gen_ai.completion": "Yes."}
    own = call(2, "Hm.", **said)
    calls = [at(0, call(1, "Hi"), parent=90), stranger]
    export(any_client, JSON, calls)
    export(any_client, JSON, [at(1, own, parent=90)])
    export(any_client, JSON, [at(0, span(91, {"user.id": "one of many"}), parent=90)])
    export(any_client, JSON, [span(90, {"session.id": "s1", "user.id": "u1"})])
    export(any_client, JSON, calls)
    owners = sorted((t.prompt, t.session[:9], t.user) for t in stored(any_workspace))
    assert owners == [("Hi", "s1", "u1"), ("Hm.", "own", "u2"), ("Mine.", "oodguard-", None)]


def test_a_retry_adds_no_call_though_a_span_came_between(client, workspace):
    for sent in (
        at(1, call(1, "Cats?")),
        at(0, retriever(20, "Of cats.")),
        at(1, call(1, "Cats?")),
    ):
        export(client, JSON, [sent])
    assert len(stored(workspace)) == 1


def test_without_text_a_span_keeps_its_own_only_until_it_is_used(connect, any_workspace):
    client, workspace = connect(privacy={"keep_text": False}), any_workspace
    seams.configure(workspace, privacy={"keep_text": False})

    def waiting():
        return "span_steps" in seams.rows_holding(workspace, "zqx")

    export(client, JSON, [at(0, retriever(20, "zqx"), parent=90)])
    for _ in range(2):
        export(client, JSON, [at(1, call(1, "Cats?"), parent=90)])
        assert ([t.passages for t in stored(workspace)], waiting()) == ([("zqx",)], False)
    export(client, JSON, [at(2, tool(21, "zqx, for no call"), parent=90)])
    assert waiting()
    export(client, JSON, [span(90, {})])
    assert not waiting()
    export(client, JSON, [tool(22, "zqx, of a run that never ends") | {"traceId": "c" * 32}])
    expire_steps(workspace, datetime.now(UTC) + timedelta(minutes=3))
    assert not waiting()


def test_a_waiting_span_is_redacted_and_goes_in_time(any_client, any_workspace):
    export(any_client, JSON, [tool(1, f"zqx pays with {CARD}\0")])
    assert seams.rows_holding(any_workspace, "zqx pays with [redacted:card]")
    assert expire_steps(any_workspace) == 0
    assert expire_steps(any_workspace, datetime.now(UTC) + timedelta(hours=2)) == 1
    assert not seams.rows_holding(any_workspace, "zqx")


def test_forget_reaches_a_waiting_span(client, run, home):
    export(client, JSON, [at(0, tool(1, "zqx")), at(1, call(2, "Hi", **{"user.id": "u1"}))])
    assert run("forget", "--user", "u1", "--yes").code == 0
    assert seams.files_holding(home, "zqx") == []


def test_one_span_cannot_fill_the_store_through_many_calls(client, workspace, monkeypatch):
    monkeypatch.setattr(joining, "_MOST_JOINED", 250)
    calls = [at(1, call(number, "Why?")) for number in range(1, 6)]
    export(client, JSON, [at(0, retriever(9, "x" * 100)), *calls])
    assert sum(bool(trace.passages) for trace in stored(workspace)) == 2
    assert sum("oodguard.incomplete" in trace.tags for trace in stored(workspace)) == 3
