"""Gemini: camelCase from the REST API, snake_case from the SDK. Chunks are shaped like bodies."""

from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import Fields, count, dig, fields_of, first, items, text, total
from oodguard._trace.payloads.messages import read_content


def read(fields: Fields, draft: Draft) -> bool:
    marks = first(fields, "candidates", "promptFeedback", "prompt_feedback", "usageMetadata")
    counted = dig(fields, "usage_metadata", "prompt_token_count")
    if marks is None and counted is None and text(dig(fields, "content", "role")) != "model":
        return False
    feedback = fields_of(first(fields, "promptFeedback", "prompt_feedback"))
    finish = first(feedback, "blockReason", "block_reason")
    # The Agent Development Kit lifts the one candidate's fields to the top.
    for candidate in map(fields_of, items(fields.get("candidates")) or [fields]):
        if not count(candidate.get("index")):
            _read_candidate(candidate, draft)
            finish = first(candidate, "finishReason", "finish_reason") or finish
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


def _read_candidate(candidate: Fields, draft: Draft) -> None:
    read_content(dig(candidate, "content", "parts"), draft)
    draft.failed |= first(candidate, "errorCode", "error_code") is not None
    # Not `avgLogprobs`, which can be far from the mean of these.
    result = fields_of(first(candidate, "logprobsResult", "logprobs_result"))
    draft.logprobs.add(first(result, "chosenCandidates", "chosen_candidates"))
