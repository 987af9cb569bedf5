"""OpenAI's Chat Completions and older Completions, the servers that copy them, and LiteLLM."""

from operator import countOf

from oodguard._trace.payloads.draft import Draft, Reply, kind_given_by, settle
from oodguard._trace.payloads.fields import (
    Fields,
    WithReasoning,
    amount,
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
from oodguard._trace.payloads.messages import read_message

# The client's `stream()` helper yields each chunk, and then events that repeat it.
_REPEATS = ("content.d", "refusal.d", "tool_calls.function.", "logprobs.")
_RARE_IN_BODY = ("error", "type", "x_groq")
_RARE_IN_CHUNK = (*_RARE_IN_BODY, "usage", "answer", "done")
_RARE_IN_STREAMED_CHOICE = ("index", "finish_reason", "logprobs", "error")
_RARE_IN_MESSAGE = (
    "tool_calls",
    "function_call",
    "refusal",
    "audio",
    "images",
    "thinking",
    "thinking_blocks",
    "reasoning_details",
)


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
        if (logprobs := choice.get("logprobs")) is not None:
            read_logprobs(fields_of(logprobs), draft)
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


def read_logprobs(logprobs: Fields, draft: Draft) -> None:
    for name in ("content", "refusal"):
        draft.logprobs.add(logprobs.get(name))
    if not logprobs.get("content"):
        draft.logprobs.add(logprobs.get("token_logprobs"))  # The older Completions.


def read_usage(usage: Fields, draft: Draft) -> None:
    given, produced = usage.get("prompt_tokens"), usage.get("completion_tokens")
    reasoning = dig(usage, "completion_tokens_details", "reasoning_tokens")
    draft.count_tokens(given, with_reasoning(usage, given, produced, reasoning), reasoning)
    draft.add_cost(usage.get("cost"))  # OpenRouter's.


def with_reasoning(usage: Fields, given: object, produced: object, reasoning: object) -> int | None:
    """The output's tokens. xAI counts the reasoning beside them, as only its total shows.

    >>> [with_reasoning({"total_tokens": 135}, 32, produced, 94) for produced in (9, 103)]
    [103, 103]
    """
    if count(reasoning) and count(usage.get("total_tokens")) == total(given, produced, reasoning):
        summed = WithReasoning(total(produced, reasoning) or 0)
        summed.stated = count(produced) or 0
        return summed
    return count(produced)


def litellm_cost(reply: object) -> float | None:
    """LiteLLM adds it to the object that it returns, in a private attribute."""
    hidden = fields_of(reply).get("_hidden_params")
    if not hidden and hasattr(type(reply), "__pydantic_private__"):
        hidden = fields_of(getattr(reply, "__pydantic_private__", None)).get("_hidden_params")
    return amount(fields_of(hidden).get("response_cost")) if hidden else None


def read_usual(fields: Fields, model: str | None) -> Reply | None:
    """A short cut for the commonest reply: one whole message of text that ended normally.

    It gives what `read` would, sooner, or else None.
    """
    choices = fields.get("choices")
    if type(choices) is not list or len(choices) != 1 or any(map(fields.get, _RARE_IN_BODY)):
        return None
    choice = fields_of(choices[0])
    message = fields_of(choice.get("message"))
    answer, finish = message.get("content"), choice.get("finish_reason")
    if type(answer) is not str or finish != "stop" or choice.get("index"):
        return None
    if choice.get("delta") is not None or choice.get("error") is not None:
        return None
    if choice.get("logprobs") is not None or any(map(message.get, _RARE_IN_MESSAGE)):
        return None
    model = text(fields.get("model")) or model
    usage = fields_of(fields.get("usage"))
    details = usage.get("completion_tokens_details")
    reasoning_tokens = count(fields_of(details).get("reasoning_tokens")) if details else None
    given, produced = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    reasoning = first_text(message, "reasoning_content", "reasoning").strip()
    own_kind = kind_given_by(model) if reasoning else "hidden" if reasoning_tokens else "none"
    return Reply(
        *settle(reasoning or None, own_kind, answer.strip(), "stop"),
        model,
        "stop",
        "ok",
        (),
        given,
        with_reasoning(usage, given, produced, reasoning_tokens) if reasoning_tokens else produced,
        reasoning_tokens,
        text(fields.get("id")) or None,
        fields.get("created"),
        None if (cost := usage.get("cost")) is None else amount(cost),
    )


def read_usual_chunk(chunk: object, draft: Draft) -> bool:
    """A short cut for the commonest chunk: more text of a reply that has begun, and nothing else.

    It does what `read` would, sooner, or else nothing.
    """
    fields = fields_of(chunk)
    choices = fields.get("choices")
    if type(choices) is not list or len(choices) != 1 or any(map(fields.get, _RARE_IN_CHUNK)):
        return False
    if not (draft.id and draft.created) or fields.get("model") != draft.model:
        return False
    choice = fields_of(choices[0])
    delta = fields_of(choice.get("delta"))
    if type(delta) is not dict or any(map(choice.get, _RARE_IN_STREAMED_CHOICE)):
        return False
    said, thought = delta.get("content"), delta.get("reasoning_content") or delta.get("reasoning")
    piece, passage = (thought, draft.reasoning) if thought else (said, draft.answer)
    others = len(delta) - countOf(delta.values(), None) - (delta.get("role") is not None)
    if type(piece) is not str or others != 1:
        return False
    passage.add(piece)
    return True
