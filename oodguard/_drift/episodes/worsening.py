"""Notices when an open fault spreads to far more of the traffic than it has affected so far."""

from dataclasses import astuple, dataclass

import numpy as np

from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.turns import REPEAT
from oodguard._scoring.measures.table import Floats

# The newest units are set against those before them, of which there must be some. In simulation a
# steady fault then passes for a spreading one in at worst three incidents of a thousand.
_NEWEST, _LEAST_BEFORE, _RISE = 50, 20, 0.4


@dataclass(slots=True)
class _Unit:
    """A session or a lone call. One that is stuck weighs no more than any other."""

    session: int
    first_row: int
    hits: int = 0
    calls: int = 0

    @property
    def share(self) -> float:
        return self.hits / self.calls


def worsening(state: State, calls: Observations, shown: Floats) -> tuple[int, int] | None:
    """The rows at which it began to spread and at which that became plain, if it did.

    `shown` is 1 or 0 for each call, or NaN where the fault does not apply. A level that has been
    told of is never news again, so a fault that comes and goes cannot page each time.
    """
    newest = [_Unit(*each) for each in state.get("newest", ())]
    total, count = state.get("before", (0, 0))
    counted, found = ~np.isnan(shown) & (calls.turns != REPEAT), None
    columns = np.column_stack([calls.rows, calls.sessions, calls.turns, shown == 1])
    for row, session, turn, hit in columns[counted].tolist():
        unit = next((u for u in newest if u.session == session), None) if turn > 1 else None
        if not unit:
            newest.append(unit := _Unit(session, row))
        unit.hits, unit.calls = unit.hits + hit, unit.calls + 1
        if len(newest) > _NEWEST:
            total, count = total + newest.pop(0).share, count + 1
        if hit and count >= _LEAST_BEFORE:
            bar = max(total / count, state.get("told", 0.0)) + _RISE
            shares = [each.share for each in newest]
            if sum(shares) / _NEWEST >= bar:
                since = _start_of_rise(shares, bar)
                state["told"] = float(np.mean(shares[since:]))
                found = newest[since].first_row, row
    state |= {"newest": [[*astuple(each)] for each in newest], "before": [total, count]}
    return found


def _start_of_rise(shares: list[float], bar: float) -> int:
    """The index from which they exceed the bar by most."""
    excess = np.cumsum(np.array(shares[::-1]) - bar)
    return len(shares) - 1 - int(excess.argmax())
