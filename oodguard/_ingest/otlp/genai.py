"""A model call, or what fed one, in a span's attributes: in GenAI's convention or a tracer's."""

from collections.abc import Iterable, Mapping
from typing import Any

from oodguard._ingest.rows.logged_call import LoggedCall, mapping, token_counts
from oodguard._trace.payloads.draft import arguments_text
from oodguard._trace.payloads.fields import as_json, first, first_text, from_json, items, text
from oodguard._trace.payloads.media import media_mark, without_media
from oodguard._trace.payloads.messages import text_of, visible_text
from oodguard._trace.payloads.passages import read_passages

Attributes = Mapping[str, Any]

SESSION = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "langsmith.metadata.thread_id",
    "langsmith.metadata.session_id",
    "traceloop.association.properties.session_id",
)
USER = (
    "user.id",
    "enduser.id",
    "langfuse.user.id",
    "langsmith.metadata.user_id",
    "llm.user",
    "traceloop.association.properties.user_id",
)
_TOKENS = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "gen_ai.usage.details.thoughts_tokens",
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "ai.usage.reasoningTokens",
    ),
}
_MODEL = (
    "gen_ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
    "gen_ai.request.model",
)
_KIND = (
    "openinference.span.kind",
    "langfuse.observation.type",
    "langsmith.span.kind",  # It gives a prompt template the operation `chat` too.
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
    "generate_content_stream",
    "anthropic_messages",
)
_CONTENT = (
    "gen_ai.input.messages",
    "gen_ai.prompt",
    "gen_ai.prompt.0.content",
    "llm.input_messages.0.message.role",
    "gen_ai.request.model",
)
_BEDROCK_BLOCKS = frozenset(
    {"text", "image", "document", "guardContent", "reasoningContent", "toolUse", "toolResult"}
)
_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
_COST = (
    *("gen_ai.usage.cost", "gen_ai.cost.total_cost", "llm.cost.total"),
    *("litellm.cost.total", "operation.cost"),
)
_SUPPLYING = {
    "execute_tool": "tool",
    "tool": "tool",
    "retrieval": "retriever",
    "retriever": "retriever",
    "reranker": "reranker",
}
_OUTPUT = ("output.value", "langfuse.observation.output", "traceloop.entity.output")
_NO_PROMPT_HINT = (
    "Turn on content capture in the tracer (OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, "
    "TRACELOOP_TRACE_CONTENT or OPENINFERENCE_HIDE_INPUTS), with the content on spans."
)


def is_model_call(attributes: Attributes) -> bool:
    """Agents, chains, tools and embeddings carry much the same attributes, and are not calls."""
    if kind := first_text(attributes, *_KIND):
        # LiteLLM gives the name of its function, and its proxy calls the async ones: `acompletion`.
        return kind.lower() in _GENERATING or kind.removeprefix("a") in _GENERATING
    return first(attributes, *_CONTENT) is not None


