"""MLflow Tracing, which writes every value as JSON, even a word."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from oodguard._ingest.otlp.conventions.convention import Convention, inside
from oodguard._ingest.otlp.wire import Attributes, Record
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import count, text

_CHUNKS = "mlflow.chunks"
# What it writes for a stream that it cannot follow, such as Anthropic's.
_OBJECT = re.compile(r"<[\w. <>]{1,200} at 0x[0-9a-fA-F]{1,16}>")


def attributes_of(span: Record) -> Attributes:
    """Unquoted, also those that other conventions name, such as `session.id`."""
    attributes = span.attributes
    if "mlflow.spanType" not in attributes and "mlflow.traceRequestId" not in attributes:
        return attributes
    return {name: _unquoted(value) for name, value in attributes.items()} | {_CHUNKS: _chunks(span)}


def _chunks(span: Record) -> list[Attributes]:
    """Of a stream of Chat Completions, whose reasoning it leaves out when it joins them."""
    events = () if count(span.fields.get("droppedEventsCount")) else span.events("mlflow.chunk.")
    chunks = [mapping(event.attributes.get("mlflow.chunk.value")) for event in events]
    return chunks if all("choices" in chunk for chunk in chunks) else []


def _unquoted(value: object) -> object:
    if value == "null" or text(value).startswith('"'):
        with suppress(ValueError):
            value = json.loads(text(value))
    return None if _OBJECT.fullmatch(text(value)) else value


def _tokens(name: str) -> tuple[Callable[[Attributes], object]]:
    return (inside("mlflow.chat.tokenUsage", name),)


MLFLOW = Convention(
    name="MLflow",
    kind=("mlflow.spanType",),
    reply=(_CHUNKS,),
    input=("mlflow.spanInputs", "mlflow.chat.messages"),
    output=("mlflow.spanOutputs",),
    tools=("mlflow.chat.tools",),
    model=("mlflow.llm.model",),
    input_tokens=_tokens("input_tokens"),
    output_tokens=_tokens("output_tokens"),
    cost=(inside("mlflow.llm.cost", "total_cost"),),
    session=("mlflow.trace.session",),
    user=("mlflow.trace.user",),
    tool_call_id=("tool_call_id",),
)
