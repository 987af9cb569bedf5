"""OpenAI's Chat Completions and older Completions, the servers that copy them, and LiteLLM."""

from oodguard._payloads.draft import Draft
from oodguard._payloads.fields import Fields, count, dig, fields_of, first, is_list, items, text
from oodguard._payloads.messages import read_message

# The client's `stream()` helper yields each chunk, and then events that repeat it.
_REPEATS = ("content.d", "refusal.d", "tool_calls.function.", "logprobs.")


def read(fields: Fields, draft: Draft) -> bool:
    choices = fields.get("choices")
    if not is_list(choices):
        kind = text(fields.get("type"))
        if kind == "chunk":
            return read(fields_of(fields.get("chunk")), draft)
        return kind.startswith(_REPEATS)
    finish = None
    for choice in map(fields_of, items(choices)):
        if count(choice.get("index")):
            continue
        message = first(choice, "delta", "message")
        if message is None:
            draft.answer.add(choice.get("text"))
        else:
            read_message(fields_of(message), draft)
        finish = choice.get("finish_reason")
        draft.failed |= choice.get("error") is not None
        break
    draft.describe(
        model=fields.get("model"),
        finish=finish,
        reply_id=fields.get("id"),
        created=fields.get("created"),
    )
    if (usage := fields.get("usage")) is not None or (usage := dig(fields, "x_groq", "usage")):
        read_usage(fields_of(usage), draft)
    return True


def read_usage(usage: Fields, draft: Draft) -> None:
    draft.count_tokens(
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        dig(usage, "completion_tokens_details", "reasoning_tokens"),
    )
