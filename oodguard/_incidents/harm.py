"""Whether an incident's answers are worse: the one function behind every screen and alert. Pure.

Each series of ratings compares the share of bad answers since the onset with that before it. An
input drift's new traffic is also compared by itself, since the rest would dilute it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, Protocol

import numpy as np

from oodguard._core.intervals import LEVEL, effective_size
from oodguard._core.rise import Share, rise
from oodguard._incidents.answers import Answers, Comparison, Finding
from oodguard._incidents.incident import PRECEDENCE, Incident, covers
from oodguard._scoring.rated import Point, Rated, UsualRatings
from oodguard._scoring.ratings import Series

MOST_COMPARED = 3_000
"""Ratings on each side, which tell a rise to within about four points."""
SATURATED = 0.7
"""With this share of ratings bad already, as when users report only those, no rise can show."""

# A rise must pass this, so that plenty of ratings do not page for a trifle. It also covers the
# usual calls among a drift's odd ones, which are harder than the average.
_LEAST_HARM = 0.02
# An all-clear must rule this out. A few hundred ratings can, and 10 points would take thousands
# where a third of the answers are wrong.
_LARGEST_UNSEEN = 0.15
# Nor is there one while the share seems to have grown by this much of itself. Where few answers
# are bad, 15 points are many times as many.
_LARGEST_GROWTH = 0.5
# How much further a finding must fall to be withdrawn, so that it does not alert at every rating.
_SLACK = 0.02
# Fewer on either side give an interval that rules nothing out.
_LEAST_UNITS = 5
# Volunteered verdicts are compared only if no fewer of the calls get one than this, of the usual.
_LEAST_COVERAGE = 0.75
# Wrong answers that begin later than this after a page are news: a page whose ratings have stopped
# stays open. An onset is only as exact as the ratings are frequent, and reviews come daily.
_SAME_HARM = timedelta(days=1)

_MEASURES = {"verdict": "wrong", "opinion": "disagree", "probe": "unsteady", "score": "fail"}
_GRAVEST_FIRST: tuple[Finding, ...] = ("worse", "no_sign", "unknown")


class Ratings(Protocol):
    """An app's, in the store or from a log."""

    def series(self) -> Iterable[Series]:
        """Those in which it is known what is bad."""

    def newest(self, series: Series, since: Point | None, until: Point | None) -> Sequence[Rated]:
        """At most `MOST_COMPARED`, oldest first, and not including `until`."""

    def calls_between(self, first: Point, last: Point) -> int: ...


