"""LangChain's messages, chunks and results, as objects or serialised."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import (
    Fields,
    count,
    dig,
    fields_of,
    first,
    first_text,
    is_list,
    items,
    text,
    total,
)
from oodguard._trace.payloads.messages import message_of, read_call, read_content
from oodguard._trace.payloads.providers.openai_chat import read_logprobs, read_usage

_TYPES = ("ai", "AIMessage", "AIMessageChunk")
_MODEL = ("model_name", "model", "model_id")
_FINISH = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")


def read(fields: Fields, draft: Draft) -> bool:
    if is_list(generations := fields.get("generations")):
        _read_result(fields_of(fields.get("llm_output")), generations, draft)
        return True
    message = message_of(fields)
    if text(message.get("type")) not in _TYPES and message.get("response_metadata") is None:
        return False
    _read_message(message, draft)
    return True


def _read_result(output: Fields, generations: object, draft: Draft) -> None:
    for _ in ("by prompt", "by candidate"):
        generations = next(iter(items(generations)), generations)
    generation = message_of(generations)
    if (message := generation.get("message")) is None:
        draft.answer.add(generation.get("text"))
    else:
        _read_message(message_of(message), draft)
    _describe(fields_of(generation.get("generation_info")), draft)
    _describe(output, draft)


def _read_message(message: Fields, draft: Draft) -> None:
    content = message.get("content")
    for block in items(content)[:1]:
        if (index := count(fields_of(block).get("index"))) != draft.block_index:
            draft.end_block()
            draft.block_index = index
    read_content(content, draft, with_calls=False)
    extra = fields_of(message.get("additional_kwargs"))
    draft.reasoning_copy.add(first_text(extra, "reasoning_content", "reasoning"))
    if dig(extra, "reasoning", "type") is not None:
        read_content([extra.get("reasoning")], draft)
    draft.answer.add(extra.get("refusal"))
    # On a chunk, `tool_calls` is only a guess made from the piece in `tool_call_chunks`.
    for call in map(fields_of, items(message.get("tool_call_chunks") or message.get("tool_calls"))):
        read_call(call, call.get("index"), draft)
    if (usage := message.get("usage_metadata")) is not None:
        _add_usage(fields_of(usage), draft)
    metadata = fields_of(message.get("response_metadata"))
    # The message's own id is the provider's only for some, and else names LangChain's run.
    draft.describe(reply_id=metadata.get("id") or message.get("id"))
    read_logprobs(fields_of(metadata.get("logprobs")), draft)
    _describe(metadata, draft)


def _add_usage(usage: Fields, draft: Draft) -> None:
    """Unlike the providers' own running totals, the counts of chunks add up."""
    draft.count_tokens(
        total(draft.input_tokens, usage.get("input_tokens")),
        total(draft.output_tokens, usage.get("output_tokens")),
        total(draft.reasoning_tokens, dig(usage, "output_token_details", "reasoning")),
    )


def _describe(metadata: Fields, draft: Draft) -> None:
    finish = dig(metadata, "incomplete_details", "reason") or first(metadata, *_FINISH)
    draft.describe(model=first_text(metadata, *_MODEL), finish=finish)
    draft.add_cost(dig(metadata, "token_usage", "cost"))
    if draft.output_tokens is None:
        read_usage(fields_of(metadata.get("token_usage")), draft)
