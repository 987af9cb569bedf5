"""Notices when an open fault spreads to far more of the calls than it has affected so far."""

import numpy as np

from oodguard._drift.monitors.base import State
from oodguard._scoring.measures.table import Floats, Ints

# Fifty calls of a steady share stray 40 points from it less than once in ten million times.
_NEWEST, _RISE = 50, 0.4
# The share so far is taken from at least this many calls.
_LEAST_BEFORE = 20


def worsening(state: State, rows: Ints, shown: Floats) -> tuple[int, int] | None:
    """The rows at which it began to spread and at which that became plain, if it did.

    `shown` is 1 or 0 for each call, or NaN where the fault does not apply. A level that has been
    told of is never news again, so a fault that comes and goes cannot page each time.
    """
    newest: list[list[int]] = state.setdefault("newest", [])
    hits, count = state.get("before", (0, 0))
    known, found = ~np.isnan(shown), None
    recent = sum(hit for _, hit in newest)
    for row, hit in zip(rows[known].tolist(), shown[known].astype(int).tolist(), strict=True):
        newest.append([row, hit])
        recent += hit
        if len(newest) > _NEWEST:
            _, oldest = newest.pop(0)
            hits, count, recent = hits + oldest, count + 1, recent - oldest
        level = max(hits / max(count, 1), state.get("told", 0.0))
        if count >= _LEAST_BEFORE and recent / _NEWEST >= level + _RISE:
            since = _start_of_rise(newest, level + _RISE)
            state["told"] = float(np.mean([hit for _, hit in newest[since:]]))
            found = newest[since][0], row
    state["before"] = [hits, count]
    return found


def _start_of_rise(newest: list[list[int]], share: float) -> int:
    """The index from which the calls exceed that share by most."""
    excess = np.cumsum([hit - share for _, hit in reversed(newest)])
    return len(newest) - 1 - int(excess.argmax())
