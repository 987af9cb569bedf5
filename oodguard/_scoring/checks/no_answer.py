"""A reply was recorded, and it holds no answer."""

from oodguard._scoring.checks.endings import calls_a_tool, ending
from oodguard._trace.records import Trace


def no_answer(trace: Trace) -> str | None:
    if trace.answer is None or trace.answer.strip() or calls_a_tool(trace):
        return None
    if trace.status != "ok" or ending(trace) in ("blocked", "error"):
        return None  # Another check names the cause.
    if trace.reasoning_kind != "none":
        return "the model reasoned but gave no answer"
    return "the reply is empty"
