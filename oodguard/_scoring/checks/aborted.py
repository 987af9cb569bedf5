"""The caller stopped reading the reply."""

from oodguard._trace.records import Trace


def aborted(trace: Trace) -> str | None:
    if trace.status == "aborted":
        return "the caller stopped reading before the reply ended"
    return None
