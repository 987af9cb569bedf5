"""Finding the prompt in a request of any known shape."""

from collections.abc import Sequence
from typing import NamedTuple

from oodguard._trace.history import Message
from oodguard._trace.payloads.fields import (
    Fields,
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
from oodguard._trace.payloads.messages import content_of, message_of, role_of, text_of, visible_text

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
_NOTHING_SAID = "[empty]"
_MODEL = ("model", "modelId", "model_id")


class Request(NamedTuple):
    """What a model was asked. A tuple, because one is built on every watched call."""

    prompt: str
    system: str | None = None
    model: str | None = None
    history: tuple[Message, ...] = ()
    tools: tuple[dict[str, str], ...] = ()
    passages: tuple[str, ...] = ()
    previous_response_id: str | None = None


def read_request(value: object) -> Request:
    """Read text, a message, a list of messages or parts, or a provider's request body.

    The prompt is what the user said in their last turn: its text, or else a mark for each image,
    sound or file. Raises ValueError if they said nothing.

    >>> read_request({"model": "m", "messages": [("system", "Be brief."), ("user", "Why?")]})[:3]
    ('Why?', 'Be brief.', 'm')
    """
    if type(value) is str:
        return Request(without_media(value))
    try:
        request = (type(value) is list and _read_usual(value)) or _read(value)
    except RecursionError:
        request = None
    if request is None:
        raise ValueError("the request has no user message with text or media")
    prompt, system = request[:2]
    if ";" in prompt or (system and ";" in system):
        return request._replace(
            prompt=without_media(prompt), system=system and without_media(system)
        )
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
    if is_a(value, str):
        return Request(text(value)) if value.strip() else None
    message = message_of(value)
    if role_of(message):
        return _read_messages([value])
    if is_list(value):
        return _read_messages(items(value))
    return _read_body(message) or (Request(mark) if (mark := media_mark(value)) else None)


def _read_body(body: Fields) -> Request | None:
    for name in _PROMPT:
        if (value := body.get(name)) is not None and (inner := _read(value)):
            break
    else:
        # A Batch line and Bedrock's InvokeModel hold the real request under `body`.
        wrapped = from_json(body.get("body"))
        inner = _read(wrapped if is_a(wrapped, dict) else text_of(body)) or _read(_marks(body))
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
    messages = [message_of(value) for value in values]
    roles = [role_of(message) or _implied_role(message) for message in messages]
    parts = [value for value, role in zip(values, roles, strict=True) if role is None]
    prompt = _last_turn(values, messages, roles) if "user" in roles else ""
    if not prompt:
        prompt = said if (said := visible_text(parts)).strip() else _marks({"parts": parts})
    if prompt:
        system = (text_of(m) for m, role in zip(messages, roles, strict=True) if role == "system")
        return Request(prompt, "\n\n".join(filter(None, system)) or None)
    # LangChain nests one conversation in a list of them, and tracers wrap a call's arguments.
    return next(filter(None, (_read(part) for part in parts if part is not None)), None)


def _implied_role(message: Fields) -> str | None:
    return "user" if message.get("parts") is not None else None  # As in Gemini's contents.


def _last_turn(
    values: Sequence[object], messages: Sequence[Fields], roles: Sequence[str | None]
) -> str:
    """A turn is the user's messages since the assistant's last. Tools' results make no turn."""
    marks: list[str] = []
    blank = is_earlier = False
    for value, message, role in zip(values[::-1], messages[::-1], roles[::-1], strict=True):
        if role == "assistant":
            if marks:
                break
            is_earlier = blank
        elif role == "user" and (said := text_of(message)).strip():
            return _NOTHING_SAID if is_earlier else said
        elif role == "user" and (attached := _marks(message)):
            marks.append(attached)
        elif role == "user":
            blank = blank or all(map(_is_blank, _parts(message)))
        elif role is None and (attached := media_mark(value)):
            marks.append(attached)
    return _NOTHING_SAID if is_earlier and marks else " ".join(reversed(marks))


def _marks(message: Fields) -> str:
    """For a message that holds media and nothing else, such as a tool's result."""
    marks = [media_mark(part) for part in _parts(message) if not _is_blank(part)]
    marks += ["[image]"] * len(items(message.get("images")))  # Ollama's are beside the content.
    return " ".join(marks) if all(marks) else ""


def _parts(message: Fields) -> Sequence[object]:
    content = content_of(message)
    return items(content) if is_list(content) else [content]


def _is_blank(part: object) -> bool:
    if part is None or is_a(part, str):
        return not text(part).strip()
    block = fields_of(part)
    if block.get("cachePoint") is not None:  # Bedrock's note to its cache.
        return True
    is_text = text(block.get("type")) in ("text", "input_text") or block.get("text") is not None
    return is_text and not visible_text([part]).strip() and not media_mark(part)
