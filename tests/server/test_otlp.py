import json

import pytest
from google.protobuf import json_format
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from oodguard._trace.errors import UnavailableError
from tests.server.conftest import stored

JSON, PROTOBUF = "application/json", "application/x-protobuf"
TRACE_ID = "5B8EFFF798038103D269B633813FC60C"
both_encodings = pytest.mark.parametrize("encoding", [JSON, PROTOBUF])


def span(number, attributes):
    return {
        "traceId": TRACE_ID,
        "spanId": f"{number:016x}",
        "name": "chat",
        "startTimeUnixNano": "1773480600000000000",
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def call(number, prompt, **more):
    messages = [{"role": "user", "parts": [{"type": "text", "content": prompt}]}]
    content = {"gen_ai.input.messages": json.dumps(messages)} if prompt else {}
    return span(
        number, {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"} | content | more
    )


def export(client, encoding, spans, path="/v1/traces"):
    if encoding == JSON:
        return client.post(path, json={"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add()
    for given in spans:
        added = json_format.ParseDict(given, scope.spans.add())
        added.trace_id, added.span_id = map(bytes.fromhex, (given["traceId"], given["spanId"]))
    return client.post(
        path, content=request.SerializeToString(), headers={"content-type": PROTOBUF}
    )


def decoded(reply, encoding, message):
    assert reply.headers["content-type"] == encoding
    if encoding == JSON:
        return json_format.Parse(reply.text, message())
    return message.FromString(reply.content)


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
