"""An OTLP export of spans or of logs, in protobuf or JSON, as plain records."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.fields import dig, first, from_json, items, text

Attributes = Mapping[str, Any]

_HEX = re.compile(r"[0-9a-f]+")
# Deeper than any tracer nests its messages, and far from Python's limit on recursion.
_DEEPEST_VALUE = 32


class Signal(NamedTuple):
    """The names in an export's envelope, which has one shape for spans and for logs."""

    name: str
    resources: str
    scopes: str
    records: str
    most: int
    """Records in one request. Resources and scopes that hold none count as one each."""


SPANS = Signal("spans", "resourceSpans", "scopeSpans", "spans", 20_000)
LOGS = Signal("logs", "resourceLogs", "scopeLogs", "logRecords", 20_000)


@dataclass(frozen=True, slots=True)
class Record:
    """A span, one of its events, or a log record."""

    fields: Mapping[str, Any]
    attributes: Attributes
    resource: Attributes
    scope: str
    """The name of the library that wrote it."""
    trace_id: str | None
    span_id: str | None

    @property
    def name(self) -> str:
        stated = self.fields.get("eventName") or self.attributes.get("event.name")
        return text(self.fields.get("name") or stated)

    @property
    def parent_id(self) -> str | None:
        return _hex_id(self.fields.get("parentSpanId"), 8)

    @property
    def body(self) -> Any:
        return _value(mapping(self.fields.get("body")), 0)

    def time(self, *names: str) -> int:
        """The first of these that is stated, in nanoseconds, or else 0."""
        return next(filter(None, (_nanoseconds(self.fields.get(name)) for name in names)), 0)

    def events(self, prefix: str) -> Iterator["Record"]:
        for event in map(mapping, items(self.fields.get("events"))):
            if text(event.get("name")).startswith(prefix):
                said = _attributes(event.get("attributes"))
                yield Record(event, said, self.resource, self.scope, self.trace_id, self.span_id)


def decode(body: bytes, signal: Signal, *, protobuf: bool) -> Mapping[str, Any]:
    """An inflated request body as its JSON would be. Raises `InputError` if it is no export."""
    return _from_protobuf(body, signal) if protobuf else _from_json(body, signal)


def records(request: Mapping[str, Any], signal: Signal) -> Iterator[Record]:
    for group in map(mapping, items(from_json(request.get(signal.resources)))):
        resource = resource_of(group)
        for scope in map(mapping, items(group.get(signal.scopes))):
            library = text(dig(scope, "scope", "name"))
            for each in filter(None, map(mapping, items(scope.get(signal.records)))):
                ids = _hex_id(each.get("traceId"), 16), _hex_id(each.get("spanId"), 8)
                yield Record(each, _attributes(each.get("attributes")), resource, library, *ids)


def resource_of(group: Mapping[str, Any]) -> Attributes:
    return _attributes(dig(group, "resource", "attributes"))


def alone(span: Record) -> str:
    """An export of this one span."""
    scope = {"scope": {"name": span.scope}, SPANS.records: [span.fields]}
    return json.dumps({SPANS.resources: [{SPANS.scopes: [scope]}]}, default=str)


def _from_json(body: bytes, signal: Signal) -> Mapping[str, Any]:
    try:
        request = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON ({error}). Check its Content-Type.") from None
    if not isinstance(request, dict) or not isinstance(request.get(signal.resources), list | None):
        raise InputError(f"The body must be a JSON object with a list named '{signal.resources}'.")
    other = LOGS if signal is SPANS else SPANS
    if request.get(other.resources) and not request.get(signal.resources):
        raise InputError(f"The body holds {other.name}: spans go to /v1/traces, logs to /v1/logs.")
    groups = (
        items(mapping(each).get(signal.scopes)) for each in items(request.get(signal.resources))
    )
    _check_size(([len(items(mapping(s).get(signal.records))) for s in g] for g in groups), signal)
    return request


def _from_protobuf(body: bytes, signal: Signal) -> Mapping[str, Any]:
    # Imported here, because reading any file loads every format.
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request: Any = ExportTraceServiceRequest() if signal is SPANS else ExportLogsServiceRequest()
    try:
        request.ParseFromString(body)
    except DecodeError:
        raise InputError(
            f"The body is not an OTLP export of {signal.name} in protobuf. "
            "Check its Content-Type and Content-Encoding."
        ) from None
    if signal is SPANS:
        sizes = ([len(s.spans) for s in g.scope_spans] for g in request.resource_spans)
    else:
        sizes = ([len(s.log_records) for s in g.scope_logs] for g in request.resource_logs)
    _check_size(sizes, signal)
    return mapping(_as_json(request))


def _as_json(value: Any) -> Any:
    """As OTLP writes JSON, with ids in hex. Protobuf's own `MessageToDict` is slower."""
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, bytes):
        return value.hex()
    if hasattr(value, "ListFields"):
        return {field.json_name: _as_json(each) for field, each in value.ListFields()}
    return [_as_json(each) for each in value]


def _check_size(resources: Iterable[Sequence[int]], signal: Signal) -> None:
    """Given the number of records in each scope of each resource."""
    sizes = (max(count, 1) for scopes in resources for count in scopes or [0])
    if any(total > signal.most for total in accumulate(sizes)):
        raise InputError(
            f"An export takes up to {signal.most:,} {signal.name}. Lower the exporter's batch size."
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
    if (written := wrapped.get("intValue")) is not None:  # JSON writes it as a string.
        return _integer(written)
    return first(wrapped, "stringValue", "doubleValue", "boolValue")


def _integer(written: Any) -> int | None:
    try:
        return int(written)
    except (TypeError, ValueError, OverflowError):
        return None


def _nanoseconds(time: Any) -> int:
    number = _integer(time) or 0
    return number if 0 < number < 2**62 else 0


def _hex_id(value: object, size: int) -> str | None:
    """OTLP's JSON writes ids in hex, and protobuf's own JSON in base64."""
    written = text(value)
    if len(written) != 2 * size or not _HEX.fullmatch(written.lower()):
        try:
            written = base64.b64decode(written, validate=True).hex()
        except ValueError:
            return None
    return written.lower() if len(written) == 2 * size and written.strip("0") else None
