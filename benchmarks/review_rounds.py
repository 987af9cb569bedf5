"""Simulated review, through the queue's own selection and estimates but with no database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from oodguard._core.intervals import Floats
from oodguard._core.settings.monitoring import ReviewSettings
from oodguard._core.vectors import Vectors
from oodguard._review.rules.error_rates import Count, Estimates, estimate
from oodguard._review.rules.selection import allowance, choose_escorts, draw_sample, pick_riskiest
from oodguard._review.rules.weights import Selected
from oodguard._scoring.prior import STRATA
from oodguard._trace.verdicts import Source

_START = datetime(2026, 1, 5, tzinfo=UTC)
_QUIET = STRATA.index("quiet")


@dataclass(frozen=True)
class Traffic:
    """Scored traces whose truth is known. A trace's key is its row."""

    strata: NDArray[np.intp]
    forecasts: Floats
    wrong: NDArray[np.bool_]
    prompts: NDArray[np.intp]
    """Rows of `vectors`."""
    vectors: Vectors

    def drawn(self, size: int, shares: Floats | None, rng: np.random.Generator) -> "Traffic":
        rows = rng.choice(len(self.wrong), size, p=shares)
        return Traffic(
            self.strata[rows],
            self.forecasts[rows],
            self.wrong[rows],
            self.prompts[rows],
            self.vectors,
        )


@dataclass(frozen=True)
class Team:
    name: str
    days: Sequence[int]
    """How many traces arrive on each."""
    reviews: Sequence[int]
    """How many items are judged on each, from the top of the queue."""
    complaints: float = 0
    """The share of wrong answers that users report. They report no right ones."""
    late_flags: float = 0
    """The share of suspects that look usual at the draw, as a session does at its first call."""
    settings: ReviewSettings = field(default_factory=ReviewSettings)


TEAMS = (
    Team("a week, all reviewed", [500] * 7, [50] * 7),
    Team(
        "a week, 20 a day on weekdays, users report a third of the errors",
        [600, 600, 1_500, 600, 600, 100, 100],
        [20] * 5 + [0] * 2,
        complaints=1 / 3,
    ),
    Team("an old log at once, one day's items", [5_000], [50]),
    Team("a week of sessions, most flagged after the draw", [500] * 7, [35] * 7, late_flags=0.7),
)


@dataclass
class _Queue:
    traffic: Traffic
    known: NDArray[np.bool_]
    rng: np.random.Generator
    items: dict[int, Selected] = field(default_factory=dict)
    places: dict[int, float] = field(default_factory=dict)
    grouped: set[int] = field(default_factory=set)
    recent: list[int] = field(default_factory=list)

    def fill(self, start: int, end: int, now: datetime, team: Team) -> None:
        traffic, settings, late_flags = self.traffic, team.settings, team.late_flags
        allowed = allowance(settings.daily_budget, settings.sample_share, end - start, 0)
        new = start + np.flatnonzero(~self.known[start:end])
        quiet = traffic.strata[new] == _QUIET
        if late_flags:
            quiet |= self.rng.random(len(new)) < late_flags
        sample = draw_sample(new[~quiet], new[quiet], allowed.sample, self.rng)
        self.items |= {key: self._item(key, chance, now) for key, chance in sample.items()}
        suspects = np.flatnonzero(traffic.strata[:end] != _QUIET)
        ranked = suspects[np.argsort(-traffic.forecasts[suspects], kind="stable")].tolist()
        keys = self.recent + [key for key in ranked if self._is_candidate(key)]
        vectors = traffic.vectors[traffic.prompts[keys]]
        picks = pick_riskiest(
            keys, vectors, allowed.picks, sampled=self.items, queued=len(self.recent)
        )
        escorts = choose_escorts(sample, self.recent + picks.leaders, self.rng)
        self.places |= {key: traffic.forecasts[escorts.get(key, key)] for key in sample}
        for key in picks.leaders:
            self.items[key] = replace(
                self.items.get(key) or self._item(key, None, now), picked_at=now
            )
            self.places[key] = max(self.places.get(key, 0), traffic.forecasts[key])
        self.grouped |= picks.duplicates.keys()
        self.recent = picks.leaders

    def review(self, count: int, now: datetime) -> None:
        waiting = [key for key, item in self.items.items() if not item.reviewed_at]
        waiting.sort(key=lambda key: (-self.places[key], self.rng.random()))
        for key in waiting[:count]:
            wrong = bool(self.traffic.wrong[key])
            self.items[key] = replace(self.items[key], reviewed_at=now, wrong=wrong)
            self.known[key] = True

    def counts(self) -> Iterator[Count]:
        traffic = self.traffic
        for number, stratum in enumerate(STRATA):
            for known in (True, False):
                rows = (traffic.strata == number) & (self.known == known)
                wrong, forecast = int(traffic.wrong[rows].sum()), traffic.forecasts[rows].sum()
                source: Source | None = "review" if known else None
                yield Count(stratum, source, int(rows.sum()), wrong * known, float(forecast))

    def _is_candidate(self, key: int) -> bool:
        item = self.items.get(key)
        return key not in self.grouped and (not item.picked_at if item else not self.known[key])

    def _item(self, key: int, chance: float | None, now: datetime) -> Selected:
        stratum, forecast = STRATA[self.traffic.strata[key]], float(self.traffic.forecasts[key])
        return Selected(
            key=key,
            stratum=stratum,
            forecast=forecast,
            priority=None if stratum == "quiet" else forecast,
            chance=chance,
            added_at=now,
            picked_at=None,
            reviewed_at=None,
            wrong=None,
        )


def review_round(traffic: Traffic, team: Team, rng: np.random.Generator) -> Estimates:
    return estimate(*reviewed(traffic, team, rng)[:2])


def reviewed(
    traffic: Traffic, team: Team, rng: np.random.Generator
) -> tuple[list[Count], list[Selected], NDArray[np.bool_]]:
    """What an estimate reads, and which traces have a verdict."""
    reported = traffic.wrong & (rng.random(len(traffic.wrong)) < team.complaints)
    queue, start = _Queue(traffic, reported, rng), 0
    for day, (arrivals, reviews) in enumerate(zip(team.days, team.reviews, strict=True)):
        now = _START + timedelta(days=day)
        queue.fill(start, start + arrivals, now, team)
        queue.review(reviews, now + timedelta(hours=1))
        start += arrivals
    return list(queue.counts()), list(queue.items.values()), queue.known
