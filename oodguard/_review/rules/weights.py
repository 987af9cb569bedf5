"""Which reviewed items are a random sample, and how many traces each of them stands for."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import accumulate

from oodguard._scoring.prior import Stratum


@dataclass(frozen=True, slots=True, kw_only=True)
class Selected:
    """An item of the queue, and what became of it."""

    key: int
    stratum: Stratum
    forecast: float
    """Made when the trace was scored, so that its own verdict cannot have shaped it."""
    priority: float | None
    chance: float | None
    """The chance that it had of being sampled. None for an item that was only picked."""
    added_at: datetime
    picked_at: datetime | None
    reviewed_at: datetime | None
    skipped: bool = False
    wrong: bool | None
    volunteered: bool = False


@dataclass(frozen=True, slots=True)
class RandomSample:
    weighted: list[tuple[Selected, float]]
    """The judged items that stand for the traces with no verdict."""
    unreached: float
    """About how many traces arrived on days none of whose sampled items has been judged."""
    declined: int
    """Sampled items that a reviewer saw and left undecided."""


def random_sample(items: Sequence[Selected]) -> RandomSample:
    """Finds the verdicts that exist only because of the random draw, and weighs them.

    Any other verdict counts for its own trace alone. That includes a sampled item that also
    has feedback, and one that the reviewers would have come to as a pick: traces like those
    are all known, so they say nothing of the unknown ones.
    """
    reach = _Reach(items)
    drawn = [
        (item, 1 / item.chance)
        for item in items
        if item.chance and not item.volunteered and not (item.wrong is not None and reach.has(item))
    ]
    days: defaultdict[tuple[date, bool], list[tuple[Selected, float]]] = defaultdict(list)
    for item, weight in drawn:
        days[item.added_at.date(), item.stratum == "quiet"].append((item, weight))
    weighted, unreached = [], 0.0
    for day in days.values():
        judged = [(item, weight) for item, weight in day if item.wrong is not None]
        # The judged items of a day stand in for those that nobody got to.
        weighted += [(item, weight * len(day) / len(judged)) for item, weight in judged]
        unreached += 0 if judged else sum(weight for _, weight in day)
    seen = (item.skipped or item.reviewed_at for item, _ in drawn if item.wrong is None)
    return RandomSample(weighted, unreached, sum(map(bool, seen)))


class _Reach:
    """How far down the picks the reviewers have been, since any given time."""

    def __init__(self, items: Sequence[Selected]) -> None:
        done = sorted(
            (item.reviewed_at, item.priority)
            for item in items
            if item.chance is None and item.reviewed_at and item.priority is not None
        )
        self._times = [time for time, _ in done]
        falling = accumulate((priority for _, priority in reversed(done)), min, initial=math.inf)
        self._lowest = list(falling)[::-1]

    def has(self, item: Selected) -> bool:
        """Whether they would have reached this item as a pick, had it not been sampled too."""
        if item.picked_at is None or item.priority is None:
            return False
        return item.priority > self._lowest[bisect_left(self._times, item.picked_at)]
