"""A model on loopback that speaks three APIs, and remembers what each trace must say.

Offered the tool `stock`, it calls it once for each question. Then, or without it, it answers.
"""

import json
from itertools import count
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.sdk.support import Server

NAME = "loopback-1"
TOOL, ARGUMENTS, RESULT = "stock", '{"item": "pens"}', "6 boxes of 7 pens"
PLAN, THOUGHT = "The stock will tell.", "Six boxes of seven make 42."
ANSWER = "There are 42 pens."
FORM = '{"count": 42}'
"""The answer where the request asks for JSON."""
TOKENS = 11, 23
REFUSED = "Break down."
"""Said by the user, or returned by the tool, this gets a 400."""


class Said(NamedTuple):
    """One call, as the model saw it or as a trace tells it."""

    prompt: str
    reasoning: str | None
    answer: str | None
    tool_calls: tuple[tuple[str, str], ...]
    results: tuple[str, ...]
    """Those of tools, in the history."""

    @classmethod
    def by(cls, trace):
        calls = tuple((call["name"], call["arguments"]) for call in trace.tool_calls)
        results = tuple(each["content"] for each in trace.history if each["role"] == "tool")
        return cls(trace.prompt, trace.reasoning, trace.answer, calls, results)


class Model(Server):
    """`url` is the base for anthropic's client, and `url + "/v1"` for openai's."""

    def __init__(self):
        super().__init__()
        self.respond = self._reply
        self.start_again()

    def start_again(self):
        self.calls = []
        self.ids = []
        self._kept = {}
        self._numbers = count(1)

    def _reply(self, path, request):
        earlier = request.get("previous_response_id") or _thread_of(request)
        turns = [*self._kept.get(earlier, ()), *_turns(request.get("messages") or request["input"])]
        prompt = [text for role, text in turns if role == "user"][-1]
        if turns[-1][1] == REFUSED:
            return 400, {"error": {"type": "invalid_request_error", "message": "No."}}
        results = tuple(text for role, text in turns if role == "tool")
        if TOOL in json.dumps(request.get("tools")) and turns[-1][0] == "user":
            said = Said(prompt, PLAN, "", ((TOOL, ARGUMENTS),), results)
        else:
            answer = FORM if "json_schema" in json.dumps(request) else ANSWER
            said = Said(prompt, THOUGHT, answer, (), results)
        api = _APIS.get(urlsplit(path).path.rpartition("/")[2], _messages)
        body, events = api(said, next(self._numbers))
        self.calls.append(said)
        self.ids.append(body["id"])
        self._kept[body["id"]] = turns
        if not request.get("stream"):
            return 200, body
        named = ((f"event: {each['type']}\n" if "type" in each else "", each) for each in events)
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in named)
        return 200, stream.encode(), {"Content-Type": "text/event-stream"}


def _thread_of(request):
    return request.get("thread", {}).get("previous_message_id")


def _turns(messages):
    for message in [{"role": "user", "content": messages}] if type(messages) is str else messages:
        content = message.get("content")
        if message.get("type") == "function_call_output":
            yield "tool", _text(message["output"])
        elif type(content) is list and content and content[0].get("type") == "tool_result":
            yield from (("tool", _text(block["content"])) for block in content)
        else:
            yield message.get("role"), _text(content)


def _text(content):
    return content if type(content) is str else "".join(b.get("text", "") for b in content or ())


def _pieces(text):
    return [text[at : at + 9] for at in range(0, len(text), 9)]


