"""Replaying a log through the monitors. Nothing is stored or sent."""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal

import numpy as np

from oodguard._core.batches import batches, scattered, size_of
from oodguard._core.parts import PartFile
from oodguard._core.scored import Scored, with_some_text
from oodguard._core.workspace import Workspace
from oodguard._drift.episodes.rated import RatedTracker
from oodguard._drift.episodes.tracker import REMEMBERED
from oodguard._drift.monitoring import tracker_for
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.pace import ASSUMED_CALLS_A_MONTH
from oodguard._drift.monitors.rhythm import MONTH
from oodguard._incidents.harm import MOST_COMPARED, Harm
from oodguard._incidents.incident import Incident
from oodguard._incidents.incidents import Details, examples_of
from oodguard._incidents.nearby_deploys import deploys_near
from oodguard._ingest.intake import prepare
from oodguard._scoring.assessing import assess_prepared
from oodguard._scoring.baselines import load_baseline
from oodguard._scoring.measures.table import Ints
from oodguard._scoring.rated import Point, Rated
from oodguard._scoring.ratings import LOG, Series
from oodguard._trace.records import Advance, Trace

LEAST_UNITS = 30
"""With fewer independent calls, a quiet replay says nothing."""

_BATCH = 1_024
_MOST_BYTES_IN_MEMORY = 64 * 2**20
# Some tens of megabytes.
_MOST_VERDICTS = 100_000
_TIMES = ("onset", "opened_at", "resolved_at")
_ONLY_LIVE = ("id", "app", "baseline", "acknowledged_at", "acknowledged_by", "silenced_until")


@dataclass(frozen=True, slots=True, kw_only=True)
class Backtest:
    baseline: int
    calls: int
    unread: int
    units: int
    """The calls that counted, with each session and each run of retries as one."""
    timed: bool
    incidents: tuple[Details, ...]

    @property
    def verdict(self) -> Literal["incidents", "quiet", "insufficient_data"]:
        if self.incidents:
            return "incidents"
        return "quiet" if self.units >= LEAST_UNITS else "insufficient_data"

    def to_dict(self) -> dict[str, Any]:
        found = [each.to_dict(datetime.now(UTC), with_rows=True) for each in self.incidents]
        unknown = {} if self.timed else dict.fromkeys(_TIMES)
        return {
            "verdict": self.verdict,
            "baseline": self.baseline,
            "rows": self.calls,
            "units": self.units,
            "incidents": [
                {name: value for name, value in each.items() if name not in _ONLY_LIVE} | unknown
                for each in found
            ],
        }


def backtest(
    workspace: Workspace,
    app: str,
    log: Iterable[Trace | None],
    *,
    version: int | None = None,
    advance: Advance | None = None,
) -> Backtest:
    """In order of time. None stands for a row that could not be read, and keeps its number."""
    baseline = load_baseline(workspace, app, version)
    tracker, state = tracker_for(workspace, baseline), State()
    rated = RatedTracker(tracker, State())
    found: dict[int | str, Details] = {}
    with (
        SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as spill,
        SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as parts,
    ):
        prepared = (trace and prepare(workspace, trace) for trace in log)
        replay = _Replay(prepared, spill, PartFile(parts))
        rows, harm = replay.in_order_of_time(), Harm(replay, rated.usual)
        for traces in map(dict, batches(rows, _BATCH, lambda row: size_of(row[1]))):
            results = assess_prepared(workspace, baseline, [*traces.values()], advance)
            scored = dict(zip(traces, results, strict=True))
            replay.keep(scored)
            changed: dict[int | str, Incident] = {key: each.incident for key, each in found.items()}
            for news in tracker.advance(state, scored, replay):
                number = news.episode.number
                changed[number] = news.applied_to(changed.get(number, news.incident))
            for each in rated.advance(replay.rate(scored), replay, replay.calls_between):
                changed[each.number] = each.applied_to(changed.get(each.number))
            for key, incident in changed.items():
                known = found.get(key)
                if known and known.incident.resolved_at:
                    continue
                others = [each.incident for other, each in found.items() if other != key]
                incident = _weighed(harm, incident, others)
                if known and incident.evidence == known.incident.evidence:
                    found[key] = replace(known, incident=incident)
                else:
                    found[key] = _details(workspace, incident, replay)
    return Backtest(
        baseline=baseline.version,
        calls=state.get("rows", 0),
        unread=replay.unread,
        units=state.get("turns", {}).get("units", 0),
        timed=replay.timed,
        incidents=tuple(sorted(found.values(), key=lambda each: each.incident.opened_at)),
    )


