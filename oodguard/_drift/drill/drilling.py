"""The drill on an app's own baseline. Nothing is stored or sent."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import accumulate, islice
from typing import Any, Literal

import numpy as np

from oodguard._core.batches import SAMPLE_BYTES
from oodguard._core.workspace import Workspace
from oodguard._drift.drill.faults import FAULTS, Fault, Session
from oodguard._drift.drill.replay import Alarm, Replay, held_out, sessions_of, sessions_played
from oodguard._drift.monitoring import tracker_for
from oodguard._incidents.incident import HARM
from oodguard._ingest.intake import prepare
from oodguard._scoring.baselines import embedder_for, load_baseline
from oodguard._scoring.conformal.drawing import draw
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Trace

LEAST_SESSIONS = 20
"""With fewer, a replay is the same handful over and over."""

# Each fault has them all scored again, at a few milliseconds a call.
_MOST_SESSIONS, _MOST_CALLS, _LONGEST_SESSION = 300, 2_000, 100
_MOST_READ = 20_000


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    fault: Fault
    alarms: Sequence[Alarm] | None
    """None where the traffic lacks what the fault needs."""

    @property
    def alarm(self) -> Alarm | None:
        """The first of the fault's own kind, or else the first that is as grave."""
        kind = self.fault.kind
        grave = (each for each in self.alarms or () if each.kind in HARM or kind not in HARM)
        return min(grave, key=lambda each: each.kind != kind, default=None)

    @property
    def result(self) -> Literal["caught", "misnamed", "missed", "not_watched"]:
        if not self.alarm:
            return "not_watched" if self.alarms is None else "missed"
        return "caught" if self.alarm.kind == self.fault.kind else "misnamed"

    def to_dict(self) -> dict[str, Any]:
        return {
            "fault": self.name,
            "description": self.fault.description,
            "result": self.result,
            "expected": self.fault.kind,
            "incident": self.alarm and asdict(self.alarm),
            "field": self.fault.need.field,
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Drill:
    baseline: int
    share: float
    sessions: int
    """Of usual traffic, which the replays draw on."""
    false_alarms: Sequence[Alarm] = ()
    outcomes: Sequence[Outcome] = ()

    @property
    def verdict(self) -> Literal["passed", "failed", "insufficient_data"]:
        if all(each.alarms is None for each in self.outcomes):
            return "insufficient_data"
        return "failed" if any(each.result == "missed" for each in self.outcomes) else "passed"

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "baseline": self.baseline,
            "share": self.share,
            "sessions": self.sessions,
            "replayed_sessions": sessions_played(self.share),
            "without_a_fault": [asdict(each) for each in self.false_alarms],
            "faults": [each.to_dict() for each in self.outcomes],
        }


def drill(
    workspace: Workspace,
    app: str,
    log: Iterable[Trace] | None = None,
    *,
    version: int | None = None,
    faults: Collection[str] = (),
    share: float = 1.0,
    advance: Advance | None = None,
) -> Drill:
    """`log` is usual traffic, in place of the baseline's own. `advance` is told of each fault."""
    if unknown := [name for name in faults if name not in FAULTS]:
        raise InputError(f"No fault is called {unknown[0]!r}. Choose from: {', '.join(FAULTS)}.")
    baseline = load_baseline(workspace, app, version)
    if log is None:
        pool = _pool(held_out(baseline.fitted))
    else:
        prepared = partial(prepare, workspace)
        drawn = draw(islice(log, _MOST_READ), _MOST_READ, SAMPLE_BYTES / 1e6, prepare=prepared)
        pool = _pool(sessions_of(drawn.traces))
    result = Drill(baseline=baseline.version, share=share, sessions=len(pool))
    if len(pool) < LEAST_SESSIONS:
        return result
    replay = Replay(tracker_for(workspace, baseline), embedder_for(workspace, baseline), pool)
    outcomes = []
    for name in dict.fromkeys(faults or FAULTS):
        alarms = replay.alarms(FAULTS[name], share) if replay.applies(FAULTS[name]) else None
        outcomes.append(Outcome(name, FAULTS[name], alarms))
        if advance:
            advance(1)
    return replace(result, false_alarms=replay.false_alarms(share), outcomes=outcomes)


def _pool(sessions: Sequence[Session]) -> list[Session]:
    if len(sessions) < LEAST_SESSIONS and any(len(each) > _LONGEST_SESSION for each in sessions):
        # Such an id is a worker's, and the monitors too take each of its calls by itself.
        sessions = [[replace(call, session=None)] for each in sessions for call in each]
    order = np.random.default_rng(0).permutation(len(sessions))[:_MOST_SESSIONS]
    drawn = [sessions[place][:_LONGEST_SESSION] for place in order]
    calls = accumulate(map(len, drawn))
    return [each for each, so_far in zip(drawn, calls, strict=True) if so_far <= _MOST_CALLS]