def _chat(said, number):
    head = {"id": f"chatcmpl-{number}", "created": 1790000000, "model": NAME}
    usage = {
        "prompt_tokens": TOKENS[0],
        "completion_tokens": TOKENS[1],
        "total_tokens": sum(TOKENS),
    }
    message = {"role": "assistant", "content": said.answer or None}
    message["reasoning_content"] = said.reasoning
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in _pieces(said.reasoning)]
    deltas += [{"content": piece} for piece in _pieces(said.answer)]
    for name, arguments in said.tool_calls:
        call = {"id": f"call_{number}", "type": "function"}
        message["tool_calls"] = [call | {"function": {"name": name, "arguments": arguments}}]
        parts = [call | {"function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in _pieces(arguments)]
        deltas += [{"tool_calls": [part | {"index": 0}]} for part in parts]
    ending = {"index": 0, "finish_reason": "tool_calls" if said.tool_calls else "stop"}
    choices = [*({"index": 0, "delta": delta} for delta in deltas), ending | {"delta": {}}]
    events = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
    body = {"object": "chat.completion", "choices": [ending | {"message": message}], "usage": usage}
    return head | body, [head | {"object": "chat.completion.chunk"} | each for each in events]


def _responses(said, number):
    summary = {"type": "summary_text", "text": said.reasoning}
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [summary]}
    at = {"output_index": 0, "item_id": thought["id"], "summary_index": 0}
    events = [
        ("output_item.added", {"output_index": 0, "item": thought | {"summary": []}}),
        ("reasoning_summary_part.added", at | {"part": summary | {"text": ""}}),
        *(("reasoning_summary_text.delta", at | {"delta": p}) for p in _pieces(said.reasoning)),
        ("output_item.done", {"output_index": 0, "item": thought}),
    ]
    item = {"id": f"item_{number}", "status": "completed"}
    at = {"output_index": 1, "item_id": item["id"]}
    if said.tool_calls:
        item |= {"type": "function_call", "call_id": f"call_{number}"}
        item |= {"name": TOOL, "arguments": ARGUMENTS}
        events.append(("output_item.added", at | {"item": item | {"arguments": ""}}))
        events += [("function_call_arguments.delta", at | {"delta": p}) for p in _pieces(ARGUMENTS)]
    else:
        text = {"type": "output_text", "text": said.answer, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [text]}
        at |= {"content_index": 0, "logprobs": []}
        events.append(("output_item.added", at | {"item": item | {"content": []}}))
        events.append(("content_part.added", at | {"part": text | {"text": ""}}))
        events += [("output_text.delta", at | {"delta": piece}) for piece in _pieces(said.answer)]
    usage = {"input_tokens": TOKENS[0], "output_tokens": TOKENS[1], "total_tokens": sum(TOKENS)}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 7}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1790000000, "model": NAME}
    body = head | {"status": "completed", "output": [thought, item], "usage": usage}
    events.insert(0, ("created", {"response": head | {"status": "in_progress", "output": []}}))
    events += [("output_item.done", at | {"item": item}), ("completed", {"response": body})]
    return body, [
        {"type": f"response.{kind}", "sequence_number": place} | event
        for place, (kind, event) in enumerate(events)
    ]


def _messages(said, number):
    thought = {"type": "thinking", "thinking": said.reasoning, "signature": "signed"}
    parts = [(thought, {"thinking": ""}, "thinking_delta", "thinking", said.reasoning)]
    if said.tool_calls:
        use = {"type": "tool_use", "id": f"call_{number}", "name": TOOL}
        use["input"] = json.loads(ARGUMENTS)
        parts.append((use, {"input": {}}, "input_json_delta", "partial_json", ARGUMENTS))
    else:
        text = {"type": "text", "text": said.answer}
        parts.append((text, {"text": ""}, "text_delta", "text", said.answer))
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": NAME}
    usage = {"input_tokens": TOKENS[0], "output_tokens": TOKENS[1]}
    opening = head | {"content": [], "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, (block, empty, kind, field, whole) in enumerate(parts):
        steps = [("start", {"content_block": block | empty})]
        steps += [("delta", {"delta": {"type": kind, field: piece}}) for piece in _pieces(whole)]
        steps.append(("stop", {}))
        events += [{"type": f"content_block_{step}", "index": index} | rest for step, rest in steps]
    ending = {"stop_reason": "tool_use" if said.tool_calls else "end_turn"}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": TOKENS[1]}})
    events.append({"type": "message_stop"})
    return head | ending | {"content": [part[0] for part in parts], "usage": usage}, events


_APIS = {"completions": _chat, "responses": _responses}
