"""An app's traffic over time, from its hourly totals."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil
from zoneinfo import ZoneInfo

import numpy as np
from scipy.special import bdtrik

from oodguard._core.span import HOUR, Span
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.charting import distances_in
from oodguard._drift.window.verdict import Distances
from oodguard._incidents.incident import Incident
from oodguard._incidents.latest_calls import Calls, latest_calls
from oodguard._incidents.store import deploys, incidents
from oodguard._incidents.store.deploys import Deploy
from oodguard._ingest.store import totals, traces
from oodguard._scoring.store import baselines
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

DEMO_MARKER = "SIMULATED"
"""A file of this name marks the demo's data folder."""
BAND = 0.99
"""The share of quiet steps that stay inside the band, if calls are independent."""
# Two years, which bounds the hourly totals that a page reads.
LONGEST = timedelta(days=732)
ZONE = ZoneInfo("UTC")
"""As in alerts and on the command line, so that a team across zones speaks of the same times."""

_STEPS = [HOUR * hours for hours in (1, 3, 6, 12, 24, 7 * 24, 28 * 24)]
# Four days by the hour. More bars would be too thin to point at.
_MOST_STEPS = 96
# Each takes a sample and two tests. A week then has half days.
_MOST_MEASURED_STEPS = 14
_SECOND = timedelta(seconds=1)
# A close-up's step then has 10 to 25 calls: enough for a share, and few enough to show the onset.
_CLOSE_UP_CALLS, _CLOSE_UP_STEPS, _LEAST_IN_A_STEP = 1_000, 40, 10
_A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class TimeBucket:
    start: datetime
    end: datetime
    counts: Counter[str]
    """Named as in `_ingest.store.totals`."""
    expected_limit: float | None
    """The top of the flag rate's band. The baseline promises no least rate, so it starts at 0."""


@dataclass(frozen=True, slots=True)
class Timeline:
    span: Span
    steps: list[TimeBucket]
    counts: Counter[str]
    flag_rate: float | None
    """What the active baseline promises."""
    incidents: list[Incident]
    deploys: list[Deploy]


def app_names(workspace: Workspace) -> list[str]:
    with workspace.database.read() as connection:
        return [app.name for app in apps.every(connection)]


def is_simulated(workspace: Workspace) -> bool:
    return (workspace.settings.home / DEMO_MARKER).exists()


def latest_span(workspace: Workspace, app: str, length: timedelta) -> Span:
    """Whole hours up to now, or else, as for an old log, up to the app's newest trace."""
    end = totals.hour_of(datetime.now(UTC)) + HOUR
    with workspace.database.read() as connection:
        newest = traces.newest_time(connection, app, Period(until=end))
    if newest and _A_MONDAY < newest < end - length:
        end = totals.hour_of(newest) + HOUR
    return Span(end - length, end, ZONE)


def timeline(workspace: Workspace, app: str, span: Span) -> Timeline:
    parts = divide(span, _MOST_STEPS)
    with workspace.database.read() as connection:
        hours = totals.by_hour(connection, app, span.period)
        baseline = baselines.find(connection, app)
        happened = incidents.during(connection, app, span.period)
        deployed = deploys.during(connection, app, span.period)
    rate = baseline.flag_rate if baseline else None
    counts: list[Counter[str]] = [Counter() for _ in parts]
    places = np.searchsorted(
        [p.until.timestamp() for p in parts], [h.timestamp() for h in hours], "right"
    )
    for place, of_hour in zip(places, hours.values(), strict=True):
        counts[place].update(of_hour)
    steps = [
        TimeBucket(part.since, part.until, summed, expected_limit(summed["scored"], rate))
        for part, summed in zip(parts, counts, strict=True)
    ]
    return Timeline(span, steps, sum(counts, Counter()), rate, happened, deployed)


def close_up(workspace: Workspace, incident: Incident) -> Timeline | None:
    """The incident's last calls, in steps of equally many. None if there are too few to draw."""
    calls = latest_calls(workspace, incident, _CLOSE_UP_CALLS)
    calls.sort(key=lambda each: each.trace.time or incident.onset)
    size = max(_LEAST_IN_A_STEP, ceil(len(calls) / _CLOSE_UP_STEPS))
    # Counted from the end, so that the newest step is a whole one.
    runs = [Calls.of(calls[end - size : end]) for end in range(len(calls), size - 1, -size)][::-1]
    if len(runs) < 2 or runs[0].first == runs[-1].last:
        return None
    start, end = (at.replace(microsecond=0) for at in (runs[0].first, runs[-1].last + _SECOND))
    span = Span(start, end, ZONE)
    with workspace.database.read() as connection:
        baseline = baselines.find(connection, incident.app)
        deployed = deploys.during(connection, incident.app, span.period)
    rate = baseline.flag_rate if baseline else None
    steps = [
        TimeBucket(run.first, run.last, run.counts, expected_limit(size, rate)) for run in runs
    ]
    counts = sum((run.counts for run in runs), Counter[str]())
    return Timeline(span, steps, counts, rate, [incident], deployed)


def distances(workspace: Workspace, app: str, span: Span) -> list[tuple[Span, Distances]]:
    """A step with too few distinct prompts is left out."""
    steps = divide(span, _MOST_MEASURED_STEPS)
    return [(step, found) for step in steps if (found := distances_in(workspace, app, step.period))]


def divide(span: Span, most: int) -> list[Span]:
    """Into about `most` parts or fewer, which start at round times."""
    length = span.until - span.since
    if not timedelta(0) < length <= LONGEST:
        raise InputError("Choose a period of at most two years, which ends after it starts.")
    step = next((step for step in _STEPS if length <= most * step), _STEPS[-1])
    first = span.since - (span.since - _A_MONDAY) % step
    starts = (first + step * n for n in range(ceil((span.until - first) / step)))
    return [Span(max(at, span.since), min(at + step, span.until), ZONE) for at in starts]


def expected_limit(scored: int, flag_rate: float | None) -> float | None:
    """
    >>> expected_limit(100, 0.01), expected_limit(100_000, 0.01)
    (0.04, 0.01074)
    """
    if not scored or not flag_rate:
        return None
    return ceil(bdtrik(BAND, scored, flag_rate)) / scored
