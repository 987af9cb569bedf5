"""What each provider's finish reason means."""

import re
from functools import lru_cache
from typing import Literal

from oodguard._records import Trace

Ending = Literal["limit", "blocked", "error"]

_SPELLINGS: dict[Ending, tuple[str, ...]] = {
    "limit": (
        "context_length_reached",
        "error_limit",
        "incomplete",
        "length",
        "limit",
        "max_completion_tokens",
        "max_len",
        "max_length",
        "max_new_tokens",
        "max_output_tokens",
        "max_predicted_tokens_reached",
        "max_tokens",
        "model_context_window_exceeded",
        "model_length",
        "time_limit",
        "token_limit",
    ),
    "blocked": (
        "blocklist",
        "content_filter",
        "content_filtered",
        "error_toxic",
        "guardrail_intervened",
        "image_prohibited_content",
        "image_safety",
        "model_armor",
        "prohibited_content",
        "recitation",
        "refusal",
        "safety",
        "sensitive",
        "spii",
    ),
    "error": (
        "error",
        "failed",
        "insufficient_system_resource",
        "malformed_function_call",
        "malformed_model_output",
        "malformed_tool_use",
        "timeout",
    ),
}
_ENDINGS = {name.replace("_", ""): kind for kind, names in _SPELLINGS.items() for name in names}
_NOT_LETTERS = re.compile("[^a-z]+")
_LONGEST = 80


def ending(trace: Trace) -> Ending | None:
    """How the reply ended early. None for a normal end, and for one that is not known."""
    reason = trace.finish_reason
    return _meaning(reason) if reason and len(reason) <= _LONGEST else None


@lru_cache(maxsize=256)
def _meaning(reason: str) -> Ending | None:
    # Logs hold enums as "FinishReason.MAX_TOKENS" or "FINISH_REASON_MAX_TOKENS" too.
    name = _NOT_LETTERS.sub("", reason.lower().rpartition(".")[2])
    return _ENDINGS.get(name.rpartition("reason")[2])
