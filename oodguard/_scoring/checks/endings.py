"""Checks of how a reply ended."""

import re

from oodguard._trace.payloads.endings import Ending, ending_of
from oodguard._trace.records import Trace

_TOOL = re.compile(r"(?:tool|function)_?(?:call|use)", re.IGNORECASE)
# A longer finish reason is free text, and no provider's code.
_LONGEST = 80


def ending(trace: Trace) -> Ending | None:
    """How the reply ended early, if it is known to have."""
    found = ending_of(trace.finish_reason)
    return None if found in ("normal", "unknown") else found


def calls_a_tool(trace: Trace) -> bool:
    """Many logs keep the finish reason and leave the call itself out."""
    return bool(trace.tool_calls or _TOOL.search((trace.finish_reason or "")[:_LONGEST]))


def failed(trace: Trace) -> str | None:
    if ending(trace) == "error":
        return f"the model call failed (finish reason {trace.finish_reason!r})"
    if trace.status == "failed":
        return "the model call failed"
    return None


def aborted(trace: Trace) -> str | None:
    if trace.status == "aborted":
        return "the caller stopped reading before the reply ended"
    if ending(trace) == "aborted":
        return f"the reply was stopped before its end (finish reason {trace.finish_reason!r})"
    return None


def cut_off(trace: Trace) -> str | None:
    if ending(trace) != "limit":
        return None
    after = f" after {trace.output_tokens:,} tokens" if trace.output_tokens else ""
    return f"the reply was cut off{after} (finish reason {trace.finish_reason!r})"


def no_answer(trace: Trace) -> str | None:
    if trace.answer is None or trace.answer.strip() or calls_a_tool(trace):
        return None
    if trace.status != "ok" or ending(trace) in ("blocked", "error", "aborted"):
        return None  # Another check names the cause.
    if trace.reasoning_kind != "none":
        return "the model reasoned but gave no answer"
    return "the reply is empty"
