"""Tells a ticket that only says that a young baseline has not seen the whole day yet.

A baseline from one morning finds the night's prompts new. That is a rhythm, and no change, if it
was so the first time that those hours were seen, went away, and was so again the next time.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from scipy.special import bdtrc

from oodguard._incidents.incident import Incident
from oodguard._ingest.store.totals import hour_of

# A week has 168 hours, of which hardly any should look odd by chance.
_LEVEL = 0.001
_LEAST_CALLS = 5
# An hour of a rhythm may have this many times the share of flags that it had at first.
_SLACK = 1.5
# The hours at a rhythm's edges look odd on some days only.
_LEAST_EXPLAINED = 0.9


@dataclass(frozen=True, slots=True)
class _Hour:
    start: datetime
    calls: int
    flagged: int

    def exceeds(self, share: float) -> bool:
        chance = bdtrc(self.flagged - 1, self.calls, min(share, 1.0)) if self.flagged else 1.0
        return bool(chance < _LEVEL)


class DailyRhythm:
    def __init__(self, totals: Mapping[datetime, Counter[str]], flag_rate: float) -> None:
        """From the app's hourly totals, oldest first, and the promise of its baseline."""
        hours = [_Hour(start, n["scored"], n["flagged"]) for start, n in totals.items()]
        hours = [hour for hour in hours if hour.calls >= _LEAST_CALLS]
        self._odd = [hour for hour in hours if hour.exceeds(flag_rate)]
        by_clock = defaultdict(list)
        for hour in hours:
            by_clock[hour.start.hour].append(hour)
        shares = {
            clock: _SLACK * max(hour.flagged / hour.calls for hour in days[:2])
            for clock, days in by_clock.items()
            if len(days) > 1 and _went_and_came_back(days[0], days[1], hours, flag_rate)
        }
        self.exceptions = {
            hour.start
            for hour in self._odd
            if hour.start.hour not in shares or hour.exceeds(shares[hour.start.hour])
        }
        """The odd hours that are no part of it."""

    def explains(self, incident: Incident) -> bool:
        if (incident.kind, incident.severity) != ("input_drift", "ticket"):
            return False
        first, end = hour_of(incident.onset), incident.resolved_at
        odd = [hour for hour in self._odd if first <= hour.start <= (end or hour.start)]
        explained = sum(hour.flagged for hour in odd if hour.start not in self.exceptions)
        return explained > _LEAST_EXPLAINED * sum(hour.flagged for hour in odd)


def _went_and_came_back(first: _Hour, second: _Hour, hours: list[_Hour], flag_rate: float) -> bool:
    if not (first.exceeds(flag_rate) and second.exceeds(flag_rate)):
        return False
    share = min(hour.flagged / hour.calls for hour in (first, second))
    return any(
        # Usual, and with calls enough to have shown the change.
        not hour.exceeds(flag_rate) and bdtrc(hour.flagged, hour.calls, share) > 1 - _LEVEL
        for hour in hours
        if first.start < hour.start < second.start
    )