def supplied(attributes: Attributes, span_name: str) -> dict[str, Any] | None:
    """What a tool's or a retriever's span says, by the fields of a Step. None for any other."""
    stated = first_text(attributes, *_KIND, "traceloop.span.kind").lower()
    kind = "tool" if "ai.toolCall.name" in attributes else _SUPPLYING.get(stated)
    if kind is None:
        return None
    output = first(attributes, *_OUTPUT, "gen_ai.completion")
    if kind != "tool":
        listed = "reranker.output_documents." if kind == "reranker" else "retrieval.documents."
        documents = [each.get("document.content") for each in _numbered(attributes, listed)]
        written = from_json(first(attributes, "gen_ai.retrieval.documents") or output)
        found = read_passages(documents or items(mapping(written).get("documents") or written))
        return {"kind": kind, "passages": tuple(each for each in found if each != "__REDACTED__")}
    name = first_text(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
    arguments = first(
        attributes,
        *("gen_ai.tool.call.arguments", "ai.toolCall.args"),
        *("input.value", "langfuse.observation.input"),
    )
    result = first(attributes, "gen_ai.tool.call.result", "ai.toolCall.result")
    return {
        "kind": kind,
        "name": name or span_name.removeprefix("execute_tool ").removesuffix(".tool"),
        "call_id": first_text(
            attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id"
        ),
        "arguments": arguments_text(as_json(arguments)),
        "result": without_media(as_json(output if result is None else result)),
    }


def logged_call(attributes: Attributes, **span_fields: Any) -> LoggedCall:
    finish = from_json(first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    stated = token_counts(mapping(attributes.get("langfuse.observation.usage_details")))
    priced = mapping(attributes.get("langfuse.observation.cost_details"))
    system = from_json(attributes.get("gen_ai.system_instructions"))
    return LoggedCall(
        request=_request(attributes),
        reply=_reply(attributes),
        no_prompt_hint=_NO_PROMPT_HINT,
        system=visible_text(system) or visible_text([text_of(mapping(m)) for m in items(system)]),
        model=first_text(attributes, *_MODEL),
        finish_reason=next(iter(items(finish)), finish),
        usage={name: stated[name] or first(attributes, *names) for name, names in _TOKENS.items()},
        cost=first(attributes, *_COST) or priced.get("total"),
        tools=_tools(attributes),
        response_id=first(attributes, "gen_ai.response.id", "ai.response.id"),
        **span_fields,
    )


def event_content(events: Iterable[tuple[str, Attributes]]) -> dict[str, Any]:
    """The attributes that a span's events stand for. Until 1.36, each message was an event."""
    found: dict[str, Any] = {}
    asked, replied = [], []
    for name, attributes in events:
        if role := _MESSAGE_EVENTS.get(name):
            calls = from_json(attributes.get("tool_calls"))
            message = {"role": role, "content": attributes.get("content"), "tool_calls": calls}
            asked.append(_with_blocks(message | {"tool_call_id": attributes.get("id")}))
        elif name == "gen_ai.choice" and "message" in attributes:
            reply = {"role": "assistant", "content": attributes["message"]}
            replied.append(_with_blocks({**attributes, **reply}))
        else:
            found |= attributes
    messages = {"gen_ai.input.messages": asked, "gen_ai.output.messages": replied}
    return {name: each for name, each in messages.items() if each} | found


def _request(attributes: Attributes) -> object:
    return (
        attributes.get("gen_ai.input.messages")
        or [
            _with_blocks(each) | {"tool_calls": _numbered(each, "tool_calls.")}
            for each in _numbered(attributes, "gen_ai.prompt.")
        ]
        or [_openinference(each) for each in _numbered(attributes, "llm.input_messages.")]
        or attributes.get("ai.prompt.messages")
        or first(attributes, "gen_ai.prompt", "langfuse.observation.input", "input.value")
    )


def _tools(attributes: Attributes) -> object:
    return (
        first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools")
        or [each.get("tool.json_schema") for each in _numbered(attributes, "llm.tools.")]
        or _numbered(attributes, "llm.request.functions.")
    )


def _reply(attributes: Attributes) -> object:
    if messages := attributes.get("gen_ai.output.messages"):
        return list(items(from_json(messages))[:1]) or messages  # The others are other choices.
    if completions := _numbered(attributes, "gen_ai.completion."):
        return _openllmetry(completions)
    if "ai.response.finishReason" in attributes:
        return _vercel(attributes)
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
    """A list of content blocks may be written as JSON in a string."""
    blocks = from_json(message.get("content"))
    typed = items(blocks) and all(map(_is_block, map(mapping, blocks)))
    return {"role": "user"} | message | ({"content": blocks} if typed else {})


def _is_block(value: Attributes) -> bool:
    is_bedrocks = len(value) == 1 and value.keys() < _BEDROCK_BLOCKS
    return is_bedrocks or bool(text(value.get("type")) or media_mark(value))


def _openllmetry(completions: list[dict[str, Any]]) -> dict[str, Any]:
    """Anthropic's reasoning is a completion of its own, with the role `thinking`."""
    thoughts = [text(each.get("content")) for each in completions if each.get("role") == "thinking"]
    answer = next((each for each in completions if each.get("role") != "thinking"), {})
    return _with_blocks(answer) | {
        "role": "assistant",
        "thinking": "\n\n".join(thoughts),
        "tool_calls": _numbered(answer, "tool_calls."),
    }


def _vercel(attributes: Attributes) -> dict[str, Any]:
    calls = map(mapping, items(from_json(attributes.get("ai.response.toolCalls"))))
    return {
        "role": "assistant",
        "content": first(attributes, "ai.response.text", "ai.response.object"),
        "reasoning": attributes.get("ai.response.reasoning"),
        "tool_calls": [{**call, "name": call.get("toolName")} for call in calls],
    }


def _openinference(flat: dict[str, Any]) -> dict[str, Any]:
    blocks = [
        {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
        for part in _numbered(flat, "message.contents.")
    ]
    content = flat.get("message.content")
    if content is not None and not visible_text(blocks):
        written = from_json(content)
        is_media = any(map(media_mark, items(written)))
        blocks += written if is_media else [{"type": "text", "text": content}]
    return {
        "role": flat.get("message.role") or "assistant",
        "content": blocks,
        "name": flat.get("message.name"),
        "tool_call_id": flat.get("message.tool_call_id"),
        "tool_calls": [
            {
                "id": call.get("tool_call.id"),
                "name": call.get("tool_call.function.name"),
                "arguments": call.get("tool_call.function.arguments"),
            }
            for call in _numbered(flat, "message.tool_calls.")
        ],
    }
