"""What a convention declares, and the spellings that several share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from oodguard._ingest.otlp.wire import Attributes
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import from_json, items, text
from oodguard._trace.payloads.media import media_mark

Where = tuple[str | Callable[[Attributes], object], ...]
"""The places where a fact may stand, best first: an attribute's name, or a function of them all."""

_BEDROCK_BLOCKS = frozenset(
    {"text", "image", "document", "guardContent", "reasoningContent", "toolUse", "toolResult"}
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Convention:
    name: str
    kind: Where = ()
    """Its own word for what the span does, such as `llm` or `tool`."""
    request: Where = ()
    reply: Where = ()
    """What only a model's span has, in any shape that the payload readers know."""
    input: Where = ()
    output: Where = ()
    """What any span has: of a tool its arguments and result, of a model its request and reply."""
    flattened: str | None = None
    """Starts the names of a request's messages, where each takes attributes of its own."""
    system: Where = ()
    tools: Where = ()
    model: Where = ()
    finish_reason: Where = ()
    response_id: Where = ()
    input_tokens: Where = ()
    output_tokens: Where = ()
    reasoning_tokens: Where = ()
    total_tokens: Where = ()
    """Shows whether the output's tokens include the reasoning's."""
    cost: Where = ()
    session: Where = ()
    user: Where = ()
    tool_name: Where = ()
    tool_call_id: Where = ()
    documents: Where = ()
    stream_seconds: Where = ()
    """Stated by a record that is written when a stream ends, after the span of its request."""


def inside(name: str, *path: str) -> Callable[[Attributes], object]:
    """A field of the object that an attribute holds, perhaps as JSON."""

    def read(attributes: Attributes) -> object:
        value = attributes.get(name)
        for key in path:
            value = None if value is None else mapping(value).get(key)
        return value

    return read


def numbered(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into attributes named PREFIX.N.FIELD.

    >>> numbered({"m.10.role": "tool", "m.9.role": "user", "other": 1}, "m.")
    [{'role': 'user'}, {'role': 'tool'}]
    """
    found: dict[int, dict[str, Any]] = {}
    for name in [name for name in attributes if name.startswith(prefix)]:
        number, _, rest = name.removeprefix(prefix).partition(".")
        if number.isdecimal() and len(number) < 10:
            found.setdefault(int(number), {})[rest] = attributes[name]
    return [found[number] for number in sorted(found)]


def with_blocks(message: Mapping[str, Any]) -> dict[str, Any]:
    """A list of content blocks may be written as JSON in a string."""
    blocks = from_json(message.get("content"))
    typed = items(blocks) and all(map(_is_block, map(mapping, blocks)))
    return {"role": "user", **message} | ({"content": blocks} if typed else {})


def _is_block(value: Attributes) -> bool:
    is_bedrocks = len(value) == 1 and value.keys() < _BEDROCK_BLOCKS
    return is_bedrocks or bool(text(value.get("type")) or media_mark(value))
