"""An export that is too large to hold loses nothing but the spans that are too large alone."""

import base64
import gzip
import json
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from oodguard._ingest.otlp.wire import SPANS
from oodguard._server import exports, span_cutting
from tests import seams
from tests.processes import Api
from tests.seams import stored
from tests.server.otlp import both_encodings, call, decoded, export, span

SMALL = {"max_body_bytes": 100_000}


@pytest.mark.slow
def test_a_stock_exporters_batch_of_long_chats_and_photos(workspace, port, tmp_path):
    photo = base64.b64encode(random.Random(0).randbytes(4 * 2**20)).decode()
    earlier = [{"role": role, "content": "word " * 5_000} for role in ("user", "assistant")]
    provider = TracerProvider(resource=Resource({"oodguard.app": "shop"}), shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{port.url}/v1/traces", timeout=120)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=120_000))
    tracer = provider.get_tracer("test")
    with Api(tmp_path / "api.log", port):
        with tracer.start_as_current_span("request", attributes={"session.id": "s1"}):
            for number in range(511):
                picture = {"type": "blob", "modality": "image", "content": photo}
                part = picture if number < 4 else {"type": "text", "content": str(number)}
                messages = json.dumps([*earlier, {"role": "user", "parts": [part]}])
                tracer.start_span("chat", attributes={"gen_ai.input.messages": messages}).end()
        provider.force_flush(120_000)
        provider.shutdown()
    traces = stored(workspace, "shop")
    assert [trace.prompt for trace in traces] == ["[image]"] * 4 + list(map(str, range(4, 511)))
    assert {trace.session for trace in traces} == {"s1"}


@both_encodings
def test_a_span_that_is_too_large_is_counted_once_and_costs_no_other(connect, workspace, encoding):
    spans = [call(1, "before"), call(2, "x" * 200_000), call(3, "after")]
    for _ in range(2):
        reply = export(connect(server=SMALL), encoding, spans)
        partial = decoded(reply, encoding, ExportTraceServiceResponse).partial_success
        assert (reply.status_code, partial.rejected_spans) == (200, 1)
    assert "max_body_bytes" in partial.error_message
    assert [trace.prompt for trace in stored(workspace)] == ["before", "after"]
    assert seams.drops(workspace) == {("default", "span_too_large"): 1}


@both_encodings
def test_an_export_past_its_limit_is_refused_whole(connect, workspace, encoding):
    spans = [call(number, "x" * 50_000) for number in range(1, 70)]
    assert export(connect(server=SMALL), encoding, spans).status_code == 413
    assert stored(workspace) == []


def test_memory_is_bounded_by_a_piece(connect, workspace, monkeypatch):
    monkeypatch.setattr(exports, "_PIECE_BYTES", 2**19)
    client = connect(server={"max_body_bytes": 2**20})
    spans = [call(number, str(number), other="x" * 2**18) for number in range(1, 101)]
    body = gzip.compress(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode(), 1
    )
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    export(client, "application/json", [span(1, {})])
    tracemalloc.start()
    try:
        assert client.post("/v1/traces", content=body, headers=headers).json() == {}
        assert tracemalloc.get_traced_memory()[1] < 15 * 2**20
    finally:
        tracemalloc.stop()
    assert len(stored(workspace)) == 100


awkward = st.text('[]{}",:\\é spans', max_size=12)
objects = st.dictionaries(
    awkward | st.just("attributes"),
    st.recursive(
        awkward, lambda inner: st.lists(inner) | st.dictionaries(awkward, inner), max_leaves=6
    ),
    max_size=3,
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(objects, st.lists(objects, max_size=3)), max_size=3), st.integers(1, 40))
@pytest.mark.parametrize("protobuf", [False, True])
def test_cutting_gives_back_the_spans_however_they_arrive(protobuf, groups, size):
    written = [
        (
            span_cutting.Origin(json.dumps(r).encode(), b'"lib"'),
            [json.dumps(s).encode() for s in spans],
        )
        for r, spans in groups
    ]
    resource_last = [
        {"scopeSpans": [{"spans": spans, "scope": "lib"}], "resource": r} for r, spans in groups
    ]
    body = json.dumps({"resourceSpans": resource_last}).encode()
    body = span_cutting.join_protobuf(SPANS, written) if protobuf else body
    cut, kept = span_cutting.cut_protobuf if protobuf else span_cutting.cut_json, []
    chunks = (body[at : at + size] for at in range(0, len(body), size))
    resources = cut(SPANS, chunks, lambda parts: kept.append(b"".join(parts)), 10**6)
    assert list(zip(resources, kept, strict=True)) == [
        (r, s) for r, spans in written for s in spans
    ]
