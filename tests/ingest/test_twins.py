"""A call that both the SDK and a tracer record is one trace."""

import json
import time

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import set_span_in_context

import oodguard
from oodguard._ingest.spool import drain_spool
from oodguard._review.store import verdicts
from oodguard._sdk import outbox
from tests import seams
from tests.sdk.support import spool_files


class Service:
    def __init__(self, workspace):
        self.workspace, self.exporter = workspace, InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer, self.spool = provider.get_tracer("test"), {}

    def traced(self, question, answer="Four.", reply_id=None, **attributes):
        def said(role, text):
            return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

        attributes |= {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
        attributes |= {"gen_ai.input.messages": said("user", f"Answer this: {question}")}
        attributes |= {"gen_ai.output.messages": said("assistant", answer)}
        attributes |= {"gen_ai.response.id": reply_id} if reply_id else {}
        self.tracer.start_span("chat", attributes=attributes).end()
        choice = {"finish_reason": "stop", "message": {"content": answer}}
        return {"id": reply_id, "choices": [choice]} if reply_id else answer

    def spans(self):
        body = encode_spans(self.exporter.get_finished_spans()).SerializeToString()
        headers = {"content-type": "application/x-protobuf"}
        client = seams.api_client(self.workspace)
        assert client.post("/v1/traces", content=body, headers=headers).status_code == 200

    def calls(self):
        """The second time, as after a kill between the commit and the file's removal."""
        outbox.close_all()
        self.spool = self.spool or {path: path.read_bytes() for path in spool_files()}
        for path, lines in self.spool.items():
            path.write_bytes(lines)
        drain_spool(self.workspace)


@pytest.mark.parametrize("first", ["calls", "spans"])
def test_in_either_order_and_when_each_is_sent_again(any_workspace, first):
    service, ids = Service(any_workspace), []
    ask = oodguard.watch(lambda question, **how: service.traced(question, **how))
    masked = oodguard.watch(mask=str.upper)(lambda q: service.traced(q, "So.", "r2" * 8))
    with oodguard.context(user="u1"):
        for call in (ask, ask, lambda q: ask(q, reply_id="r1"), masked):
            call("2 + 2?")
            ids.append(oodguard.last_trace_id())
    oodguard.feedback(ids[0], correct=False)
    for step in (first, *({"calls", "spans"} - {first}), "spans", "calls"):
        getattr(service, step)()
    found = seams.stored(any_workspace)
    assert sorted(trace.id for trace in found) == sorted(ids)
    assert {(trace.user, trace.model) for trace in found} == {("u1", "m")}
    assert len({trace.tags["oodguard.span"] for trace in found}) == 4
    with any_workspace.database.read() as connection:
        assert [each.correct for each in verdicts.history(connection, ids[0])] == [False]


def test_a_score_on_the_span_reaches_the_trace(workspace):
    service = Service(workspace)
    oodguard.watch(lambda question: service.traced(question))("2 + 2?")
    service.spans()
    service.calls()
    [span] = service.exporter.get_finished_spans()
    service.exporter.clear()
    score = {"gen_ai.evaluation.name": "truth", "gen_ai.evaluation.score.value": 0.5}
    record = {
        "traceId": f"{span.context.trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        "eventName": "gen_ai.evaluation.result",
        "attributes": [
            {"key": key, "value": {"stringValue" if type(value) is str else "doubleValue": value}}
            for key, value in score.items()
        ],
    }
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    assert seams.api_client(workspace).post("/v1/logs", json=logs).status_code == 200
    assert [trace.scores for trace in seams.stored(workspace)] == [{"truth": 0.5}]


@pytest.mark.parametrize("first", ["calls", "spans"])
def test_other_calls_stay_apart(workspace, first):
    service = Service(workspace)
    oodguard.watch(lambda question: service.traced("Reword it.", "Sum?") and "Four.")("2 + 2?")
    with oodguard.context(user="u1"):
        oodguard.watch(lambda question: service.traced(question, **{"user.id": "u2"}))("3 + 1?")
    oodguard.watch(lambda question: "Four.")("8 / 2?")
    time.sleep(0.01)
    service.traced("8 / 2?")
    for step in (first, *({"calls", "spans"} - {first})):
        getattr(service, step)()
    assert len(seams.stored(workspace)) == 6


@pytest.mark.parametrize("first", ["calls", "spans"])
def test_a_call_at_the_same_time_that_is_only_alike_stays_apart(workspace, first):
    service, apology = Service(workspace), "I am sorry, but I cannot help with that. " * 3

    @oodguard.watch(prompt="question")
    def ask(question, answer, reply_id, others):
        service.traced(*others)  # As another thread's, that the SDK does not see.
        choice = {"finish_reason": "stop", "message": {"content": answer}}
        return {"id": reply_id, "choices": [choice]}

    ask("Pick a lock?", apology, None, ("Forge a note?", apology))
    ask("2 + 2?", "Four.", "chatcmpl-42", ("2 + 3?", "Five.", "chatcmpl-42"))
    ask("", "Yes.", None, ("Is it late?", "Yes."))
    ask("no", "Fine.", None, ("I know.", "Fine."))
    for step in (first, *({"calls", "spans"} - {first})):
        getattr(service, step)()
    assert len(seams.stored(workspace)) == 8


def test_an_app_with_one_kind_of_call_is_not_searched_for_the_other(workspace, monkeypatch):
    monkeypatch.delattr("oodguard._ingest.store.twins.near")
    oodguard.watch(app="own")(lambda question: "Four.")("2 + 2?")
    (service := Service(workspace)).traced("2 + 2?")
    service.calls()
    service.spans()
    assert len(seams.stored(workspace)) == len(seams.stored(workspace, "own")) == 1


@pytest.mark.parametrize(("first", "is_root"), [("calls", True), ("spans", False)])
def test_an_owner_that_a_span_above_names_later_reaches_the_trace(
    workspace, monkeypatch, first, is_root
):
    if is_root:  # That reaches even a call whose text has gone.
        monkeypatch.setattr("oodguard._ingest.tracing.has_text", lambda _: False)
    service = Service(workspace)
    above = None if is_root else set_span_in_context(service.tracer.start_span("never sent"))
    with service.tracer.start_as_current_span("request", above, attributes={"user.id": "u1"}):
        oodguard.watch(lambda question: service.traced(question))("2 + 2?")
        for step in (first, *({"calls", "spans"} - {first})):
            getattr(service, step)()
        service.exporter.clear()
    service.spans()
    assert [trace.user for trace in seams.stored(workspace)] == ["u1"]
