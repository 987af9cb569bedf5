"""Anthropic's Messages API."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, dig, fields_of, text, total
from oodguard._trace.payloads.messages import read_content


def read(fields: Fields, draft: Draft) -> bool:
    match text(fields.get("type")):
        case "content_block_delta":
            delta = fields_of(fields.get("delta"))
            draft.answer.add(delta.get("text"))
            draft.reasoning.add(delta.get("thinking"))
            draft.add_arguments(fields.get("index"), delta.get("partial_json"))
        case "content_block_start":
            _start_block(fields.get("content_block"), fields.get("index"), draft)
        case "message_start":
            _read_message(fields_of(fields.get("message")), draft)
        case "message_delta":
            draft.describe(finish=dig(fields, "delta", "stop_reason"))
            _read_usage(fields_of(fields.get("usage")), draft)
        case "content_block_stop" | "message_stop" | "ping":
            pass
        case "text" | "thinking" if fields.get("snapshot") is not None:
            pass  # The client's `stream()` helper repeats each delta in this form.
        case "message" | "" if _is_message(fields):
            _read_message(fields, draft)
        case _:
            return False
    return True


def _is_message(fields: Fields) -> bool:
    return fields.get("content") is not None and (
        fields.get("stop_reason") is not None or dig(fields, "usage", "output_tokens") is not None
    )


def _read_message(message: Fields, draft: Draft) -> None:
    read_content(message.get("content"), draft)
    draft.describe(
        model=message.get("model"), finish=message.get("stop_reason"), reply_id=message.get("id")
    )
    _read_usage(fields_of(message.get("usage")), draft)


def _start_block(value: object, index: object, draft: Draft) -> None:
    block = fields_of(value)
    draft.end_block()
    if text(block.get("type")) == "tool_use":
        draft.add_call(block.get("name"), block.get("input") or None, index)
    else:
        read_content([value], draft)


def _read_usage(usage: Fields, draft: Draft) -> None:
    cached = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    uncached = usage.get("input_tokens")
    draft.count_tokens(
        None if uncached is None else total(uncached, *cached),
        usage.get("output_tokens"),
        dig(usage, "output_tokens_details", "thinking_tokens"),
    )
