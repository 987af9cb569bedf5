"""Pydantic Logfire, where it does not write GenAI's messages, and pydantic-ai's first format."""

from collections.abc import Callable
from typing import Any

from oodguard._ingest.otlp.conventions import genai
from oodguard._ingest.otlp.conventions.convention import Convention, inside
from oodguard._ingest.otlp.wire import Attributes
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import from_json, items, text

_TYPE = "logfire.span_type"


def _kind(attributes: Attributes) -> str | None:
    if attributes.get(_TYPE) == "pending_span":  # A copy, sent when the span starts.
        return "pending"
    is_function = attributes.get("logfire.msg_template") == "Function: {name}"
    return "tool" if is_function else None


def _own(name: str, *beside: str) -> Callable[[Attributes], object]:
    """Its names are plain words, which mean something else in other tracers' spans."""
    needed = (_TYPE, *beside)
    return lambda attributes: attributes.get(name) if all(n in attributes for n in needed) else None


def _events(attributes: Attributes) -> tuple[list[Any], list[Any]]:
    """The request's messages and the reply's. With no choice, the assistant's last are that."""
    listed = map(mapping, items(from_json(attributes.get("events"))))
    named = [(text(each.get("event.name")), each) for each in listed]
    found = genai.event_content(each for each in named if each[0] != "gen_ai.unknown")
    asked, replied = [*items(found.get(genai.INPUT))], [*items(found.get(genai.OUTPUT))]
    if not replied:
        while asked and mapping(asked[-1]).get("role") == "assistant":
            replied.insert(0, asked.pop())
        for _, event in reversed(named if replied else []):
            if event.get("role") != "assistant":
                break
            if mapping(event.get("data")).get("type") == "reasoning":
                replied.insert(0, {"role": "assistant", "content": [event["data"]]})
    return asked, replied


def _request(attributes: Attributes) -> object:
    body = mapping(attributes.get("request_data"))
    return body if body.keys() & {"messages", "prompt", "input"} else None


def _reply(attributes: Attributes) -> object:
    data = mapping(attributes.get("response_data"))
    if message := mapping(data.get("message")):
        return {"role": "assistant", "usage": data.get("usage"), **message}
    return data.get("combined_chunk_content") or data.get("text")


def _stream_seconds(attributes: Attributes) -> object:
    return attributes.get("duration", 0) if attributes.get(_TYPE) == "log" else None


LOGFIRE = Convention(
    name="Logfire",
    kind=(_kind,),
    request=(_request, lambda attributes: _events(attributes)[0]),
    reply=(_own("response", "response_id"), _reply, lambda attributes: _events(attributes)[1]),
    input=(_own("input"),),
    output=(_own("output"),),
    model=(inside("request_data", "model"),),
    session=(_own("group_id", "agent_trace_id"),),
    tool_name=(_own("name"),),
    stream_seconds=(_stream_seconds,),
)
