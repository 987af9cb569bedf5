import pytest
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceResponse,
)

from oodguard._trace.errors import UnavailableError
from tests.seams import stored
from tests.server.otlp import JSON, TRACE_ID, both_encodings, call, decoded, export, span


@both_encodings
def test_calls_keep_their_ids_and_a_repeat_adds_nothing(client, workspace, encoding):
    spans = [call(1, "hello"), span(2, {"http.method": "GET"})]
    for batch in (spans, spans, []):
        reply = export(client, encoding, batch)
        assert reply.status_code == 200
        assert not decoded(reply, encoding, ExportTraceServiceResponse).HasField("partial_success")
    [trace] = stored(workspace)
    assert (trace.id, trace.prompt) == (f"{TRACE_ID.lower()}-0000000000000001", "hello")


@both_encodings
def test_unreadable_spans_are_a_partial_success(any_client, any_workspace, encoding):
    spans = [call(1, None), call(2, "kept"), call(3, "lost", **{"oodguard.app": "<b>"})]
    reply = export(any_client, encoding, spans)
    partial = decoded(reply, encoding, ExportTraceServiceResponse).partial_success
    assert (reply.status_code, partial.rejected_spans) == (200, 2)
    assert partial.error_message
    assert [trace.prompt for trace in stored(any_workspace)] == ["kept"]


def test_the_attribute_chooses_the_app_and_then_the_address(client, workspace):
    spans = [call(1, "one", **{"oodguard.app": "named"}), call(2, "two")]
    export(client, JSON, spans, "/v1/traces?app=rest")
    assert [trace.prompt for trace in stored(workspace, "named")] == ["one"]
    assert [trace.prompt for trace in stored(workspace, "rest")] == ["two"]


@both_encodings
@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b"\xff\xff no export", {}, 400, code_pb2.INVALID_ARGUMENT),
        (b"", {"authorization": "Bearer wrong"}, 401, code_pb2.UNAUTHENTICATED),
        (b"", {"host": "rebound.example"}, 403, code_pb2.PERMISSION_DENIED),
    ],
)
def test_a_refusal_is_an_rpc_status(client, encoding, body, headers, status, code):
    reply = client.post("/v1/traces", content=body, headers={"content-type": encoding} | headers)
    assert (reply.status_code, decoded(reply, encoding, status_pb2.Status).code) == (status, code)


@both_encodings
@pytest.mark.parametrize("failure", [UnavailableError("away"), RuntimeError("a bug")])
def test_a_failure_of_the_server_is_one_that_exporters_retry(
    client, monkeypatch, encoding, failure
):
    def fail(*_):
        raise failure

    monkeypatch.setattr("oodguard._ingest.store.totals.add", fail)
    reply = export(client, encoding, [call(1, "hello")])
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert decoded(reply, encoding, status_pb2.Status).code == code_pb2.UNAVAILABLE
