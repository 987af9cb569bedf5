"""Runs of hours in which no trace arrived."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from oodguard._core.span import HOUR, Span

# A gap counts if this many traces were expected in it: by chance, once in 500 million times.
_MISSED = 20
# An app whose first trace came this soon after those hours of the period before may have slept.
_A_NIGHT = timedelta(hours=16)
# No app is expected to rest so long, whatever the period before was like.
_LONGER_THAN_A_WEEKEND = timedelta(days=3)


@dataclass(frozen=True, slots=True)
class Gap:
    span: Span
    before: int | None
    """Traces in the same hours of the period before. None if the app is newer than that."""

    @property
    def length(self) -> timedelta:
        return self.span.until - self.span.since

    @property
    def unusual(self) -> bool:
        return self.length > _LONGER_THAN_A_WEEKEND or (self.before or 0) >= _MISSED


def find_gaps(received: Mapping[datetime, int], span: Span, now: datetime) -> list[Gap]:
    """The gaps, longest first. Lulls in thin traffic and recurring ones such as nights are not.

    `received` has the hours with traffic, in this span and the one before.
    """
    known = sorted(received)
    hours = known[bisect_left(known, span.since) :]
    if not hours:
        return []
    first = known[0]
    start = span.since if first < span.since else first
    end = min(span.until, now.replace(minute=0, second=0, microsecond=0))
    hourly = sum(received[hour] for hour in hours) / max((end - start) / HOUR, 1)
    gaps = []
    for busy, until in pairwise([start - HOUR, *hours, end]):
        empty = replace(span, since=busy + HOUR, until=min(until, end))
        if empty.since >= empty.until:
            continue
        earlier = span.earlier(empty)
        same_hours = known[bisect_left(known, earlier.since) : bisect_left(known, earlier.until)]
        before = sum(received[hour] for hour in same_hours)
        gap = Gap(empty, before if first < earlier.until + _A_NIGHT else None)
        if gap.unusual or (gap.before is None and hourly * (gap.length / HOUR) >= _MISSED):
            gaps.append(gap)
    return sorted(gaps, key=lambda gap: -gap.length)
