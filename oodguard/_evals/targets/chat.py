"""A call as the messages and tools of a request, which must be valid however it was logged."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oodguard._evals.targets.calls import TargetCall, arguments_of, json_object, tool_name
from oodguard._trace.history import Message, ToolCall

Json = dict[str, Any]

ANSWER_NOW = "Now give only the final answer, with no further reasoning."
_NO_OPENING = "[start of the conversation]"
_NO_RESULT = "[no result was recorded]"
# What both OpenAI and Anthropic take as the id of a tool call.
_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def system_of(call: TargetCall) -> str | None:
    return "\n\n".join(filter(None, (call.system, *call.passages))) or None


def turns(call: TargetCall) -> list[Message]:
    """Given reasoning is an earlier turn: few servers let a reply's own start be written for it."""
    at_once = call.reasoning == "" and not call.after
    prompt = f"{call.prompt}\n\n{ANSWER_NOW}" if at_once else call.prompt
    said: list[Message] = [*call.before, {"role": "user", "content": prompt}, *call.after]
    if call.reasoning:
        said.append({"role": "assistant", "content": call.reasoning})
    if call.reasoning is not None and not at_once:
        said.append({"role": "user", "content": ANSWER_NOW})
    return [*paired(said)] if len(said) > 1 else said


def paired(messages: Sequence[Message]) -> Iterator[Message]:
    """Each tool call gets an id of its own, and its result straight after it, as APIs demand.

    A result with no call, as at the start of a history that was cut, becomes the user's words.
    """
    used: set[str] = set()
    waiting: list[tuple[str | None, str]] = []
    strays: list[Message] = []
    for message in (*messages, None):
        if message and message["role"] == "tool" and waiting:
            logged = [given for given, _ in waiting]
            named = message.get("tool_call_id")
            _, call_id = waiting.pop(logged.index(named) if named in logged else 0)
            yield {**message, "tool_call_id": call_id}
        elif message and message["role"] == "tool":
            result = f"Result of {message.get('name') or 'a tool'}: {message['content']}"
            strays.append({"role": "user", "content": result})
        else:
            for _, call_id in waiting:
                yield {"role": "tool", "content": _NO_RESULT, "tool_call_id": call_id}
            yield from strays
            given = message.get("tool_calls", ()) if message else ()
            waiting, strays = [(each.get("id"), _unused_id(each, used)) for each in given], []
            if message and given:
                calls = zip(given, waiting, strict=True)
                yield {**message, "tool_calls": [{**each, "id": new} for each, (_, new) in calls]}
            elif message and message["content"].strip():
                yield message


def _unused_id(call: ToolCall, used: set[str]) -> str:
    call_id, number = call.get("id", ""), len(used)
    while call_id in used or not _VALID_ID.fullmatch(call_id):
        call_id, number = f"call{number:05}", number + 1  # Mistral takes just nine characters.
    used.add(call_id)
    return call_id


def openai_messages(call: TargetCall) -> list[Json]:
    system = [{"role": "system", "content": text}] if (text := system_of(call)) else []
    return [*system, *map(openai_message, turns(call))]


def openai_message(turn: Message) -> Json:
    message: Json = {"role": turn["role"], "content": turn["content"]}
    if turn["role"] == "tool":
        message["tool_call_id"] = turn["tool_call_id"]
    elif calls := turn.get("tool_calls"):
        message["tool_calls"] = [
            {
                "id": each["id"],
                "type": "function",
                "function": {
                    "name": tool_name(each["name"]),
                    "arguments": json.dumps(arguments_of(each["arguments"]), ensure_ascii=False),
                },
            }
            for each in calls
        ]
    return message


def openai_tools(call: TargetCall) -> list[Json]:
    return [{"type": "function", "function": each} for each in _tools(call.tools, "parameters")]


def responses_items(call: TargetCall) -> list[Json]:
    """A tool call and its result are items of their own."""
    items: list[Json] = []
    for message in map(openai_message, turns(call)):
        if message["role"] == "tool":
            result = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **result})
        elif message["content"]:
            items.append({"role": message["role"], "content": message["content"]})
        calls = message.get("tool_calls", ())
        items += ({"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls)
    return items


def responses_tools(call: TargetCall) -> list[Json]:
    """Not strict, as in chat completions: that mode takes only some schemas."""
    tools = _tools(call.tools, "parameters")
    return [{"type": "function", **each, "strict": False} for each in tools]


def anthropic_messages(call: TargetCall) -> list[Json]:
    """Results are blocks of a user's message, and those of one turn share it. A user begins."""
    messages: list[Json] = []
    for turn in turns(call):
        role = "assistant" if turn["role"] == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(turn)
    if messages and messages[0]["role"] == "assistant":
        messages.insert(0, {"role": "user", "content": [{"type": "text", "text": _NO_OPENING}]})
    for message in messages:
        if [block["type"] for block in message["content"]] == ["text"]:
            message["content"] = message["content"][0]["text"]
    return messages


def anthropic_tools(call: TargetCall) -> list[Json]:
    return _tools(call.tools, "input_schema")


def _blocks(turn: Message) -> Iterator[Json]:
    if turn["role"] == "tool":
        result = {"tool_use_id": turn["tool_call_id"], "content": turn["content"]}
        yield {"type": "tool_result", **result, "is_error": turn.get("error", False)}
    elif turn["content"].strip():
        yield {"type": "text", "text": turn["content"]}
    for each in turn.get("tool_calls", ()):
        use = {"name": tool_name(each["name"]), "input": arguments_of(each["arguments"])}
        yield {"type": "tool_use", "id": each["id"], **use}


def _tools(tools: Sequence[Mapping[str, str]], schema_key: str) -> list[Json]:
    """Each as a function, whose schema is an object even where none was logged."""
    by_name = {tool_name(tool["name"]): tool for tool in tools}
    return [
        {"name": name}
        | ({"description": tool["description"]} if tool.get("description") else {})
        | {schema_key: _schema(tool.get("parameters", ""))}
        for name, tool in by_name.items()
    ]


def _schema(text: str) -> Json:
    return {"properties": {}} | (json_object(text) or {}) | {"type": "object"}


def texts_of(call: TargetCall) -> list[str]:
    """All that the model reads."""
    said = turns(call)
    arguments = (each["arguments"] for turn in said for each in turn.get("tool_calls", ()))
    tools = (text for tool in call.tools for text in tool.values())
    return [system_of(call) or "", *(turn["content"] for turn in said), *arguments, *tools]
