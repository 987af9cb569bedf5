"""Calls that are dated in the future. One would be its app's newest trace until that day came."""

from dataclasses import replace
from datetime import datetime, timedelta

from oodguard._ingest.store.traces import STATED_TIME_TAG
from oodguard._trace.records import Trace

# A local time that is read as UTC is up to 14 hours ahead. Beyond a day, the date is wrong.
_MOST_AHEAD = timedelta(days=1)


def is_misdated(trace: Trace, now: datetime) -> bool:
    return trace.time is not None and trace.time > now + _MOST_AHEAD


def redated(trace: Trace, now: datetime) -> Trace:
    """A misdated trace gets the time `now`, and keeps the one that it stated as a tag."""
    if trace.time is None or not is_misdated(trace, now):
        return trace
    return replace(trace, time=now, tags={**trace.tags, STATED_TIME_TAG: trace.time.isoformat()})