@dataclass(frozen=True, slots=True)
class Harm:
    ratings: Ratings
    usual: UsualRatings

    def weigh(self, incident: Incident, others: Sequence[Incident], *, may_page: bool) -> Incident:
        """With its `answers`, and as a page if it has proved harmful. `others` are its app's."""
        harmful = [each for each in others if each.is_harmful]
        incident = replace(incident, answers=self._answers(incident, harmful))
        if not (may_page and incident.is_harmful):
            return incident
        # Slow calls or a score that moves with a change are no reason to be woken for it twice.
        paged = [each for each in harmful if each.severity == "page" and not each.resolved_at]
        if incident.kind == "wrong_answers":
            paged = [each for each in paged if incident.onset - each.opened_at <= _SAME_HARM]
        return (
            incident
            if paged and incident.kind not in PRECEDENCE
            else replace(incident, severity="page")
        )

    def _answers(self, incident: Incident, harmful: Sequence[Incident]) -> Answers:
        pairs = [pair for s in self.ratings.series() for pair in self._pairs(s, incident, harmful)]
        was = incident.answers.finding
        found = [self._compare(*pair, LEVEL / len(pairs), was) for pair in pairs]
        known = [each for each in found if each]
        # One source's all-clear is none while another sees a rise that is not yet sure to matter.
        doubted = incident.kind == "wrong_answers" or any(each.low > 0 for each in known)
        # Nor can the rest of the traffic clear the new.
        clears = "new" if incident.new_traffic else "all"
        known = [
            replace(each, finding="unknown")
            if each.finding == "no_sign" and (doubted or each.traffic != clears)
            else each
            for each in known
        ]
        if incident.kind == "wrong_answers":
            known = _as_its_monitor_found(known)
        known.sort(
            key=lambda c: (_GRAVEST_FIRST.index(c.finding), c.traffic != clears, c.high - c.low)
        )
        return Answers(tuple(known))

    def _pairs(
        self, series: Series, incident: Incident, harmful: Sequence[Incident]
    ) -> Iterator[tuple[Sequence[Rated], Sequence[Rated], Literal["all", "new"]]]:
        """The usual ratings and the incident's."""
        onset = incident.onset, incident.onset_row or 0
        resolved = incident.resolved_at
        end = (resolved, incident.resolved_row or 2**62) if resolved else None
        if not (during := self.ratings.newest(series, onset, end)):
            return
        # What was usual before a baseline accepted a harm no longer is.
        ends = [i.resolved_at for i in harmful if i.resolution == "new_baseline"]
        since = max(((time, 0) for time in ends if time and time <= incident.onset), default=None)
        earlier = self.ratings.newest(series, since, onset)
        # An earlier harm must not pass for what is usual.
        before = [r for r in earlier if not any(covers(i, r.time, r.place) for i in harmful)]
        own = self.usual.of(series)
        if series.is_volunteered:
            least = self._coverage(during) / _LEAST_COVERAGE
            before = before if before and self._coverage(earlier) <= least else []
            own = own if len(own) <= least * self.usual.calls else ()
        if end:  # The baseline may since have been fitted on its calls.
            own = [each for each in own if each.time not in incident.period]
        usual = max(before, own, key=len)
        yield usual, during, "all"
        if traffic := incident.new_traffic:
            new = [each for each in during if traffic.holds(each.topic, odd=each.odd)]
            rest = [each for each in during if not traffic.holds(each.topic, odd=each.odd)]
            yield [*usual, *rest], new, "new"

    def _coverage(self, rated: Sequence[Rated]) -> float:
        """The share of calls that have one, between the first and the last."""
        calls = self.ratings.calls_between(rated[0].point, rated[-1].point)
        return (len(rated) - 1) / max(calls - 1, 1)

    def _compare(
        self,
        usual: Sequence[Rated],
        during: Sequence[Rated],
        traffic: Literal["all", "new"],
        level: float,
        was: Finding,
    ) -> Comparison | None:
        before, now = self._units(usual), self._units(during)
        if min(len(before), len(now)) < _LEAST_UNITS:
            return None
        series, good = during[-1].series, during[-1].good
        shares = [_share(each, flipped=good == "high") for each in (before, now)]
        interval = rise(shares[0], shares[1], level)
        # A model that is steadily wrong is as steady as one that is right.
        can_clear = series.rater != "probe" and shares[0].value < SATURATED
        # Nor do verdicts that are only ever sent for good answers say anything of the bad ones.
        can_clear &= not series.is_volunteered or shares[1].value > 0
        slack = _SLACK * (was == "no_sign")
        can_clear &= interval.value <= max(_LEAST_HARM, _LARGEST_GROWTH * shares[0].value) + slack
        finding: Finding = "unknown"
        if interval.low > _LEAST_HARM - _SLACK * (was == "worse"):
            finding = "worse"
        elif can_clear and interval.high < _LARGEST_UNSEEN + slack:
            finding = "no_sign"
        return Comparison(
            source=str(series),
            measure=_MEASURES[series.rater],
            traffic=traffic,
            rate=round(shares[1].value, 4),
            usual_rate=round(shares[0].value, 4),
            units=len(now),
            usual_units=len(before),
            low=round(interval.low, 4),
            high=round(interval.high, 4),
            finding=finding,
        )

    def _units(self, rated: Sequence[Rated]) -> list[list[Rated]]:
        """A session is one observation, and so is a prompt with its retries."""
        units = defaultdict(list)
        for n, each in enumerate(rated):
            units[each.session or (n if self.usual.stock_prompts else each.prompt)].append(each)
        return [*units.values()]


def _as_its_monitor_found(known: list[Comparison]) -> list[Comparison]:
    """Its test is the keener one, and has proved a rise before the interval can size it."""
    risen = [c for c in known if c.measure == _MEASURES["verdict"] and c.rate > c.usual_rate]
    surest = max(risen, key=lambda each: each.low, default=None)
    return [replace(each, finding="worse") if each is surest else each for each in known]


def _share(units: Sequence[Sequence[Rated]], *, flipped: bool) -> Share:
    """Each unit stands for as many as the sample left out beside it."""
    values = np.array([sum(each.value for each in unit) / len(unit) for unit in units]).clip(0, 1)
    weights = np.array([1 / unit[0].chance for unit in units])
    share = min(float(values @ weights / weights.sum()), 1)
    return Share(1 - share if flipped else share, effective_size(weights))
