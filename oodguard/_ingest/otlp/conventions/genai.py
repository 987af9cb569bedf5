"""OpenTelemetry's own convention, with the names that LiteLLM and pydantic-ai add to it."""

from collections.abc import Iterable
from typing import Any

from oodguard._ingest.otlp.conventions.convention import Convention, with_blocks
from oodguard._ingest.otlp.wire import Attributes
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import count, first, from_json, items
from oodguard._trace.payloads.messages import text_of, visible_text

INPUT, OUTPUT, CHOICE = "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.choice"
MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")
}


def event_content(events: Iterable[tuple[str, Attributes]]) -> dict[str, Any]:
    """The attributes that events stand for. Until 1.36, each message was an event."""
    found: dict[str, Any] = {}
    asked, replied = [], []
    for name, said in events:
        if role := MESSAGE_EVENTS.get(name):
            asked.append(_message(said, role) | {"tool_call_id": said.get("id")})
        elif name != CHOICE:
            found |= said
        elif not count(said.get("index")):  # A stream may have one for each piece, then the whole.
            replied = [_choice(said)]
    return {name: each for name, each in ((INPUT, asked), (OUTPUT, replied)) if each} | found


def _message(said: Attributes, role: str) -> dict[str, Any]:
    content = said.get("content")
    if isinstance(content, dict) and "parts" in content:  # Google's, with its own role.
        return {"role": role} | content
    calls = from_json(said.get("tool_calls"))
    return with_blocks({**said, "role": role, "tool_calls": calls})


def _choice(said: Attributes) -> dict[str, Any]:
    given = said.get("message")
    inner = mapping(given)
    if not (isinstance(given, dict) or "role" in inner):
        inner = {} if given is None else {"content": given}
    return _message({**said, **inner}, "assistant")


def _reply(attributes: Attributes) -> object:
    messages = attributes.get(OUTPUT)
    return [*items(from_json(messages))[:1]] or messages  # The others are other choices.


def _system(attributes: Attributes) -> str:
    if not (system := from_json(attributes.get("gen_ai.system_instructions"))):
        return ""
    return visible_text(system) or visible_text([text_of(mapping(m)) for m in items(system)])


def _finish_reason(attributes: Attributes) -> object:
    reasons = from_json(first(attributes, "gen_ai.response.finish_reasons"))
    return next(iter(items(reasons)), reasons)


GENAI = Convention(
    name="GenAI",
    kind=("gen_ai.operation.name", "llm.request.type"),
    request=(INPUT,),
    reply=(_reply,),
    input=("gen_ai.tool.call.arguments", "gen_ai.prompt", "tool_arguments"),
    output=("gen_ai.tool.call.result", "gen_ai.completion", "tool_response"),
    system=(_system,),
    tools=("gen_ai.tool.definitions",),
    model=("gen_ai.response.model", "llm.model_name", "gen_ai.request.model"),
    finish_reason=(_finish_reason,),
    response_id=("gen_ai.response.id",),
    input_tokens=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    output_tokens=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    reasoning_tokens=(
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "gen_ai.usage.details.thoughts_tokens",
    ),
    total_tokens=("gen_ai.usage.total_tokens",),
    cost=("gen_ai.usage.cost", "gen_ai.cost.total_cost", "litellm.cost.total", "operation.cost"),
    session=("gen_ai.conversation.id", "session.id"),
    user=("user.id", "enduser.id"),
    tool_name=("gen_ai.tool.name",),
    tool_call_id=("gen_ai.tool.call.id",),
    documents=("gen_ai.retrieval.documents",),
)
