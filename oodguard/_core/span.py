"""A stretch of whole hours in the reader's zone: its days, and the one before it."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Self
from zoneinfo import ZoneInfo

from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

HOUR = timedelta(hours=1)
WEEK = timedelta(days=7)

# More bars than this are not read at a glance.
_MOST_PARTS = 10
# Far inside what `datetime` holds, so that the span before exists too.
_YEARS = range(1970, 3000)


@dataclass(frozen=True, slots=True)
class Span:
    """Both ends are whole hours of UTC, because that is how traffic is counted.

    Lengths are by the wall clock: the week in which the clocks change has 167 or 169 hours.
    """

    since: datetime
    until: datetime
    zone: ZoneInfo

    @classmethod
    def covering(cls, period: Period, zone: ZoneInfo, now: datetime) -> Self:
        """An open end is now, and an open start is seven days before the end."""
        end = period.until or now
        if any(moment.year not in _YEARS for moment in (end, period.since or end)):
            raise InputError(f"A report must lie within the years {_YEARS[0]} to {_YEARS[-1]}.")
        if period.since and period.since >= end:
            raise InputError("--since must be earlier than --until, which is now by default.")
        until = end if end == _whole_hour(end) else _whole_hour(end) + HOUR
        return cls(_whole_hour(period.since or until.astimezone(zone) - WEEK), until, zone)

    @classmethod
    def week_before(cls, day: date, zone: ZoneInfo) -> Self:
        return cls(_midnight(day - WEEK, zone), _midnight(day, zone), zone)

    @property
    def period(self) -> Period:
        return Period(self.since, self.until)

    @property
    def is_week(self) -> bool:
        return abs(self._length - WEEK) <= HOUR

    @property
    def this(self) -> str:
        return "this week" if self.is_week else "this period"

    @property
    def last(self) -> str:
        return "last week" if self.is_week else "last period"

    @property
    def previous(self) -> Self:
        return replace(self.earlier(self), until=self.since)

    def earlier(self, part: Self) -> Self:
        """The same part of the period before."""
        step = WEEK if self.is_week else self._length
        since, until = (_whole_hour(self.local(end) - step) for end in (part.since, part.until))
        return replace(part, since=since, until=until)

    def parts(self) -> dict[str, Self]:
        """Its days by name, or runs of days if there would be too many to read."""
        first, last = self._days
        count = (last - first).days + 1
        step = math.ceil(count / _MOST_PARTS)
        inner = (_midnight(first + timedelta(n), self.zone) for n in range(step, count, step))
        spans = [
            replace(self, since=since, until=until)
            for since, until in pairwise([self.since, *inner, self.until])
            if since < until
        ]
        pattern = "%a %d" if step == 1 else "%d %b" if count < 365 else "%b %Y"
        return {format(span._days[0], pattern): span for span in spans}

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)

    def when(self, moment: datetime) -> str:
        local = self.local(moment)
        return f"{local:%a} {local.day} {local:%b %H:%M}"

    def describe(self) -> str:
        since, until = map(self.when, (self.since, self.until))
        first, last = (self.local(end).year for end in (self.since, self.until))
        years = f"{first}" if first == last else f"{first}–{last}"
        return f"{since} to {until}, {years} ({self.zone.key})"

    @property
    def _length(self) -> timedelta:
        # The hour that is lived twice has no length on the wall clock.
        return max(self.local(self.until) - self.local(self.since), HOUR)

    @property
    def _days(self) -> tuple[date, date]:
        """An hour belongs to the day in which it ends, as `_midnight` has it."""
        instant = timedelta(microseconds=1)
        first, last = (self.local(end - instant).date() for end in (self.since + HOUR, self.until))
        return first, last


def _whole_hour(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return _whole_hour(datetime.combine(day, time(), zone))
