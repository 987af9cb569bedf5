"""OTLP exports, in either encoding."""

import json
from base64 import b64encode
from typing import Any

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)

from tests.connectors.formats.samples import any_value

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
    return client.post(path, content=protobuf(spans), headers={"content-type": PROTOBUF})


def is_log(record):
    return "startTimeUnixNano" not in record


def request_of(records, *, apart=True):
    """Of spans or of logs. A record's `scope` names its tracer, unless they are not `apart`."""
    kind, name = ("Logs", "logRecords") if records and is_log(records[0]) else ("Spans", "spans")
    scopes = [{"scope": {"name": each.get("scope", "")}, name: [each]} for each in records]
    return {f"resource{kind}": [{f"scope{kind}": scopes if apart else [{name: records}]}]}


def protobuf(records: list[dict[str, Any]], *, apart: bool = True) -> bytes:
    def in_base64(record):
        ids = record.keys() & {"traceId", "spanId", "parentSpanId"}
        return record | {name: b64encode(bytes.fromhex(record[name])).decode() for name in ids}

    request = request_of([*map(in_base64, records)], apart=apart)
    message = ExportLogsServiceRequest if "resourceLogs" in request else ExportTraceServiceRequest
    return json_format.ParseDict(request, message(), ignore_unknown_fields=True).SerializeToString()


def post(client, records, encoding=JSON, app="default"):
    """Spans, then logs, each to their route. Returns the last reply."""
    for path, kind in (("traces", False), ("logs", True)):
        if batch := [each for each in records if is_log(each) == kind]:
            body = json.dumps(request_of(batch)) if encoding == JSON else protobuf(batch)
            url, headers = f"/v1/{path}?app={app}", {"content-type": encoding}
            reply = client.post(url, content=body, headers=headers)
            assert reply.status_code == 200, reply.text
    return reply


def timed(made, start, end, parent=None, **more):
    """In seconds."""
    times = {"startTimeUnixNano": _nanoseconds(start), "endTimeUnixNano": _nanoseconds(end)}
    return made | times | ({"parentSpanId": f"{parent:016x}"} if parent else {}) | more


def log(number, name, second, body=None, **attributes):
    """Of the span with that number."""
    return {
        **({"traceId": TRACE_ID, "spanId": f"{number:016x}"} if number else {}),
        "eventName": name,
        "observedTimeUnixNano": _nanoseconds(second),
        "attributes": any_value(attributes)["kvlistValue"]["values"],
        **({"body": any_value(body)} if body else {}),
    }


def _nanoseconds(second):
    return str(1773480600_000_000_000 + round(second * 1e9))


def decoded(reply, encoding, message):
    assert reply.headers["content-type"] == encoding
    if encoding == JSON:
        return json_format.Parse(reply.text, message())
    return message.FromString(reply.content)
