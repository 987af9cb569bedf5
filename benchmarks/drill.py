"""`oodguard drill` on public logs of agents, retrieval and chats, over random splits."""

import argparse
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks.data import cached_embedder
from benchmarks.table import Row, print_table
from benchmarks.traffic import APPS, app_sessions, split
from oodguard._drift.drill.faults import FAULTS
from oodguard._drift.drill.replay import Replay
from oodguard._drift.episodes.tracker import Tracker
from oodguard._scoring.conformal.fitting import fit_baseline

WITHIN = {1.0: 25, 0.25: 150}
"""Sessions, by the share of them that has the fault."""
_MOST_IN_POOL = 300


def rows_of(app: str, seeds: Sequence[int], faults: Sequence[str]) -> Iterator[Row]:
    flags, promises, false, delays = [], [], list[str](), defaultdict(list)
    misnamed = defaultdict[tuple[str, float], Counter[str]](Counter)
    for seed in seeds:
        members, pool = split(app_sessions(app), seed)
        baseline = fit_baseline(members, cached_embedder())
        tracker = Tracker(app, 1, baseline, budget=1, provisional=False)
        replay = Replay(tracker, cached_embedder(), pool[:_MOST_IN_POOL], seed=seed)
        flags += [call.assessment.flagged for session in replay.usual for call in session]
        promises.append(baseline.flag_rate)
        false += (f"{a.kind} after {a.sessions}" for a in replay.false_alarms(min(WITHIN)))
        for name in (name for name in faults if replay.applies(FAULTS[name])):
            for share in WITHIN:
                alarms = replay.alarms(FAULTS[name], share)
                right = [each.sessions for each in alarms if each.kind == FAULTS[name].kind]
                delays[name, share].append(min(right, default=math.inf))
                misnamed[name, share].update(a.kind for a in alarms if a.kind != FAULTS[name].kind)
    rate, promise = sum(flags) / len(flags), median(promises)
    yield Row("Usual calls flagged", f"{rate:.2%}", f"<= {promise:.2%}", rate <= promise)
    yield Row("Incidents with no fault", ", ".join(false) or "0", "0", not false)
    for (name, share), found in delays.items():
        timely = sum(delay <= WITHIN[share] for delay in found)
        others = f"; also {dict(misnamed[name, share])}" if misnamed[name, share] else ""
        figure = (
            f"{timely} of {len(found)}; median {median(found):.0f}, at most {max(found)}{others}"
        )
        yield Row(f"{name} in {share:.0%}", figure, f"<= {WITHIN[share]}", timely == len(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apps", nargs="+", default=[*APPS], choices=APPS)
    parser.add_argument("--faults", nargs="*", default=[*FAULTS], choices=FAULTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10), help="of the splits")
    chosen = parser.parse_args()
    for app in chosen.apps:
        print_table(app, rows_of(app, chosen.seeds, chosen.faults))


if __name__ == "__main__":
    main()
