"""Reading a reply of any known shape."""

from collections.abc import Callable, Sequence

from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import (
    NO_FIELDS,
    Fields,
    as_json,
    dig,
    fields_of,
    first,
    from_json,
    is_a,
    is_list,
    items,
    text,
)
from oodguard._trace.payloads.media import is_binary
from oodguard._trace.payloads.messages import BLOCK_TYPES, message_of, read_content, role_of
from oodguard._trace.payloads.providers import (
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    langchain,
    ollama,
    openai_chat,
    openai_responses,
    plain,
    vercel,
)
from oodguard._trace.payloads.split import REPLY_KEYS, reasoning_in, split_reply
from oodguard._trace.payloads.wire import events_in, is_sse

__all__ = ["WRAPPERS", "Reply", "is_error", "read_into", "read_provided", "read_reply"]

# Adds a whole body or one chunk to the draft, or returns False and leaves the draft alone.
Provider = Callable[[Fields, Draft], bool]

_PROVIDERS: tuple[Provider, ...] = (
    openai_chat.read,
    anthropic.read,
    openai_responses.read,
    gemini.read,
    gemini_interactions.read,
    langchain.read,
    bedrock.read,
    ollama.read,
    vercel.read,
)
WRAPPERS = (
    *REPLY_KEYS,
    *("messages", "outputText", "response_text", "final_response", "ai_response", "bot_response"),
    *("llm_response", "assistant_response", "ai_message", "assistant_message", "bot_reply"),
)


def read_reply(value: object, model: str | None = None) -> Reply:
    """Read text, a body, a client's object, a message, or a list of messages, blocks or chunks.

    `model` is the one requested, for replies that name none. An unknown shape raises ValueError.

    >>> reply = read_reply({"role": "assistant", "reasoning_content": "2 + 2", "content": "4"})
    >>> reply.reasoning, reply.reasoning_kind, reply.answer
    ('2 + 2', 'raw', '4')
    """
    if is_a(value, bytes):
        if is_binary(value):
            raise ValueError("the reply is not text")
        return _read_body(value.decode(errors="replace"), model)
    if is_a(value, str):
        if is_sse(value) and (streamed := _read_known(list(events_in(value)), model)):
            return streamed
        if value.startswith("{") and (whole := _read_providers_json(value, model)):
            return whole
        reasoning, answer = split_reply(text(value))
        return Reply(reasoning, "raw" if reasoning else "none", answer, model)
    if value is None:
        return Reply(model=model)
    if usual := openai_chat.read_usual(fields_of(value), model):
        return usual
    draft = Draft()
    if not read_into(draft, value):
        raise ValueError(f"no model reply was recognised in this {type(value).__name__}")
    return draft.reply(model)


def _read_body(body: str, model: str | None) -> Reply:
    """An HTTP body as it came: JSON, NDJSON, server-sent events or plain text."""
    if body.lstrip().startswith(("{", "[")):
        parsed = from_json(body)
        values = list(events_in(body)) if is_a(parsed, str) else parsed
        if reply := _read_known(values, model):
            return reply
    return read_reply(body, model)


def _read_providers_json(body: str, model: str | None) -> Reply | None:
    """As a function gives it that returns `response.text`. A model's own JSON has no finish."""
    draft = Draft()
    is_whole = read_provided(fields_of(from_json(body)), draft) and draft.finish_reason
    return draft.reply(model) if is_whole else None


def _read_known(parsed: object, model: str | None) -> Reply | None:
    """None where text that looks like a provider's is only text."""
    draft = Draft()
    return draft.reply(model) if parsed and read_into(draft, parsed) else None


def read_into(draft: Draft, value: object) -> bool:
    """Add a reply, or a piece of one. False if its shape is unknown."""
    try:
        return _read(value, draft)
    except RecursionError:
        return False


def _read(value: object, draft: Draft) -> bool:
    if is_a(value, (str, int, float)):
        draft.answer.add(as_json(value))
        return True
    if is_list(value):
        return _read_list(items(value), draft)
    fields = fields_of(value)
    if fields is NO_FIELDS:
        return False
    if read_provided(fields, draft) or plain.read(fields, draft):
        return True
    return _read_wrapped(fields, draft) or is_error(fields)


def read_provided(fields: Fields, draft: Draft) -> bool:
    """Add a provider's own body or chunk, and nothing that an application has shaped."""
    draft.failed |= is_error(fields)
    if fields.get("answer") is None:  # A quiz has `choices` too.
        for provider in _PROVIDERS:
            if provider(fields, draft):
                return True
    return False


def is_error(fields: Fields) -> bool:
    return bool(fields.get("error")) or text(fields.get("type")) == "error"


def _read_wrapped(fields: Fields, draft: Draft) -> bool:
    # Bedrock's InvokeModel streams each of the model's own events as bytes.
    if is_a(event := dig(fields, "chunk", "bytes"), bytes):
        return _read(from_json(event), draft)
    inner = first(fields, *WRAPPERS)
    if inner is None and len(choices := items(first(fields, "outputs", "results"))) == 1:
        inner = choices[0]  # As vLLM's own API gives it, and Titan and Mistral on Bedrock.
    if inner is None or not _read(inner, draft):
        return False
    if is_a(inner, str):
        draft.written_reasoning.add(reasoning_in(fields))
        plain.read_details(fields, draft)
    return True


def _read_list(values: Sequence[object], draft: Draft) -> bool:
    if len(values) > 1 and all(is_a(value, (str, int, float)) for value in values):
        return _read(as_json(list(values)), draft)  # The answer is itself a list.
    messages = [message_of(value) for value in values]
    kinds = {text(message.get("type")) for message in messages}
    if kinds & BLOCK_TYPES and "content_block_delta" not in kinds:
        read_content(values, draft)
        return True
    roles = [role_of(message) for message in messages]
    # Of a conversation, only what the assistant said last is this call's reply.
    speakers = (role or message.get("role") for role, message in zip(roles, messages, strict=True))
    start = max(
        (at + 1 for at, role in enumerate(speakers) if role not in (None, "", "assistant")),
        default=0,
    )
    known = not values
    for value, message, role in zip(values[start:], messages[start:], roles[start:], strict=True):
        if role and text(message.get("type")) != "AIMessageChunk":
            draft.end_block()
        # A number beside other things, as in a view's `response, 200`, is not what was said.
        if len(values) == 1 or not is_a(value, (int, float)):
            known |= _read(message if role else value, draft)
    return known