class _Replay:
    """A log that may not fit in memory: its traces are in `spill`, and the recent ones at hand."""

    def __init__(self, log: Iterable[Trace | None], spill: IO[bytes], parts: PartFile) -> None:
        self.timed, self.unread, self._parts = False, 0, parts
        self._spill, self._times, self._offsets = spill, array("d"), array("q")
        self._recent: dict[int, Scored] = {}
        self._verdicts: deque[Rated] = deque(maxlen=_MOST_VERDICTS)
        time = 0.0
        for trace in log:
            stated = trace and trace.time
            self.timed |= stated is not None
            self.unread += trace is None
            time = stated.timestamp() if stated else time + MONTH / ASSUMED_CALLS_A_MONTH
            self._times.append(time)
            self._offsets.append(spill.tell())
            spill.write((parts.line_of(trace) if trace else b"") + b"\n")

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self._times, kind="stable")

    @cached_property
    def _ranks(self) -> Ints:
        return np.argsort(self._order)

    def in_order_of_time(self) -> Iterator[tuple[int, Trace]]:
        for index in self._order.tolist():
            self._spill.seek(self._offsets[index])
            if line := self._spill.readline().strip():
                yield index + 1, self._parts.trace_of(line)

    def keep(self, scored: Mapping[int, Scored]) -> None:
        recent = dict(list(self._recent.items())[-REMEMBERED:]) | dict(scored)
        held = with_some_text((place, recent[place]) for place in sorted(recent, key=scattered))
        self._recent = {place: held[place] for place in recent}

    def at(self, places: Collection[int]) -> Mapping[int, Scored]:
        return {row: self._recent[row] for row in places if row in self._recent}

    def time_of(self, place: int) -> datetime:
        return datetime.fromtimestamp(self._times[place - 1], UTC)

    def rate(self, scored: Mapping[int, Scored]) -> list[Rated]:
        """The ratings in these rows. Its verdicts are kept, for what they say of an incident."""
        rated = [r for n, each in scored.items() for r in Rated.own(each, n, self.time_of(n))]
        self._verdicts.extend(each for each in rated if each.series.rater == "verdict")
        return rated

    def series(self) -> list[Series]:
        return [Series("verdict", LOG)]

    def newest(self, series: Series, since: Point | None, until: Point | None) -> list[Rated]:
        verdicts, point = [*self._verdicts], attrgetter("point")
        first = bisect_left(verdicts, since, key=point) if since else 0
        last = bisect_left(verdicts, until, key=point) if until else None
        return verdicts[first:last][-MOST_COMPARED:]

    def calls_between(self, first: Point, last: Point) -> int:
        return int(self._ranks[last[1] - 1] - self._ranks[first[1] - 1]) + 1


def _weighed(harm: Harm, incident: Incident, others: Sequence[Incident]) -> Incident:
    """One that has outlasted the verdicts from before it keeps what they showed."""
    weighed = harm.weigh(incident, others, may_page=True)
    return weighed if weighed.answers.comparisons else replace(weighed, answers=incident.answers)


def _details(workspace: Workspace, incident: Incident, replay: _Replay) -> Details:
    with workspace.database.read() as connection:
        deploys = deploys_near(connection, incident)
    examples = examples_of(workspace, incident.app, replay.at(incident.evidence.examples))
    return Details(incident, deploys, examples)
