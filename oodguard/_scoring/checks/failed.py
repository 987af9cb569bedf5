"""The model call ended in an error."""

from oodguard._scoring.checks.endings import ending
from oodguard._trace.records import Trace


def failed(trace: Trace) -> str | None:
    if ending(trace) == "error":
        return f"the model call failed (finish reason {trace.finish_reason!r})"
    if trace.status == "failed":
        return "the model call failed"
    return None
