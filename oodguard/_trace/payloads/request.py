"""Finding the prompt, and all that was sent with it, in a request of any known shape."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from oodguard._trace.history import Message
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
from oodguard._trace.payloads.media import (
    LONG_SYSTEM,
    media_mark,
    system_without_media,
    without_media,
)
from oodguard._trace.payloads.messages import content_of, message_of, role_of, text_of, visible_text
from oodguard._trace.payloads.passages import PASSAGE_NAMES, read_passages
from oodguard._trace.payloads.tools import read_tools
from oodguard._trace.payloads.transcript import Transcript, marks_of, speaker_of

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
_ASKED = ("user", "human", "question", "prompt", "query", "input")
_ANSWERED = ("assistant", "bot", "ai", "answer", "response", "reply", "output")
_MODEL = ("model", "modelId", "model_id")
_PREVIOUS = ("previous_response_id", "previous_interaction_id")
HISTORY_NAMES = ("history", "chat_history")


class ListReaders(NamedTuple):
    """For the lists that calls send again. Others may go by what they have kept of them."""

    messages: Callable[[Sequence[object]], Transcript] = Transcript
    tools: Callable[[object], tuple[dict[str, str], ...]] = read_tools


_AFRESH = ListReaders()


class Request(NamedTuple):
    """What a model was asked. A tuple, because one is built on every watched call."""

    prompt: str
    system: str | None = None
    model: str | None = None
    history: tuple[Message, ...] = ()
    tools: tuple[dict[str, str], ...] = ()
    passages: tuple[str, ...] = ()
    previous_response_id: str | None = None


def read_request(value: object, lists: ListReaders = _AFRESH) -> Request:
    """Read text, a message, a list of messages or parts, or a provider's request body.

    The prompt is what the user said in their last turn: its text, or else a mark for each image,
    sound or file. Raises ValueError if they said nothing, and no tool did.

    >>> read_request({"model": "m", "messages": [("system", "Be brief."), ("user", "Why?")]})[:3]
    ('Why?', 'Be brief.', 'm')
    """
    if type(value) is str:
        return Request(without_media(value))
    try:
        request = (type(value) is list and _read_usual(value)) or _read(value, lists)
    except RecursionError:
        request = None
    if request is None:
        raise ValueError("the request has no user message with text or media")
    prompt, system = request[:2]
    if ";" in prompt or (system and (len(system) >= LONG_SYSTEM or ";" in system)):
        return Request(without_media(prompt), system and system_without_media(system), *request[2:])
    return request


def read_history(value: object) -> tuple[Message, ...]:
    """Earlier messages that are kept apart from the prompt, or pairs of question and answer.

    >>> [message["role"] for message in read_history([["Hi", "Hello"]])]
    ['user', 'assistant']
    """
    return Transcript(messages_in(items(value))).whole()


def messages_in(turns: Iterable[object]) -> Iterable[object]:
    return (each for turn in turns for each in _messages_in(turn))


def _messages_in(turn: object) -> Sequence[object]:
    """A turn may be an exchange, as in Gradio's pairs or `{"user": "Hi", "bot": "Hello"}`."""
    message = message_of(turn)
    if role := speaker_of(message):
        return [(role, said)] if (said := first_text(message, "message")) else [turn]  # Cohere's.
    pair = items(turn) or (first(message, *_ASKED), first(message, *_ANSWERED))
    sides = zip(("user", "assistant"), pair if len(pair) == 2 else (), strict=False)
    return [(role, said) for role, said in sides if is_a(said, str)] or [turn]


def _read_usual(messages: list[object]) -> Request | None:
    """A short cut for the commonest request: the user's text, perhaps after the system's."""
    if not 0 < len(messages) < 3 or type(last := messages[-1]) is not dict or len(last) != 2:
        return None
    prompt, system = last.get("content"), None
    if type(prompt) is not str or last.get("role") != "user" or not prompt.strip():
        return None
    if len(messages) == 2:
        if type(lead := messages[0]) is not dict or len(lead) != 2 or lead.get("role") != "system":
            return None
        if type(system := lead.get("content")) is not str:
            return None
    return Request(prompt, system or None)


def _read(value: object, lists: ListReaders) -> Request | None:
    if type(value) is list and (usual := _read_usual(value)):
        return usual
    if is_a(value, str):
        return Request(text(value)) if value.strip() else None
    message = message_of(value)
    if role_of(message):
        return _read_messages([value], lists)
    if is_list(value):
        return _read_messages(items(value), lists)
    request = _read_body(message, lists)
    return request or (Request(mark) if (mark := media_mark(value)) else None)


def _read_body(body: Fields, lists: ListReaders) -> Request | None:
    for name in _PROMPT:
        if (value := body.get(name)) is not None and (inner := _read(value, lists)):
            break
    else:
        # A Batch line and Bedrock's InvokeModel hold the real request under `body`.
        wrapped = from_json(body.get("body"))
        inner = _read(wrapped if is_a(wrapped, dict) else text_of(body), lists)
        inner = inner or _read(marks_of(body), lists)
    if inner is None:
        return None
    config = fields_of(body.get("config"))
    system = first(body, *_SYSTEM)
    if system is None:
        system = first(config, *_SYSTEM)
    earlier, passages = first(body, *HISTORY_NAMES), first(body, *PASSAGE_NAMES)
    tools = (
        first(body, "tools", "functions") or config.get("tools") or dig(body, "toolConfig", "tools")
    )
    return Request(
        inner.prompt,
        _system_text(system) or inner.system,
        first_text(body, *_MODEL) or inner.model,
        inner.history if earlier is None else read_history(earlier) + inner.history,
        inner.tools if tools is None else lists.tools(tools),
        inner.passages if passages is None else read_passages(passages),
        first_text(body, *_PREVIOUS)
        or text(dig(body, "thread", "previous_message_id"))  # Anthropic's.
        or inner.previous_response_id,
    )


def _system_text(system: object) -> str:
    if system is None:
        return ""
    return visible_text(system) or visible_text(content_of(fields_of(system)))


def _read_messages(values: Sequence[object], lists: ListReaders) -> Request | None:
    transcript = lists.messages(values)
    if request := request_of(transcript):
        return request
    parts = transcript.loose
    if prompt := said if (said := visible_text(parts)).strip() else marks_of({"parts": parts}):
        return Request(prompt, _system_of(transcript))
    # LangChain nests one conversation in a list of them, and tracers wrap a call's arguments.
    return next(filter(None, (_read(part, lists) for part in parts if part is not None)), None)


def request_of(transcript: Transcript) -> Request | None:
    """The call that the messages so far make, if they ask anything."""
    if not (prompt := transcript.prompt()):
        return None
    return Request(
        prompt, _system_of(transcript), None, transcript.history(), (), transcript.passages
    )


def _system_of(transcript: Transcript) -> str | None:
    return "\n\n".join(filter(None, transcript.system)) or None
