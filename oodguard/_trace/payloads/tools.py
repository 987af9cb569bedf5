"""The tools of a request, in any provider's spelling: those on offer, their calls and results."""

from collections.abc import Iterator
from types import FunctionType, MethodType

from oodguard._trace.history import Message, ToolCall
from oodguard._trace.payloads.draft import arguments_text
from oodguard._trace.payloads.fields import (
    Fields,
    as_json,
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
from oodguard._trace.payloads.media import media_mark, without_media
from oodguard._trace.payloads.messages import call_in, content_of, parts_of, visible_text

_CALL_ID = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId")
_RESULTS = frozenset({"tool_result", "tool-result", "tool_call_response", "function_result"})
_NESTED_RESULTS = ("toolResult", "functionResponse", "function_response")
_FAILED = frozenset({"error", "failed", "error-text", "error-json"})
_SCHEMA = (
    *("parameters", "input_schema", "inputSchema"),
    *("parameters_json_schema", "parametersJsonSchema", "parameter_definitions"),
)


def read_tools(value: object) -> tuple[dict[str, str], ...]:
    """The tools on offer, from their definitions, their names or the functions themselves.

    >>> read_tools([{"type": "function", "function": {"name": "add", "parameters": {}}}, "echo"])
    ({'name': 'add', 'parameters': '{}'}, {'name': 'echo'})
    """
    return tuple(tool for each in items(value) for tool in _offered(each) if tool["name"])


def _offered(value: object) -> Iterator[dict[str, str]]:
    if is_a(value, (str, FunctionType, MethodType)):
        yield {"name": text(value) or getattr(value, "__name__", "")}
        return
    fields = fields_of(value)
    if declared := items(first(fields, "functionDeclarations", "function_declarations")):
        yield from read_tools(declared)
        return
    tool = fields_of(first(fields, "function", "custom", "toolSpec") or value)
    schema = first(tool, *_SCHEMA)
    stated = {
        "description": text(tool.get("description")),
        "parameters": as_json(fields_of(schema).get("json") or schema),
    }
    # A provider's own tool, such as its web search, has no name but its type.
    yield {"name": first_text(tool, "name", "type")} | {k: v for k, v in stated.items() if v}


def is_call_item(item: Fields) -> bool:
    """Whether a call stands by itself among the messages, as in the Responses API and ShareGPT."""
    return first_text(item, "from", "role") == "function_call" or call_in(item) is not None


def is_result_item(item: Fields) -> bool:
    kind = first_text(item, "type", "from", "role")
    return kind.endswith("_call_output") or kind == "observation" or kind in _RESULTS


def calls_in(message: Fields) -> list[ToolCall]:
    """Those that an assistant's message makes."""
    listed = items(message.get("tool_calls") or dig(message, "additional_kwargs", "tool_calls"))
    if first_text(message, "from", "role") == "function_call":
        written = from_json(content_of(message))
        listed = items(written) or [written]
    if listed:  # LangChain repeats these among the content.
        calls = (_listed_call(fields_of(call)) for call in listed)
        return [call for call in calls if call["name"]]
    blocks = (message, *(fields_of(part) for part in parts_of(message) if not is_a(part, str)))
    found = filter(None, map(call_in, blocks))
    return [_call(name, arguments, source) for name, arguments, source in found]


def _listed_call(call: Fields) -> ToolCall:
    function = fields_of(first(call, "function", "custom") or call)
    arguments = first(function, "arguments", "args", "input", "parameters")
    return _call(text(function.get("name")), arguments, call)


def _call(name: str, arguments: object, source: Fields) -> ToolCall:
    call: ToolCall = {"name": name, "arguments": arguments_text(as_json(arguments))}
    if call_id := first_text(source, *_CALL_ID, "id"):
        call["id"] = call_id
    return call


def results_in(message: Fields, *, whole: bool) -> list[Message]:
    """The results among a message's blocks. If there are none, a tool's `whole` message is one."""
    blocks = (_result_block(fields_of(part)) for part in parts_of(message))
    found = [_result(block, (*_CALL_ID, "id")) for block in blocks if block is not None]
    return [_result(message, _CALL_ID)] if whole and not found else found


def _result_block(block: Fields) -> Fields | None:
    if (nested := first(block, *_NESTED_RESULTS)) is not None:
        return fields_of(nested)
    return block if text(block.get("type")) in _RESULTS else None


def _result(block: Fields, id_names: tuple[str, ...]) -> Message:
    returned = first(block, "content", "parts", "output", "response", "result", "value", "text")
    inner = fields_of(returned)
    failed = (
        first(block, "is_error", "isError") is True
        or bool(block.get("error"))
        or text(block.get("status")) in _FAILED
        or text(inner.get("type")) in _FAILED
        # Gemini's way to say so, where the others have a flag.
        or (block.get("response") is not None and bool(inner.get("error")))
    )
    if inner.get("type") is not None and inner.get("value") is not None:  # Vercel's AI SDK.
        returned = inner.get("value")
    said = _returned_text(returned) or text(block.get("error"))
    result: Message = {"role": "tool", "content": without_media(said)}
    if name := first_text(block, "name", "tool_name", "toolName"):
        result["name"] = name
    if call_id := first_text(block, *id_names):
        result["tool_call_id"] = call_id
    if failed:
        result["error"] = True
    return result


def _returned_text(returned: object) -> str:
    """Blocks as their text and marks, and other data as JSON."""
    if not is_list(returned):
        is_screenshot = text(fields_of(returned).get("type")) == "computer_screenshot"
        return "[image]" if is_screenshot else media_mark(returned) or as_json(returned)
    pieces = [_block_text(block) for block in items(returned)]
    if not any(pieces):
        return as_json(list(items(returned)))
    blocks = zip(pieces, items(returned), strict=True)
    return "\n\n".join(piece or as_json(block) for piece, block in blocks)


def _block_text(value: object) -> str:
    block = fields_of(value)
    data = block.get("json") or dig(block, "document", "data")  # Bedrock's, and Cohere's.
    is_text = block.get("type") is not None or (type(value) is dict and len(value) == 1)
    return as_json(data) or media_mark(value) or (visible_text([value]) if is_text else "")
