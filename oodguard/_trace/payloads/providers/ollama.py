"""Ollama's own chat and generate APIs. Chunks are shaped like bodies."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, dig, fields_of, is_a, text
from oodguard._trace.payloads.messages import read_message


def read(fields: Fields, draft: Draft) -> bool:
    if dig(fields, "message", "role") is not None:
        read_message(fields_of(fields.get("message")), draft)
    elif is_a(fields.get("done"), bool) and is_a(fields.get("response"), str):
        draft.reasoning.add(fields.get("thinking"))
        draft.answer.add(fields.get("response"))
    elif fields.get("done") is not True or not text(fields.get("model")):
        return False
    draft.describe(
        model=fields.get("model"),
        finish=text(fields.get("done_reason")) or fields.get("finish_reason"),
        created=fields.get("created_at"),
    )
    draft.logprobs.add(fields.get("logprobs"))
    draft.count_tokens(fields.get("prompt_eval_count"), fields.get("eval_count"))
    return True
