"""The content of a message: a string, or a list of blocks.

Wrappers and tracers pass a provider's blocks on as they are, so one reader knows them all.
"""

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
    {"thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content"}
)
_CALLS = frozenset(
    {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call"}
    | {"mcp_approval_request"}
)
# The Responses API's own tools that the application runs. They have no name but their type.
_BUILT_IN_CALLS = frozenset({"computer_call", "shell_call", "local_shell_call", "apply_patch_call"})
_NESTED_CALLS = ("toolUse", "functionCall", "function_call")
BLOCK_TYPES = (_TEXT | _REASONING | _CALLS | _BUILT_IN_CALLS) - {""}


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
    if text(block.get("type")) in _TEXT and block.get("thought") is not True:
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
    if kind == "message" and text(block.get("phase")) != "commentary":
        return [(draft.answer, visible_text(block.get("content")))]
    if kind in _BUILT_IN_CALLS and with_calls:
        draft.add_call(kind.removesuffix("_call"), first(block, "action", "actions", "operation"))
    call = block if kind in _CALLS else fields_of(first(block, *_NESTED_CALLS))
    if with_calls and (name := first_text(call, "name", "toolName")):
        draft.add_call(name, first(call, "arguments", "input", "args"))
    # A picture for an answer is no empty answer.
    draft.unread |= kind == "image_generation_call" or bool(media_mark(value))
    return []


def _reasoning_text(block: Fields) -> str:
    if (nested := first(block, "reasoningContent", "reasoning_content")) is not None:
        inner = fields_of(nested)
        return text(nested) or text(dig(inner, "reasoningText", "text") or inner.get("text"))
    body = first(block, "thinking", "reasoning", "text", "content")
    # Mistral and Responses nest a list of parts, which OpenLLMetry writes as JSON.
    return _joined(from_json(body)) or text(body)


def _joined(parts: object) -> str:
    return "\n\n".join(filter(None, (text(fields_of(part).get("text")) for part in items(parts))))
