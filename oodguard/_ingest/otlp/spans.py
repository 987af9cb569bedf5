"""OpenTelemetry's trace export, as a file of JSON or as the body of an OTLP/HTTP request."""

import base64
import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from oodguard._ingest.otlp import genai
from oodguard._ingest.otlp.joining import Step, Steps
from oodguard._ingest.rows.logged_call import LoggedCall, label, mapping
from oodguard._trace.errors import InputError
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.fields import dig, first, from_json, items, text
from oodguard._trace.records import Trace

_APP = "oodguard.app"
_HEX = re.compile(r"[0-9a-f]+")
_ERROR = (2, "2", "STATUS_CODE_ERROR")
_SERVING = (2, "2", "SPAN_KIND_SERVER", 5, "5", "SPAN_KIND_CONSUMER")
# Deeper than any tracer nests its messages, and far from Python's limit on recursion.
_DEEPEST_VALUE = 32
MOST_SPANS = 20_000
"""In one request. Resources and scopes that hold no span count as one each."""
# In characters. A Collector writes a span within seconds of those before it, so little need wait.
_MOST_KEPT = 32_000_000
_STEP_BYTES = 500


@dataclass(frozen=True, slots=True)
class SpanCall:
    """A trace, with what its span says of where it belongs."""

    trace: Trace
    app: str | None
    """The `oodguard.app` attribute of the span or of its resource."""
    step: Step | None
    """None for a span with no ids."""


@dataclass(frozen=True, slots=True)
class Root:
    """The span of a whole request or run. It ends last, so it often comes after its calls."""

    trace_id: str
    session: str | None
    user: str | None
    ends_trace: bool
    """A service's root does not, where it has a parent in the service that called it."""


@dataclass(frozen=True, slots=True)
class Export:
    """The model calls of one request, and what fed them. No other span is here, or rejected."""

    calls: Sequence[SpanCall]
    rejected: int
    reason: str | None
    """Why the first rejected span could not be read."""
    supplies: Sequence[Step]
    """Of the tools and retrievers."""
    roots: Sequence[Root]

    def steps_to_keep(self, earlier: Iterable[Step]) -> list[Step]:
        """Those that later calls may need. Most traces have a model call alone, and none."""
        supplied = {step.trace_id for step in (*earlier, *self.supplies)}
        calls = (call.step for call in self.calls)
        return [*self.supplies, *(step for step in calls if step and step.trace_id in supplied)]

    @property
    def trace_ids(self) -> set[str]:
        """Of the traces whose earlier steps it may need, or be the last to need."""
        ended = {root.trace_id for root in self.roots if root.ends_trace}
        return ended | {call.step.trace_id for call in self.calls if call.step}


@dataclass(frozen=True, slots=True)
class _Span:
    fields: Mapping[str, Any]
    attributes: Mapping[str, Any]
    resource: Mapping[str, Any]
    trace_id: str | None


