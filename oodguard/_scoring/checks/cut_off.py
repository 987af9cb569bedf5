"""The reply reached a limit before the model had finished."""

from oodguard._scoring.checks.endings import ending
from oodguard._trace.records import Trace


def cut_off(trace: Trace) -> str | None:
    if ending(trace) != "limit":
        return None
    after = f" after {trace.output_tokens:,} tokens" if trace.output_tokens else ""
    return f"the reply was cut off{after} (finish reason {trace.finish_reason!r})"
