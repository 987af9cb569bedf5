"""Traceloop's OpenLLMetry, which until it took up GenAI's messages gave each its own attributes."""

from typing import Any

from oodguard._ingest.otlp.conventions.convention import Convention, numbered, with_blocks
from oodguard._ingest.otlp.wire import Attributes
from oodguard._trace.payloads.fields import text

_PROMPT, _ASSOCIATED = "gen_ai.prompt.", "traceloop.association.properties."


def _request(attributes: Attributes) -> object:
    return [
        with_blocks(each) | {"tool_calls": numbered(each, "tool_calls.")}
        for each in numbered(attributes, _PROMPT)
    ]


def _reply(attributes: Attributes) -> dict[str, Any] | None:
    """Anthropic's reasoning is a completion of its own, with the role `thinking`."""
    if not (completions := numbered(attributes, "gen_ai.completion.")):
        return None
    thoughts = [text(each.get("content")) for each in completions if each.get("role") == "thinking"]
    answer = next((each for each in completions if each.get("role") != "thinking"), {})
    return with_blocks(answer) | {
        "role": "assistant",
        "thinking": "\n\n".join(thoughts),
        "tool_calls": numbered(answer, "tool_calls."),
    }


OPENLLMETRY = Convention(
    name="OpenLLMetry",
    kind=(lambda attributes: "tool" if attributes.get("traceloop.span.kind") == "tool" else None,),
    request=(_request,),
    reply=(_reply,),
    output=("traceloop.entity.output",),
    flattened=_PROMPT,
    tools=(lambda attributes: numbered(attributes, "llm.request.functions."),),
    reasoning_tokens=("llm.usage.reasoning_tokens",),
    total_tokens=("llm.usage.total_tokens",),
    session=(f"{_ASSOCIATED}session_id", f"{_ASSOCIATED}thread_id"),
    user=("llm.user", f"{_ASSOCIATED}user_id"),
)
