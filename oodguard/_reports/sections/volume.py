"""How much arrived, what is missing, and whether that is enough to judge by."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from operator import itemgetter

from oodguard._core.documents.blocks import (
    Bars,
    Block,
    Figure,
    Figures,
    Section,
    Sentence,
    Table,
    Takeaway,
)
from oodguard._core.formatting import counted, number
from oodguard._core.periods import span_in_words
from oodguard._core.span import HOUR, Span
from oodguard._ingest.drops import is_lost
from oodguard._ingest.store import drops, traces
from oodguard._reports.scope import LEAST_SCORED, ReportScope, ratio
from oodguard._scoring.store import baselines
from oodguard._trace.records import Period

# A gap counts if this many traces were expected in it: by chance, once in 500 million times.
_MISSED = 20
# An app whose first trace came this soon after those hours of the period before may have slept.
_A_NIGHT = timedelta(hours=16)
# No app is expected to rest so long, whatever the period before was like.
_LONGER_THAN_A_WEEKEND = timedelta(days=3)

_MOST_GAPS = 5
# In hours, when the clocks change.
_SHORTEST_DAY, _LONGEST_DAY = 23, 25
# An all-clear must speak for nearly all of the traffic, and the queue may hold the newest.
_LEAST_SCORED_SHARE = 0.9
# As many as the default flag rate: fewer could hide little.
_MOST_LOST_SHARE = 0.01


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


def section(scope: ReportScope) -> Section:
    received = {hour: counts["received"] for hour, counts in scope.hours.items()}
    gaps = find_gaps(received, scope.span, scope.now)
    lost = _lost(scope, scope.span)
    figures = Figures.keyed(
        traces=scope.figure("Traces", itemgetter("received")),
        scored_rate=scope.figure("Scored", ratio("scored", "received"), "share"),
        calls_lost=Figure(
            "Calls lost", lost, _lost(scope, scope.span.previous) if scope.last else None
        ),
    )
    blocks: list[Block] = [figures]
    if scope.this:
        blocks.append(Bars("Traces by day", scope.by_day(itemgetter("received"))))
        blocks += [*_uneven_days(scope.span), *_gaps(scope, gaps)]
    findings = (*_shortfalls(scope), *_changes(scope, gaps, lost))
    return Section("volume", "Volume and gaps", tuple(blocks), findings)


def _lost(scope: ReportScope, span: Span) -> int:
    with scope.workspace.database.read() as connection:
        dropped = drops.summed(connection, span.period)
    return sum(n for (app, reason), n in dropped.items() if app == scope.app and is_lost(reason))


def _uneven_days(span: Span) -> Iterator[Sentence]:
    hours = [(part.until - part.since) / HOUR for part in span.parts().values()]
    if max(hours) > _LONGEST_DAY:
        yield Sentence("Each row runs from its date to the next row's.", aside=True)
    elif min(hours) < _SHORTEST_DAY:
        yield Sentence("The period starts or ends within a day, whose row is partial.", aside=True)


def _gaps(scope: ReportScope, gaps: Sequence[Gap]) -> Iterator[Block]:
    if not gaps:
        yield Sentence("No gap stands out.")
        return
    span = scope.span
    rows = ((span.when(g.span.since), span_in_words(g.length), number(g.before)) for g in gaps)
    columns = ("From", "No traces for", f"Traces then, {span.last}")
    yield Table("Gaps", columns, tuple(rows)[:_MOST_GAPS])
    if len(gaps) > _MOST_GAPS:
        yield Sentence(f"These are the longest of {len(gaps):,}.", aside=True)


def _shortfalls(scope: ReportScope) -> Iterator[Takeaway]:
    received, scored = scope.this["received"], scope.this["scored"]
    with scope.workspace.database.read() as connection:
        newest = traces.newest_time(connection, scope.app, Period(until=scope.span.until))
        has_baseline = baselines.find(connection, scope.app) is not None
    if not received:
        text = f"No trace arrived {scope.span.this}."
        if newest:
            text += f" The last one is from {scope.span.local(newest):%Y-%m-%d}."
    elif scored < _LEAST_SCORED_SHARE * received:
        mend = (
            "`oodguard status` shows what holds up the rest."
            if has_baseline
            else "The app needs a baseline: see `oodguard baseline fit`."
        )
        text = f"Only {scored:,} of {counted(received, 'trace')} could be judged. {mend}"
    elif scored < LEAST_SCORED:
        text = f"A verdict needs {LEAST_SCORED} scored traces, and there are {scored}."
    else:
        return
    yield Takeaway("insufficient_data", text)


def _changes(scope: ReportScope, gaps: Sequence[Gap], lost: int) -> Iterator[Takeaway]:
    span, received, before = scope.span, scope.this["received"], scope.last["received"]
    if before >= LEAST_SCORED and 0 < received < before / 2:
        yield Takeaway("changed", f"Traffic fell to {received:,} from {before:,} {span.last}.")
    if gap := next((gap for gap in gaps if gap.unusual), None):
        since = span.when(gap.span.since)
        yield Takeaway("changed", f"No trace arrived for {span_in_words(gap.length)} from {since}.")
    if lost > _MOST_LOST_SHARE * received:
        text = f"The SDK lost {counted(lost, 'call')}; `oodguard doctor` says why."
        yield Takeaway("changed", text)