class OTLPFormat:
    """What the Collector's file exporter writes: one export request to a line."""

    def __init__(self) -> None:
        self._earlier: dict[str, list[Step]] = {}
        """By trace, the latest last."""
        self._size = 0

    def recognises(self, record: Mapping[str, Any]) -> bool:
        return isinstance(from_json(record.get("resourceSpans")), list)

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        spans = list(_spans(record))
        export = _export(spans, _Shared(spans))
        earlier = [step for each in export.trace_ids for step in self._earlier.get(each, ())]
        self._keep(new := export.steps_to_keep(earlier))
        steps = Steps([*earlier, *new])
        yield from (steps.joined(call.trace, call.step) for call in export.calls)
        if export.reason:
            raise ValueError(export.reason + f" ({export.rejected} calls)" * (export.rejected > 1))

    def _keep(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._earlier[step.trace_id] = kept = self._earlier.pop(step.trace_id, [])
            kept.append(step)
            self._size += _size(step)
        while self._size > _MOST_KEPT:
            self._size -= sum(map(_size, self._earlier.pop(next(iter(self._earlier)))))


def _size(step: Step) -> int:
    return _STEP_BYTES + sum(map(len, (step.arguments, step.result, *step.passages)))


class _Shared:
    """The session and the user are often set only on the span that encloses the calls."""

    def __init__(self, spans: Iterable[_Span]) -> None:
        self._stated: dict[tuple[str | None, Sequence[str]], set[str]] = {}
        for span in spans:
            for names in (genai.SESSION, genai.USER):
                if span.trace_id and (value := label(first(span.attributes, *names))):
                    self._stated.setdefault((span.trace_id, names), set()).add(value)

    def value(self, span: _Span, names: Sequence[str]) -> object:
        """The span's own, or else the one that the spans of its trace agree on."""
        stated = self._stated.get((span.trace_id, names), set())
        return first(span.attributes, *names) or (next(iter(stated)) if len(stated) == 1 else None)


def decode_export(body: bytes, *, protobuf: bool) -> Export:
    """Read an inflated request body. Raises `InputError` if it is no export request at all."""
    spans = _spans_in(body, protobuf)
    return _export(spans, _Shared(spans))


def decode_pieces(pieces: Iterable[bytes], *, protobuf: bool) -> Iterator[tuple[bytes, Export]]:
    """Read a request that was cut into several, holding one at a time. It is read twice."""
    if isinstance(pieces, list) and len(pieces) == 1:
        yield pieces[0], decode_export(pieces[0], protobuf=protobuf)
        return
    shared = _Shared(span for piece in pieces for span in _spans_in(piece, protobuf))
    for piece in pieces:
        yield piece, _export(_spans_in(piece, protobuf), shared)


def resource_app(body: bytes, *, protobuf: bool) -> str | None:
    """The app that a request's one resource names."""
    [group] = (from_protobuf(body) if protobuf else _from_json(body))["resourceSpans"]
    return label(_attributes(dig(group, "resource", "attributes")).get(_APP))


def _spans_in(body: bytes, protobuf: bool) -> list[_Span]:
    return list(_spans(from_protobuf(body) if protobuf else _from_json(body)))


def _export(spans: Sequence[_Span], shared: _Shared) -> Export:
    calls, reasons = [], []
    for span, call in _model_calls(spans, shared):
        try:
            trace = call.trace()
        except ValueError as error:
            reasons.append(str(error))
        else:
            app = label(span.attributes.get(_APP) or span.resource.get(_APP))
            calls.append(SpanCall(trace, app, _step(span, kind="model")))
    supplies = list(filter(None, map(_supply, spans)))
    own = {(step.trace_id, step.span_id) for step in supplies}
    roots = [root for span in spans if (root := _root(span, own))]
    return Export(calls, len(reasons), reasons[0] if reasons else None, supplies, roots)


def _root(span: _Span, supplies: Container[tuple[str, str | None]]) -> Root | None:
    is_top = _hex_id(span.fields.get("parentSpanId"), 8) is None
    if not (span.trace_id and (is_top or span.fields.get("kind") in _SERVING)):
        return None
    is_supply = (span.trace_id, _hex_id(span.fields.get("spanId"), 8)) in supplies
    if is_supply or genai.is_model_call(span.attributes):
        return None
    session, user = (label(first(span.attributes, *names)) for names in (genai.SESSION, genai.USER))
    return Root(span.trace_id, session, user, ends_trace=is_top)


def _supply(span: _Span) -> Step | None:
    if (said := genai.supplied(span.attributes, text(span.fields.get("name")))) is None:
        return None
    cause = text(span.attributes.get("error.type"))
    if said["kind"] == "tool" and (cause or dig(span.fields, "status", "code") in _ERROR):
        message = text(dig(span.fields, "status", "message"))
        said |= {"error": True, "result": said["result"] or message or cause}
    return _step(span, **said)


def _step(span: _Span, **said: Any) -> Step | None:
    if not (span.trace_id and (span_id := _hex_id(span.fields.get("spanId"), 8))):
        return None
    start = _nanoseconds(span.fields.get("startTimeUnixNano"))
    return Step(
        trace_id=span.trace_id,
        span_id=span_id,
        parent_id=_hex_id(span.fields.get("parentSpanId"), 8),
        start=start,
        end=max(start, _nanoseconds(span.fields.get("endTimeUnixNano"))),
        **said,
    )


def _nanoseconds(time: Any) -> int:
    try:
        return int(time)
    except (TypeError, ValueError, OverflowError):
        return 0


def _from_json(body: bytes) -> Mapping[str, Any]:
    try:
        request = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON ({error}). Check its Content-Type.") from None
    if not isinstance(request, dict) or not isinstance(request.get("resourceSpans"), list | None):
        raise InputError("The body must be a JSON object with a list named 'resourceSpans'.")
    _check_size(
        [len(items(mapping(scope).get("spans"))) for scope in items(group.get("scopeSpans"))]
        for group in map(mapping, items(request.get("resourceSpans")))
    )
    return request


def from_protobuf(body: bytes) -> Mapping[str, Any]:
    """The request as its JSON would be."""
    # Imported here, because reading any file loads every format.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InputError(
            "The body is not an OTLP trace export in protobuf. "
            "Check its Content-Type and Content-Encoding."
        ) from None
    _check_size([len(each.spans) for each in group.scope_spans] for group in request.resource_spans)
    return MessageToDict(request)


