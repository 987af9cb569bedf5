"""False incidents when traffic is read in two parts: `python -m benchmarks.split_monitors`.

Usual sessions overlap, and are read whole, and again as a sample and the calls that it deferred.
The share swings so often that far more sessions are cut in two than under a real overload. The
budget is raised until false incidents can be counted. For contrast, the parts are also read as two
unrelated streams.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from benchmarks.data import cached_embedder
from benchmarks.table import Row, print_table
from benchmarks.traffic import app_sessions, split
from oodguard._core.scored import Scored
from oodguard._drift.episodes.tracker import Missed, Tracker
from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.pace import ASSUMED_CALLS_A_MONTH
from oodguard._drift.monitors.rhythm import MONTH
from oodguard._scoring.conformal.fitting import fit_baseline

_APPS = ("mtbench101", "intercode_sql, ReAct")
_CALLS_A_SECOND, _ORDERS = ASSUMED_CALLS_A_MONTH / MONTH, 5
_CALLS_AN_INCIDENT = 50
_SHARES, _CALLS_AT_A_SHARE, _CALLS_BETWEEN_TURNS = (0.6, 0.2), 400, 50
_START = datetime(2025, 3, 3, tzinfo=UTC)


def overlapping(sessions: Sequence[list[Scored]], rng: np.random.Generator) -> list[Scored]:
    starts = rng.uniform(0, sum(map(len, sessions)), len(sessions))
    placed = [
        (start + _CALLS_BETWEEN_TURNS * turn, str(name), call)
        for name, (start, session) in enumerate(zip(starts, sessions, strict=True))
        for turn, call in enumerate(session)
    ]
    return [
        replace(call, trace=replace(call.trace, session=name, time=time))
        for n, (_, name, call) in enumerate(sorted(placed, key=lambda each: each[0]))
        for time in [_START + timedelta(seconds=n / _CALLS_A_SECOND)]
    ]


def false_incidents(
    tracker: Tracker, calls: list[Scored], rng: np.random.Generator
) -> Counter[str]:
    draws, found = rng.random(len(calls)), Counter[str]()
    states = defaultdict[object, State](dict)
    read = {True: Counter[str](), False: Counter[str]()}

    def opened(name: object, batch: dict[int, Scored], missed: Missed) -> int:
        changes = tracker.read(states[name], batch, missed) if batch else []
        return sum(change.event == "opened" for change in changes)

    for n, first in enumerate(range(0, len(calls), _CALLS_AT_A_SHARE)):
        batch = dict(enumerate(calls[first : first + _CALLS_AT_A_SHARE], first))
        found["whole"] += opened("whole", batch, None)
        for drawn in (True, False):
            part = {
                place: call
                for place, call in batch.items()
                if (draws[int(str(call.trace.session))] < _SHARES[n % len(_SHARES)]) == drawn
            }
            found["sample" if drawn else "deferred"] += opened(drawn, part, read[not drawn])
            found["unrelated"] += opened((drawn, "unrelated"), part, None)
            read[drawn].update(str(call.trace.session) for call in part.values())
    return found + Counter(calls=len(calls))


def measure(seeds: int) -> Iterator[Row]:
    embedder, budget = cached_embedder(), ASSUMED_CALLS_A_MONTH / _CALLS_AN_INCIDENT
    for app in _APPS:
        found = Counter[str]()
        for seed in range(seeds):
            members, others = split(app_sessions(app), seed)
            baseline = fit_baseline(members, embedder)
            scored = iter(baseline.assess([c for session in others for c in session], embedder))
            sessions = [[next(scored) for _ in session] for session in others]
            tracker = Tracker(app, 1, baseline, budget=budget, provisional=False)
            rng = np.random.default_rng(seed)
            for _ in range(_ORDERS):
                found += false_incidents(tracker, overlapping(sessions, rng), rng)
        figure = f"{found['sample']} in the sample and {found['deferred']} in the deferred calls"
        met = found["sample"] + found["deferred"] <= found["whole"]
        yield Row(f"{app}, {found['calls']:,} calls", figure, f"{found['whole']}, read whole", met)
        yield Row("The same parts, as unrelated streams", str(found["unrelated"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    print_table("False incidents", measure(parser.parse_args().seeds))


if __name__ == "__main__":
    main()
