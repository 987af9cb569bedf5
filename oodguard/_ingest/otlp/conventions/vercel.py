"""Vercel's AI SDK."""

from typing import Any

from oodguard._ingest.otlp.conventions.convention import Convention, Where
from oodguard._ingest.otlp.wire import Attributes
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import first, from_json, items, text

_REPLIED = ("text", "object", "toolCalls", "finishReason")


def _kind(attributes: Attributes) -> str | None:
    """`ai.generateText` encloses a whole run, and each `ai.generateText.doGenerate` is a call."""
    if "ai.toolCall.name" in attributes:
        return "tool"
    if not (operation := text(attributes.get("ai.operationId"))):
        return None
    return "llm" if operation.endswith((".doGenerate", ".doStream")) else "chain"


def _reply(attributes: Attributes) -> dict[str, Any] | None:
    if not any(f"ai.response.{name}" in attributes for name in _REPLIED):
        return None
    calls = map(mapping, items(from_json(attributes.get("ai.response.toolCalls"))))
    return {
        "role": "assistant",
        "content": first(attributes, "ai.response.text", "ai.response.object"),
        "reasoning": attributes.get("ai.response.reasoning"),
        "tool_calls": [{**call, "name": call.get("toolName")} for call in calls],
    }


def _metadata(*stems: str) -> Where:
    """The application names these itself."""
    return tuple(f"ai.telemetry.metadata.{stem}{end}" for stem in stems for end in ("Id", "_id"))


VERCEL = Convention(
    name="Vercel AI SDK",
    kind=(_kind,),
    request=("ai.prompt.messages",),
    reply=(_reply,),
    input=("ai.toolCall.args", "ai.toolCall.input"),
    output=("ai.toolCall.result", "ai.toolCall.output"),
    tools=("ai.prompt.tools",),
    model=("ai.response.model", "ai.model.id"),
    finish_reason=("ai.response.finishReason",),
    response_id=("ai.response.id",),
    input_tokens=("ai.usage.inputTokens", "ai.usage.promptTokens"),
    output_tokens=("ai.usage.outputTokens", "ai.usage.completionTokens"),
    reasoning_tokens=("ai.usage.reasoningTokens",),
    total_tokens=("ai.usage.totalTokens",),
    session=_metadata("session", "conversation", "thread", "chat"),
    user=_metadata("user"),
    tool_name=("ai.toolCall.name",),
    tool_call_id=("ai.toolCall.id",),
)
