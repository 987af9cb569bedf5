"""OTLP exports, in either encoding."""

import json

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)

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
