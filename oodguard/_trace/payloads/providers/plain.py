"""What belongs to no provider: a bare message or block, or an application's own result."""

from oodguard._trace.payloads.data import as_text
from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, fields_of, first, first_text, is_a, text
from oodguard._trace.payloads.messages import BLOCK_TYPES, read_content, read_message, role_of
from oodguard._trace.payloads.providers.openai_chat import read_usage
from oodguard._trace.payloads.split import ANSWER_KEYS, reasoning_in

_FINISH = ("finish_reason", "stop_reason", "completionReason")


def read(fields: Fields, draft: Draft) -> bool:
    role = role_of(fields)
    if text(fields.get("type")) in BLOCK_TYPES:
        read_content([fields], draft)
    elif (answer := first(fields, *ANSWER_KEYS)) is not None:
        draft.unread |= (written := as_text(answer)) is None
        draft.answer.add(written)
        draft.written_reasoning.add(reasoning_in(fields))
    elif role == "assistant" or (role is None and _is_message(fields)):
        read_message(fields, draft)
    else:
        return False
    read_details(fields, draft)
    return True


def read_details(fields: Fields, draft: Draft) -> None:
    """The model, finish reason and counts that stand beside an answer."""
    draft.describe(model=fields.get("model"), finish=first_text(fields, *_FINISH))
    usage = fields_of(fields.get("usage")) or fields
    read_usage(usage, draft)
    draft.count_tokens(
        usage.get("input_tokens"), usage.get("output_tokens"), usage.get("reasoning_tokens")
    )


def _is_message(fields: Fields) -> bool:
    content = first(fields, "content", "parts", "text", "reasoning_content", "tool_calls")
    return is_a(content, (str, list))
