"""Gemini: camelCase from the REST API, snake_case from the SDK. Chunks are shaped like bodies."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, count, dig, fields_of, first, items, total
from oodguard._trace.payloads.messages import read_content


def read(fields: Fields, draft: Draft) -> bool:
    marks = first(fields, "candidates", "promptFeedback", "prompt_feedback", "usageMetadata")
    if marks is None and dig(fields, "usage_metadata", "prompt_token_count") is None:
        return False
    feedback = fields_of(first(fields, "promptFeedback", "prompt_feedback"))
    finish = first(feedback, "blockReason", "block_reason")
    for candidate in map(fields_of, items(fields.get("candidates"))):
        if not count(candidate.get("index")):
            read_content(dig(candidate, "content", "parts"), draft)
            finish = first(candidate, "finishReason", "finish_reason")
            break
    draft.describe(
        model=first(fields, "modelVersion", "model_version"),
        finish=finish,
        reply_id=first(fields, "responseId", "response_id"),
        created=first(fields, "createTime", "create_time"),
    )
    usage = fields_of(first(fields, "usageMetadata", "usage_metadata"))
    thoughts = first(usage, "thoughtsTokenCount", "thoughts_token_count")
    draft.count_tokens(
        total(
            first(usage, "promptTokenCount", "prompt_token_count"),
            first(usage, "toolUsePromptTokenCount", "tool_use_prompt_token_count"),
        ),
        total(first(usage, "candidatesTokenCount", "candidates_token_count"), thoughts),
        thoughts,
    )
    return True
