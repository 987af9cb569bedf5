"""The monitors of scores and verdicts on simulated ratings: delays, and quiet traffic."""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median

import numpy as np
from scipy.special import expit, logit

from benchmarks.streams import CALLS_A_MONTH, START
from benchmarks.table import Row, print_table
from oodguard._drift.monitors.level import Level
from oodguard._drift.monitors.registry import RATINGS_SHARE
from oodguard._drift.monitors.rhythm import DAY, MONTH, WEEK
from oodguard._scoring.measures.table import Floats
from oodguard._scoring.rated import Point, Rated, UsualRatings
from oodguard._scoring.ratings import LOG, Series

SCORE, WRONG = Series("score", "helpful"), Series("verdict", LOG)
LEAD_IN, CHANGED = 300, 1_500
# Ratings. A month's budget is spread over its ratings, so quiet months need not be busy ones.
A_DAY, A_BUSY_DAY = 1_000, 3_000
# That of one among five scores.
SHARE = RATINGS_SHARE / 2 / 5

Draw = Callable[[np.random.Generator, int], Floats]


def passing(share: float) -> Draw:
    return lambda rng, count: (rng.random(count) < share).astype(np.float64)


def normal(mean: float) -> Draw:
    return lambda rng, count: rng.normal(mean, 1, count)


def stars(*shares: float) -> Draw:
    return lambda rng, count: rng.choice(np.arange(1.0, 6), count, p=shares)


@dataclass(frozen=True)
class Case:
    name: str
    series: Series
    usual: Draw
    changed: Draw
    bar: int | None = None


CASES = (
    Case("A score falls from 85% to 55%", SCORE, passing(0.85), passing(0.55), 250),
    Case("Wrong answers rise from 8% to 35%", WRONG, passing(0.08), passing(0.35), 250),
    Case("A score falls from 50% to 20%", SCORE, passing(0.5), passing(0.2)),
    Case("A score rises by a standard deviation", SCORE, normal(0), normal(1)),
    Case(
        "Stars fall from 4.2 to 3.3",
        SCORE,
        stars(0.03, 0.05, 0.12, 0.3, 0.5),
        stars(0.15, 0.15, 0.2, 0.25, 0.25),
    ),
)


def rated(
    series: Series, values: Floats, turns: int = 1, times: Floats | None = None
) -> list[Rated]:
    """A session has `turns` calls in a row, and NaN is no rating."""
    times = evenly(len(values), CALLS_A_MONTH) if times is None else times
    return [
        Rated(series, value, 1.0, None, place, time, session, place, 0, odd=False)
        for place, value in enumerate(values.tolist(), 1)
        for time in [datetime.fromtimestamp(times[place - 1], UTC)]
        for session in [f"s{(place - 1) // turns}" if turns > 1 else None]
        if not math.isnan(value)
    ]


def evenly(count: int, a_month: float) -> Floats:
    return START + np.arange(1, count + 1) * MONTH / a_month


def calls_between(first: Point, last: Point) -> int:
    return last[1] - first[1] + 1


def openings(
    series: Series, baseline: Floats, live: Floats, turns: int = 1, share: float = SHARE
) -> list[int]:
    """The calls at which an incident opens."""
    return opened_by(rated(series, baseline, turns), rated(series, live, turns), share)


def opened_by(baseline: list[Rated], live: list[Rated], share: float = SHARE) -> list[int]:
    series, found, is_open = live[0].series, [], False
    usual = UsualRatings({series: baseline}, max(len(baseline), 600))
    for shift in Level(series, {}, usual).read(live, share, calls_between):
        found += [shift.at.place] if shift.since and not is_open else []
        is_open = bool(shift.since)
    return found


def swinging(
    rng: np.random.Generator, times: Floats, peak: float, fall: Floats | float = 0
) -> list[Rated]:
    """Passes 72% of the time at the worst hour and 93% at the best. `fall` is in log odds."""
    chances = expit(logit(0.85) + 0.8 * np.cos(2 * np.pi * (times / DAY - peak)) - fall)
    return rated(SCORE, (rng.random(len(times)) < chances).astype(np.float64), times=times)


def delays(case: Case, size: int, turns: int, seeds: range) -> Row:
    found = []
    for rng in map(np.random.default_rng, seeds):
        live = np.append(case.usual(rng, LEAD_IN), case.changed(rng, CHANGED))
        opened = openings(case.series, case.usual(rng, size), live, turns)
        found.append(opened[0] - LEAD_IN if opened else math.inf)
    within = sum(0 < delay <= 250 for delay in found)
    how = f"{size or 'none'} in the baseline" + f", sessions of {turns}" * (turns > 1)
    figure = f"median {median(found):.0f} calls; within 250 in {within} of {len(found)}"
    bar = case.bar if turns == 1 else None
    return Row(f"{case.name}; {how}", figure, str(bar or ""), median(found) <= bar if bar else None)


def quiet(seeds: range) -> Iterator[Row]:
    """Many streams of a week, since it is an unlucky baseline that raises false alarms."""
    times = evenly(7 * A_DAY, 30 * A_DAY)
    for size, turns in ((600, 1), (60, 1), (0, 1), (600, 5)):
        false = 0
        for n, rng in enumerate(map(np.random.default_rng, seeds)):
            case = CASES[n % len(CASES)]
            # As a worst case, a session's turns all score alike.
            usual, live = (case.usual(rng, k // turns).repeat(turns) for k in (size, len(times)))
            false += len(
                opened_by(rated(case.series, usual, turns), rated(case.series, live, turns, times))
            )
        months = len(seeds) * WEEK / MONTH
        how = f"{size or 'none'} in the baseline" + f", sessions of {turns} alike" * (turns > 1)
        yield Row(f"Quiet; {how}", f"{false} in {months:.1f} months", "0", not false)


def daily_swing(seeds: range) -> Iterator[Row]:
    """Two quiet weeks, and then at any hour the fall in odds that takes 85% to 55%."""
    times, week = evenly(16 * A_BUSY_DAY, 30 * A_BUSY_DAY), 7 * A_BUSY_DAY
    for name, span in (("a week", WEEK), ("an hour", DAY / 24)):
        false, delays = np.zeros(2, np.int64), []
        for rng in map(np.random.default_rng, seeds):
            peak, onset = rng.random(), 2 * week + int(rng.integers(A_BUSY_DAY))
            fall = (logit(0.85) - logit(0.55)) * (np.arange(len(times)) >= onset)
            baseline = swinging(rng, np.sort(START - span * rng.random(600)), peak)
            opened = np.array(opened_by(baseline, swinging(rng, times, peak, fall)))
            false += np.histogram(opened, (0, week, onset))[0]
            delays.append(min(opened[opened > onset] - onset, default=math.inf))
        figure = f"false in week 1: {false[0]}; in week 2: {false[1]}; median {median(delays):.0f}"
        yield Row(f"A daily swing, {len(seeds)} runs; baseline: {name}", figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    chosen = parser.parse_args()
    seeds = range(chosen.first_seed, chosen.first_seed + chosen.runs)

    def rows() -> Iterator[Row]:
        for case in CASES:
            settings = [(600, 1), (0, 1), *[(200, 1), (600, 3)] * bool(case.bar)]
            yield from (delays(case, size, turns, seeds) for size, turns in settings)
        yield from quiet(seeds)
        yield from daily_swing(seeds)

    raise SystemExit(0 if print_table("Scores and verdicts", rows()) else 1)


if __name__ == "__main__":
    main()
