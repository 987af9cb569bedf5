"""One chat message, in any provider's or framework's spelling."""

from oodguard._trace.payloads.content import read_content, visible_text
from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, fields_of, first, first_text, is_a, items, text

_ROLES = {
    name: role
    for role, names in {
        "user": "user human humanmessage humanmessagechunk",
        "system": "system developer systemmessage",
        "assistant": "assistant model ai gpt bot chatbot aimessage aimessagechunk",
        "tool": "tool function toolmessage functionmessage function_call_output",
    }.items()
    for name in names.split()
}


def message_of(value: object) -> Fields:
    """A message's fields, from inside LangChain's two wrappers or a (role, text) pair."""
    if is_a(value, (tuple, list)):
        is_pair = len(value) == 2 and text(value[0]).lower() in _ROLES
        return {"role": value[0], "content": value[1]} if is_pair else {}
    fields = fields_of(value)
    if fields.get("lc") is not None and is_a(inner := fields.get("kwargs"), dict):
        path = items(fields.get("id"))
        return {"type": path[-1] if path else None} | inner
    if is_a(inner := fields.get("data"), dict) and "content" in inner:
        return {"type": fields.get("type")} | inner
    return fields


def role_of(message: Fields) -> str | None:
    """user, system, assistant or tool. None for what is not a message."""
    return _ROLES.get(first_text(message, "role", "from", "type").strip().lower())


def content_of(message: Fields) -> object:
    return first(message, "content", "parts", "value", "text")


def text_of(message: Fields) -> str:
    return visible_text(content_of(message))


def read_message(message: Fields, draft: Draft) -> None:
    """Add an assistant's message, or one streamed piece of it."""
    draft.reasoning.add(first_text(message, "reasoning_content", "reasoning", "thinking"))
    calls = message.get("tool_calls")
    read_content(content_of(message), draft, with_calls=not items(calls))
    draft.answer.add(message.get("refusal"))
    draft.unread |= message.get("audio") is not None or bool(items(message.get("images")))
    if (copies := first(message, "reasoning_details", "thinking_blocks")) is not None:
        _read_reasoning_copies(copies, draft)
    if calls is not None:
        for call in map(fields_of, items(calls)):
            read_call(
                fields_of(first(call, "function", "custom") or call), call.get("index"), draft
            )
    elif call := message.get("function_call"):
        read_call(fields_of(call), 0, draft)


def read_call(call: Fields, index: object, draft: Draft) -> None:
    """Add a tool call. In a stream, only its first piece has the name."""
    arguments = first(call, "arguments", "args", "input")
    if name := text(call.get("name")):
        draft.add_call(name, arguments, index)
    else:
        draft.add_arguments(index, arguments)


def _read_reasoning_copies(copies: object, draft: Draft) -> None:
    """OpenRouter's `reasoning_details` and LiteLLM's `thinking_blocks`."""
    for position, copy in enumerate(map(fields_of, items(copies))):
        draft.reasoned = True
        draft.summarised |= text(copy.get("type")) == "reasoning.summary"
        if position:
            draft.reasoning_copy.end_block()
        draft.reasoning_copy.add(first_text(copy, "text", "summary", "thinking"))
