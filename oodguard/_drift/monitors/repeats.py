"""Finds a retriever that hands the same passages to other conversations, whatever they ask.

A call is measured without regard to any other, so it only has a key for its passages. Which keys
come back is worked out here, where there is a memory, and is then tested as any rate is.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from oodguard._drift.monitors.base import SignalChange, State
from oodguard._drift.monitors.excess import ExcessMonitor
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._scoring.measures.base import Excess
from oodguard._scoring.measures.table import Floats, Mask, Table

SIGNAL = "same_passages"

Marking = Callable[[list[list[int]], Observations], Observations]
"""Gives the calls with their marks for columns, and keeps the list of recent ones up to date."""

# Calls with passages. It sees one replica in ten that is stuck, and even a small baseline has
# enough calls to show how often a usual key comes back within it.
_MEMORY = 32
# In standard deviations below the usual relevance, which about one usual call in forty is.
_PLAINLY_OFF = 2
# Live calls bunch by subject more than the baseline's rows, which are read in a random order.
# With a few documents up to half of usual calls get a 1, and the marks then rise to a 2 and a 3.
_TEST = Excess(column=SIGNAL, tails=(0.3, 0.1), floor=0.03, most_gain=20)


class RepeatMonitor:
    """Of passages, unless it is given another way to mark the calls, with tests of the marks."""

    def __init__(
        self, usual: Usual, mark: Marking | None = None, tests: Mapping[str, Excess] | None = None
    ) -> None:
        self._mark = mark or _marked
        seen = self._mark([], usual.seen)
        self._rates = ExcessMonitor(replace(usual, seen=seen), tests or {SIGNAL: _TEST})
        self.is_blind = self._rates.is_blind

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        marked = self._mark(state.setdefault("recent", []), units)
        return self._rates.update(state, marked, watched, rarity)


def repeats(calls: Observations, *_: Observations) -> Floats:
    return _marked([], calls).columns[SIGNAL].clip(max=1)


def _marked(recent: list[list[int]], calls: Observations) -> Observations:
    """With 1 for a call whose passages another session has just had, and fit it less well than
    usual ones do; 2 if that was the very last; and 3 if they are a standard deviation off as well.
    Many users who ask the same thing rightly get the same passages, so within one topic they must
    be plainly off."""
    keys, far = calls.columns["passages_key"], calls.columns["passages_irrelevant"].tolist()
    askers = np.where(calls.sessions, calls.sessions, calls.prompts)
    marks = np.full(len(calls), np.nan)
    for row in np.flatnonzero(~np.isnan(keys)).tolist():
        key, asker, topic = int(keys[row]), int(askers[row]), int(calls.topics[row])
        off = far[row] > _PLAINLY_OFF
        others = [k for k, by, about in recent if by != asker and (off or about != topic)]
        grade = 2 + (far[row] > 1) if others[-1:] == [key] else key in others
        marks[row] = grade if far[row] > 0 else 0
        recent.append([key, asker, topic])
        del recent[:-_MEMORY]
    return replace(calls, columns=Table({SIGNAL: marks}, np.arange(len(calls))))