def _check_size(resources: Iterable[Sequence[int]]) -> None:
    """Given the number of spans in each scope of each resource."""
    sizes = (max(spans, 1) for scopes in resources for spans in scopes or [0])
    if any(total > MOST_SPANS for total in accumulate(sizes)):
        raise InputError(
            f"An export takes up to {MOST_SPANS:,} spans. Lower the exporter's batch size."
        )


def _model_calls(spans: Iterable[_Span], shared: _Shared) -> Iterator[tuple[_Span, LoggedCall]]:
    for span in spans:
        if not genai.is_model_call(span.attributes):
            continue
        span_id = _hex_id(span.fields.get("spanId"), 8)
        made_session = span.trace_id and span_id and MADE_SESSION + span.trace_id
        yield (
            span,
            genai.logged_call(
                span.attributes,
                id=span.trace_id and span_id and f"{span.trace_id}-{span_id}",
                time=_unless_zero(span.fields.get("startTimeUnixNano")),
                end_time=span.fields.get("endTimeUnixNano"),
                failed=dig(span.fields, "status", "code") in _ERROR,
                session=shared.value(span, genai.SESSION) or made_session,
                user=shared.value(span, genai.USER),
                tags={"trace_id": span.trace_id, "span_id": span_id, "service": _service(span)},
            ),
        )


def _spans(request: Mapping[str, Any]) -> Iterator[_Span]:
    for group in map(mapping, items(from_json(request.get("resourceSpans")))):
        resource = _attributes(dig(group, "resource", "attributes"))
        for scope in map(mapping, items(group.get("scopeSpans"))):
            for span in map(mapping, items(scope.get("spans"))):
                attributes = _event_content(span) | _attributes(span.get("attributes"))
                if attributes or (span.get("traceId") and not span.get("parentSpanId")):
                    yield _Span(span, attributes, resource, _hex_id(span.get("traceId"), 16))


def _event_content(span: Mapping[str, Any]) -> dict[str, Any]:
    return genai.event_content(
        (name, _attributes(event.get("attributes")))
        for event in map(mapping, items(span.get("events")))
        if (name := text(event.get("name"))).startswith("gen_ai.")
    )


def _attributes(pairs: object, depth: int = 0) -> dict[str, Any]:
    return {
        text(pair.get("key")): _value(mapping(pair.get("value")), depth)
        for pair in map(mapping, items(pairs))
    }


def _value(wrapped: Mapping[str, Any], depth: int) -> object:
    if depth > _DEEPEST_VALUE:
        return None
    if "arrayValue" in wrapped:
        values = items(dig(wrapped, "arrayValue", "values"))
        return [_value(mapping(each), depth + 1) for each in values]
    if "kvlistValue" in wrapped:
        return _attributes(dig(wrapped, "kvlistValue", "values"), depth + 1)
    return first(wrapped, "stringValue", "intValue", "doubleValue", "boolValue")


def _hex_id(value: object, size: int) -> str | None:
    """OTLP's JSON writes ids in hex, and protobuf's own JSON in base64."""
    written = text(value)
    if len(written) != 2 * size or not _HEX.fullmatch(written.lower()):
        try:
            written = base64.b64decode(written, validate=True).hex()
        except ValueError:
            return None
    return written.lower() if len(written) == 2 * size and written.strip("0") else None


def _unless_zero(time: object) -> object:
    return None if time in (0, "0") else time


def _service(span: _Span) -> str | None:
    name = label(span.resource.get("service.name"))
    return None if name is None or name.startswith("unknown_service") else name
