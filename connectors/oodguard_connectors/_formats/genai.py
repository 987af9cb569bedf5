"""A model call in a span's attributes: GenAI, OpenLLMetry, OpenInference or Langfuse's."""

from collections.abc import Mapping
from typing import Any

from oodguard._payloads.content import visible_text
from oodguard._payloads.fields import first, first_text, from_json, items, text
from oodguard_connectors._formats.logged import LoggedCall, mapping

Attributes = Mapping[str, Any]

REASONING_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.details.thoughts_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)
SESSION = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
)
USER = ("user.id", "enduser.id", "langfuse.user.id", "traceloop.association.properties.user_id")
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_MODEL = (
    "gen_ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
    "gen_ai.request.model",
)
_KIND = (
    "openinference.span.kind",
    "langfuse.observation.type",
    "gen_ai.operation.name",
    "llm.request.type",
)
_GENERATING = (
    "llm",
    "generation",
    "chat",
    "completion",
    "text_completion",
    "generate_content",
    "response",
    "responses",
)
_CONTENT = (
    "gen_ai.input.messages",
    "gen_ai.prompt",
    "gen_ai.prompt.0.content",
    "llm.input_messages.0.message.role",
    "gen_ai.request.model",
)
_MEND = (
    "Turn on content capture in the tracer (OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, "
    "TRACELOOP_TRACE_CONTENT or OPENINFERENCE_HIDE_INPUTS), with the content on spans."
)


def is_model_call(attributes: Attributes) -> bool:
    """Agents, chains, tools and embeddings carry much the same attributes, and are not calls."""
    if kind := first_text(attributes, *_KIND):
        return kind.lower() in _GENERATING
    return first(attributes, *_CONTENT) is not None


def logged_call(attributes: Attributes, **span_fields: Any) -> LoggedCall:
    finish = from_json(first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    usage = {**attributes, **mapping(attributes.get("langfuse.observation.usage_details"))}
    return LoggedCall(
        request=_request(attributes),
        reply=_reply(attributes),
        no_prompt_mend=_MEND,
        system=visible_text(from_json(attributes.get("gen_ai.system_instructions"))),
        model=first_text(attributes, *_MODEL),
        finish_reason=next(iter(items(finish)), finish),
        input_tokens=first(usage, *_INPUT_TOKENS, "input", "prompt_tokens"),
        output_tokens=first(usage, *_OUTPUT_TOKENS, "output", "completion_tokens"),
        reasoning_tokens=first(attributes, *REASONING_TOKENS),
        **span_fields,
    )


def _request(attributes: Attributes) -> object:
    return (
        attributes.get("gen_ai.input.messages")
        or [_with_blocks(each) for each in _numbered(attributes, "gen_ai.prompt.")]
        or [_openinference(each) for each in _numbered(attributes, "llm.input_messages.")]
        or first(attributes, "gen_ai.prompt", "langfuse.observation.input", "input.value")
    )


def _reply(attributes: Attributes) -> object:
    if messages := attributes.get("gen_ai.output.messages"):
        return list(items(from_json(messages))[:1]) or messages  # The others are other choices.
    if completions := _numbered(attributes, "gen_ai.completion."):
        return _openllmetry(completions)
    # The provider's own body, where it is there too, has reasoning that the messages leave out.
    body = mapping(attributes.get("output.value"))
    is_masked = any(value == "__REDACTED__" for value in attributes.values())
    if not is_masked and ("choices" in body or body.get("object") == "response"):
        return body
    if outputs := _numbered(attributes, "llm.output_messages."):
        return [_openinference(each) for each in outputs]
    return first(attributes, "gen_ai.completion", "langfuse.observation.output", "output.value")


def _numbered(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into attributes named PREFIX.N.FIELD."""
    found: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        if name.startswith(prefix):
            number, _, rest = name.removeprefix(prefix).partition(".")
            if number.isdecimal() and len(number) < 10:
                found.setdefault(int(number), {})[rest] = value
    return [found[number] for number in sorted(found)]


def _with_blocks(message: dict[str, Any]) -> dict[str, Any]:
    """OpenLLMetry writes a list of content blocks as JSON in a string."""
    blocks = from_json(message.get("content"))
    typed = items(blocks) and all(text(mapping(block).get("type")) for block in blocks)
    return {"role": "user"} | message | ({"content": blocks} if typed else {})


def _openllmetry(completions: list[dict[str, Any]]) -> dict[str, Any]:
    """Anthropic's reasoning is a completion of its own, with the role `thinking`."""
    thoughts = [text(each.get("content")) for each in completions if each.get("role") == "thinking"]
    answer = next((each for each in completions if each.get("role") != "thinking"), {})
    return _with_blocks(answer) | {
        "role": "assistant",
        "thinking": "\n\n".join(thoughts),
        "tool_calls": _numbered(answer, "tool_calls."),
    }


def _openinference(flat: dict[str, Any]) -> dict[str, Any]:
    blocks = [
        {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
        for part in _numbered(flat, "message.contents.")
    ]
    content = flat.get("message.content")
    if content is not None and not visible_text(blocks):
        blocks.append({"type": "text", "text": content})
    return {
        "role": flat.get("message.role") or "assistant",
        "content": blocks,
        "tool_calls": [
            {
                "name": call.get("tool_call.function.name"),
                "arguments": call.get("tool_call.function.arguments"),
            }
            for call in _numbered(flat, "message.tool_calls.")
        ],
    }
