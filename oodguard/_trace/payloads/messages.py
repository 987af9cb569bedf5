"""One chat message and its content, in any provider's or framework's spelling.

Wrappers and tracers pass a provider's blocks on as they are, so one reader knows them all.
"""

from collections.abc import Sequence

from oodguard._trace.payloads.draft import Draft, Passage
from oodguard._trace.payloads.fields import (
    Fields,
    dig,
    fields_of,
    first,
    first_text,
    from_json,
    is_a,
    is_list,
    items,
    text,
)
from oodguard._trace.payloads.media import media_mark

_TEXT = frozenset({"", "text", "input_text", "output_text", "text_delta", "refusal"})
_REASONING = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content", "thought"}
)
_CALLS = frozenset(
    {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call"}
    | {"mcp_approval_request"}
)
# The Responses API's own tools that the application runs. They have no name but their type.
_BUILT_IN_CALLS = frozenset({"computer_call", "shell_call", "local_shell_call", "apply_patch_call"})
_NESTED_CALLS = ("toolUse", "functionCall", "function_call")
BLOCK_TYPES = (_TEXT | _REASONING | _CALLS | _BUILT_IN_CALLS) - {""}

_ROLES = {
    name: role
    for role, names in {
        "user": "user human humanmessage humanmessagechunk user_input",
        "system": "system developer systemmessage system_input",
        "assistant": "assistant model ai gpt bot chatbot aimessage aimessagechunk model_output",
        "tool": "tool function toolmessage functionmessage function_call_output",
    }.items()
    for name in names.split()
}
SPEAKER_NAMES = ("role", "from", "speaker")
# As a `type`, these would be an application's own things, and no messages.
_SPEAKERS = _ROLES | {
    name: role
    for role, names in {
        "user": "customer client caller visitor prompter",
        "assistant": "agent llm chatgpt claude gemini",
        "tool": "ipython environment",
    }.items()
    for name in names.split()
}


def visible_text(content: object) -> str:
    """The text blocks alone: no reasoning, tool results or media."""
    if is_a(content, str):
        return text(content)
    pieces = (
        text(block) or _block_text(fields_of(block))
        for block in (items(content) if is_list(content) else [content])
    )
    return "\n\n".join(piece for piece in pieces if piece)


def read_content(content: object, draft: Draft, *, with_calls: bool = True) -> None:
    """Add a message's content. Its first blocks run on from the chunk before, if any."""
    if content is None or is_a(content, str):
        draft.answer.add(content)
        return
    draft.unread |= not is_list(content)
    begun: set[Passage] = set()
    for block in items(content):
        for passage, piece in _read_block(block, draft, with_calls):
            if piece:
                if passage in begun:
                    passage.end_block()
                begun.add(passage)
                passage.add(piece)


def _block_text(block: Fields) -> str:
    kind = text(block.get("type") or block.get("block_type"))  # The second is LlamaIndex's.
    if kind in _TEXT and block.get("thought") is not True:
        return first_text(block, "text", "content", "refusal") or _bedrock_text(block)
    return ""


def _bedrock_text(block: Fields) -> str:
    """Text that is marked for a guardrail, or that cites a document."""
    guarded = text(dig(block, "guardContent", "text", "text"))
    return guarded or _joined(dig(block, "citationsContent", "content"))


def _read_block(value: object, draft: Draft, with_calls: bool) -> list[tuple[Passage, str]]:
    if is_a(value, str):
        return [(draft.answer, value)]
    block = fields_of(value)
    kind = text(block.get("type"))
    if piece := _block_text(block):
        return [(draft.answer, piece)]
    if kind in _REASONING or block.get("thought") is True or block.get("reasoningContent"):
        draft.reasoned = True
        summary = _joined(block.get("summary"))
        return [(draft.reasoning, _reasoning_text(block)), (draft.summary, summary)]
    if kind == "model_output":
        draft.failed |= block.get("error") is not None
        draft.unread |= any(map(media_mark, items(block.get("content"))))
        return [(draft.answer, visible_text(block.get("content")))]
    if kind == "message" and text(block.get("phase")) != "commentary":
        return [(draft.answer, visible_text(block.get("content")))]
    if with_calls and (call := call_in(block)):
        draft.add_call(*call[:2])
    # A picture for an answer is no empty answer.
    draft.unread |= kind == "image_generation_call" or bool(media_mark(value))
    return []


def call_in(block: Fields) -> tuple[str, object, Fields] | None:
    """Of a block that calls a tool: the name, the arguments and the fields that hold its id."""
    kind = text(block.get("type"))
    if kind in _BUILT_IN_CALLS:
        return kind.removesuffix("_call"), first(block, "action", "actions", "operation"), block
    call = block if kind in _CALLS else fields_of(first(block, *_NESTED_CALLS))
    name = first_text(call, "name", "toolName")
    return (name, first(call, "arguments", "input", "args"), call) if name else None


def _reasoning_text(block: Fields) -> str:
    if (nested := first(block, "reasoningContent", "reasoning_content")) is not None:
        inner = fields_of(nested)
        return text(nested) or text(dig(inner, "reasoningText", "text") or inner.get("text"))
    body = first(block, "thinking", "reasoning", "text", "content")
    # Mistral and Responses nest a list of parts, which OpenLLMetry writes as JSON.
    return _joined(from_json(body)) or text(body)


def _joined(parts: object) -> str:
    return "\n\n".join(filter(None, (text(fields_of(part).get("text")) for part in items(parts))))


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
    if stated := first_text(message, *SPEAKER_NAMES):
        # A log may hold an enum as "MessageRole.USER".
        return _SPEAKERS.get(stated) or _SPEAKERS.get(stated.strip().lower().rpartition(".")[2])
    return _ROLES.get(text(message.get("type")).strip().lower())


def content_of(message: Fields) -> object:
    return first(message, "content", "parts", "value", "text", "blocks")


def parts_of(message: Fields) -> Sequence[object]:
    content = content_of(message)
    return items(content) if is_list(content) else [content]


def text_of(message: Fields) -> str:
    return visible_text(content_of(message))


def read_message(message: Fields, draft: Draft) -> None:
    """Add an assistant's message, or one streamed piece of it."""
    draft.reasoning.add(first_text(message, "reasoning_content", "reasoning", "thinking"))
    calls = message.get("tool_calls")
    if (extra := message.get("additional_kwargs")) is not None:  # A framework's own message.
        calls = calls or fields_of(extra).get("tool_calls")
        draft.reasoning_copy.add(first_text(fields_of(extra), "reasoning_content", "thinking"))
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
    if name := first_text(call, "name", "toolName"):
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
