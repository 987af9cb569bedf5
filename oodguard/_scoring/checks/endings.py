"""Checks of how a reply ended, and what each provider's finish reason means."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from oodguard._trace.payloads.split import CUT_OFF
from oodguard._trace.records import Trace

Ending = Literal["limit", "blocked", "error"]

_SPELLINGS: dict[Ending, Collection[str]] = {
    "limit": CUT_OFF,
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
_TOOL = re.compile(r"(?:tool|function)_?(?:call|use)", re.IGNORECASE)
# A longer finish reason is free text, and no provider's code.
_LONGEST = 80


def ending(trace: Trace) -> Ending | None:
    """How the reply ended early. None for a normal end, and for one that is not known."""
    reason = trace.finish_reason
    return _meaning(reason) if reason and len(reason) <= _LONGEST else None


def calls_a_tool(trace: Trace) -> bool:
    """Many logs keep the finish reason and leave the call itself out."""
    return bool(trace.tool_calls or _TOOL.search((trace.finish_reason or "")[:_LONGEST]))


@lru_cache(maxsize=256)
def _meaning(reason: str) -> Ending | None:
    # Logs hold enums as "FinishReason.MAX_TOKENS" or "FINISH_REASON_MAX_TOKENS" too.
    name = _NOT_LETTERS.sub("", reason.lower().rpartition(".")[2])
    return _ENDINGS.get(name.rpartition("reason")[2])


def failed(trace: Trace) -> str | None:
    if ending(trace) == "error":
        return f"the model call failed (finish reason {trace.finish_reason!r})"
    if trace.status == "failed":
        return "the model call failed"
    return None


def aborted(trace: Trace) -> str | None:
    if trace.status == "aborted":
        return "the caller stopped reading before the reply ended"
    return None


def cut_off(trace: Trace) -> str | None:
    if ending(trace) != "limit":
        return None
    after = f" after {trace.output_tokens:,} tokens" if trace.output_tokens else ""
    return f"the reply was cut off{after} (finish reason {trace.finish_reason!r})"


def no_answer(trace: Trace) -> str | None:
    if trace.answer is None or trace.answer.strip() or calls_a_tool(trace):
        return None
    if trace.status != "ok" or ending(trace) in ("blocked", "error"):
        return None  # Another check names the cause.
    if trace.reasoning_kind != "none":
        return "the model reasoned but gave no answer"
    return "the reply is empty"
