"""Arize's OpenInference, which Phoenix's instrumentations write."""

from typing import Any

from oodguard._ingest.otlp.conventions.convention import Convention, inside, numbered
from oodguard._ingest.otlp.wire import Attributes
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import from_json, items
from oodguard._trace.payloads.media import media_mark
from oodguard._trace.payloads.messages import visible_text

MASK = "__REDACTED__"
_BODY_KEYS = frozenset({"choices", "stop_reason", "generations"})
_INPUT = "llm.input_messages."


def _request(attributes: Attributes) -> object:
    return [_message(each, "user") for each in numbered(attributes, _INPUT)]


def _reply(attributes: Attributes) -> object:
    # The provider's own body, where it is there too, has reasoning that the messages leave out.
    body = from_json(attributes.get("output.value"))
    if _is_reply(body) and MASK not in attributes.values():
        return body
    return [_message(each, "assistant") for each in numbered(attributes, "llm.output_messages.")]


def _is_reply(body: object) -> bool:
    """A provider's or LangChain's, or a list of one message, and not a model's own JSON."""
    if isinstance(body, dict):
        return body.get("object") == "response" or not _BODY_KEYS.isdisjoint(body)
    return [mapping(each).get("role") for each in items(body)] == ["assistant"]


def _message(flat: dict[str, Any], role: str) -> dict[str, Any]:
    parts = numbered(flat, "message.contents.")
    blocks = [
        {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
        for part in parts
        if "tool_call.function.name" not in part
    ]
    content = flat.get("message.content")
    if content is not None and not visible_text(blocks):
        written = from_json(content)
        is_media = any(map(media_mark, items(written)))
        blocks += written if is_media else [{"type": "text", "text": content}]
    # Newer instrumentations put a call among the contents, and some in both places.
    calls = numbered(flat, "message.tool_calls.") or parts
    return {
        "role": flat.get("message.role") or role,
        "content": blocks,
        "name": flat.get("message.name"),
        "tool_call_id": flat.get("message.tool_call_id"),
        "tool_calls": [
            {
                "id": call.get("tool_call.id"),
                "name": call["tool_call.function.name"],
                "arguments": call.get("tool_call.function.arguments"),
            }
            for call in calls
            if "tool_call.function.name" in call
        ],
    }


def _tools(attributes: Attributes) -> object:
    return [each.get("tool.json_schema") for each in numbered(attributes, "llm.tools.")]


def _documents(attributes: Attributes) -> object:
    ranked = numbered(attributes, "reranker.output_documents.")
    found = ranked or numbered(attributes, "retrieval.documents.")
    return [each.get("document.content") for each in found]


OPENINFERENCE = Convention(
    name="OpenInference",
    kind=("openinference.span.kind",),
    request=(_request,),
    reply=(_reply,),
    input=("input.value",),
    output=("output.value",),
    flattened=_INPUT,
    tools=(_tools,),
    finish_reason=("llm.finish_reason",),
    input_tokens=("llm.token_count.prompt",),
    output_tokens=("llm.token_count.completion",),
    reasoning_tokens=("llm.token_count.completion_details.reasoning",),
    total_tokens=("llm.token_count.total",),
    cost=("llm.cost.total",),
    session=(inside("metadata", "thread_id"),),  # LangGraph's, as MLflow writes it too.
    tool_name=("tool.name",),
    tool_call_id=("tool_call.id", "tool.id"),
    documents=(_documents,),
)
