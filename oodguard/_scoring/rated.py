"""Ratings as the monitors and incidents read them: each with its call's place in the traffic."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

from oodguard._core.scored import Scored
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.conformal.kept import kept_for_monitors
from oodguard._scoring.conformal.units import call_key
from oodguard._scoring.measures.stored import ODD, PROMPT_AXES
from oodguard._scoring.ratings import LOG, Series, own_ratings
from oodguard._trace.records import Assessment

_IN_THE_LOG = Series("verdict", LOG)
_NO_TIME = datetime.fromtimestamp(0, UTC)

Point = tuple[datetime, int]
"""A call's time and its place, which orders those of a log that has no times."""
CallsBetween = Callable[[Point, Point], int]
"""How many scored calls an app has from one to the other, both included."""


@dataclass(frozen=True, slots=True)
class Rated:
    """A rating that stands for the traffic, and the call that it is of."""

    series: Series
    value: float
    chance: float
    good: Literal["high", "low"] | None
    place: int
    time: datetime
    session: str | None
    prompt: int
    """Equal for a call and its retries."""
    topic: int
    odd: bool
    """Whether the prompt is unusual on some axis."""

    @property
    def point(self) -> Point:
        return self.time, self.place

    @classmethod
    def own(cls, scored: Scored, place: int, time: datetime) -> list[Self]:
        """Those in the trace's row, as they would be read back from the store."""
        if not (ratings := own_ratings(scored.trace)):
            return []
        prompt = prompt_hash(scored.vector.astype("<f2").tobytes(), place)
        call = scored.trace.session, prompt, scored.topic, is_odd(scored.assessment)
        return [cls(r.series, r.value or 0.0, 1.0, r.good, place, time, *call) for r in ratings]


@dataclass(frozen=True, slots=True)
class UsualRatings:
    """Those in the rows of a baseline."""

    by_series: Mapping[Series, Sequence[Rated]]
    calls: int
    stock_prompts: bool = False

    def of(self, series: Series) -> Sequence[Rated]:
        """A log has no column for feedback but `correct`. Reviewers may be stricter than it."""
        return self.by_series.get(_IN_THE_LOG if series.is_volunteered else series, ())


@kept_for_monitors
def usual_ratings(baseline: FittedBaseline) -> UsualRatings:
    found = defaultdict(list)
    for row, trace in enumerate(baseline.members):
        for rating in own_ratings(trace):
            call = trace.time or _NO_TIME, trace.session, prompt_hash(call_key(trace), row)
            rated = Rated(rating.series, rating.value or 0.0, 1.0, None, 0, *call, 0, odd=False)
            found[rating.series].append(rated)
    return UsualRatings(dict(found), len(baseline.members), baseline.stock_prompts)


def is_odd(assessment: Assessment) -> bool:
    return any(axis and axis.score >= ODD for axis in map(assessment.axes.get, PROMPT_AXES))


def prompt_hash(prompt: bytes, place: int) -> int:
    """Of its vector, which is far shorter than its text may be. Six bytes survive any JSON."""
    return int.from_bytes(hashlib.blake2b(prompt, digest_size=6).digest()) if prompt else place
