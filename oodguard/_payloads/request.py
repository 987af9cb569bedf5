"""Finding the prompt in a request of any known shape."""

from collections.abc import Sequence
from typing import NamedTuple

from oodguard._payloads.content import visible_text
from oodguard._payloads.fields import (
    Fields,
    fields_of,
    first,
    first_text,
    from_json,
    is_list,
    items,
    text,
)
from oodguard._payloads.messages import content_of, message_of, role_of, text_of

_PROMPT = (
    "messages",
    "contents",
    "input",
    "prompt",
    "prompts",
    "conversations",
    "question",
    "query",
    "inputText",
    "inputs",
    "message",
    "kwargs",
    "args",
)
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_MODEL = ("model", "modelId", "model_id")


class Request(NamedTuple):
    """What a model was asked. A tuple, because one is built on every watched call."""

    prompt: str
    system: str | None = None
    model: str | None = None


def read_request(value: object) -> Request:
    """Read text, a message, a list of messages or parts, or a provider's request body.

    The prompt is the last user message that has text. Raises ValueError if there is none.

    >>> read_request({"model": "m", "messages": [("system", "Be brief."), ("user", "Why?")]})
    Request(prompt='Why?', system='Be brief.', model='m')
    """
    if isinstance(value, str):
        return Request(text(value))
    if type(value) is list and (usual := _read_usual(value)):
        return usual
    try:
        request = _read(value)
    except RecursionError:
        request = None
    if request is None:
        raise ValueError("the request has no user message with text")
    return request


def _read_usual(messages: list[object]) -> Request | None:
    """A short cut for the commonest request: OpenAI's messages, ending with the user's text."""
    system = None
    role = content = None
    for message in messages:
        if type(message) is not dict or len(message) != 2:
            return None
        role, content = message.get("role"), message.get("content")
        if type(content) is not str:
            return None
        if role == "system" and system is None:
            system = content
        elif role != "user" and role != "assistant":
            return None
    return (
        Request(content, system or None)
        if role == "user" and content and not content.isspace()
        else None
    )


def _read(value: object) -> Request | None:
    if isinstance(value, str):
        return Request(text(value)) if value.strip() else None
    message = message_of(value)
    if role_of(message):
        return _read_messages([value])
    return _read_messages(items(value)) if is_list(value) else _read_body(message)


def _read_body(body: Fields) -> Request | None:
    for name in _PROMPT:
        if (value := body.get(name)) is not None and (inner := _read(value)):
            break
    else:
        # A Batch line and Bedrock's InvokeModel hold the real request under `body`.
        wrapped = from_json(body.get("body"))
        inner = _read(wrapped if isinstance(wrapped, dict) else text_of(body))
    if inner is None:
        return None
    system = first(body, *_SYSTEM)
    if system is None:
        system = first(fields_of(body.get("config")), *_SYSTEM)
    return Request(
        inner.prompt,
        _system_text(system) or inner.system,
        first_text(body, *_MODEL) or inner.model,
    )


def _system_text(system: object) -> str:
    if system is None:
        return ""
    return visible_text(system) or visible_text(content_of(fields_of(system)))


def _read_messages(values: Sequence[object]) -> Request | None:
    prompt = ""
    system: list[str] = []
    parts: list[object] = []
    for value in reversed(values):
        message = message_of(value)
        role = role_of(message)
        if role == "system":
            system.append(text_of(message))
        elif prompt:
            continue
        elif role == "user" or (role is None and message.get("parts") is not None):
            prompt = said if (said := text_of(message)).strip() else ""
        elif role is None:
            parts.append(value)
    prompt = prompt or visible_text(parts[::-1])
    if prompt.strip():
        return Request(prompt, "\n\n".join(filter(None, reversed(system))) or None)
    # LangChain nests one conversation in a list of them, and tracers wrap a call's arguments.
    return next(filter(None, (_read(part) for part in reversed(parts) if part is not None)), None)
