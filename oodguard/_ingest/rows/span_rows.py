"""A span that was exported as a row, as in Phoenix's table, made OTLP again for its one reader."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.times import parse_time

_KIND = "openinference.span.kind"
# OpenInference numbers the items of these, and Phoenix gathers them again. Other lists are JSON.
_NUMBERED = (
    *("llm.input_messages", "llm.output_messages", "llm.tools"),
    *("retrieval.documents", "reranker.output_documents"),
)


def is_span(row: Mapping[Any, Any]) -> bool:
    has_kind = "span_kind" in row or f"attributes.{_KIND}" in row
    return has_kind and any(str(column).startswith("attributes") for column in row)


def as_otlp(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Raises ValueError if a time cannot be read."""
    cells = {
        name: cell
        for column, value in row.items()
        for name, cell in _flattened(str(column).removeprefix("attributes").lstrip("."), value)
    }
    own = {column for column in map(str, row) if not column.startswith("attributes")}
    attributes = {_KIND: cells.get("span_kind", "").strip()}
    attributes |= {name: cell for name, cell in cells.items() if name not in own}
    span = {
        "name": cells.get("name"),
        "traceId": cells.get("context.trace_id") or cells.get("trace_id"),
        "spanId": cells.get("context.span_id") or cells.get("span_id"),
        "parentSpanId": cells.get("parent_id"),
        "startTimeUnixNano": _nanoseconds(row.get("start_time")),
        "endTimeUnixNano": _nanoseconds(row.get("end_time")),
        "status": {
            "code": f"STATUS_CODE_{cells.get('status_code')}",
            "message": cells.get("status_message"),
        },
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def _flattened(name: str, cell: Any) -> Iterator[tuple[str, str]]:
    is_gathered = name in _NUMBERED or "." not in name
    if is_gathered or hasattr(cell, "tolist"):
        cell = values.listed(cell) or values.unquoted(cell)
    if isinstance(cell, Mapping) and not name.endswith(".value"):
        for key, each in cell.items():
            yield from _flattened(f"{name}.{key}".lstrip("."), each)
    elif isinstance(cell, list | tuple) and name.startswith(_NUMBERED):
        for number, each in enumerate(cell):
            yield from _flattened(f"{name}.{number}", each)
    elif not values.is_absent(cell):
        yield name, cell if isinstance(cell, str) else _written(cell)


def _written(cell: Any) -> str:
    return values.label(cell) if isinstance(cell, float) else values.text(cell)


def _nanoseconds(time: Any) -> str | None:
    return None if values.is_null(time) else f"{round(parse_time(time).timestamp() * 1e6)}000"
