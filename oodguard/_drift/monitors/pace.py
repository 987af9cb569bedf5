"""How fast calls arrive, which turns a monthly budget into a chance for each call."""

import numpy as np

from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.rhythm import MONTH
from oodguard._scoring.measures.table import Floats

ASSUMED_CALLS_A_MONTH = 1e6
"""Where the times say nothing: a busy app's, since too low a guess would overspend the budget."""
# A lull must not bring the threshold within a few calls' reach, nor a burst put it out of reach.
_LIMITS = (1e4, 1e9)
# Enough calls to tell the pace to about an eighth, which moves a threshold by a tenth of a nat.
_STRETCH = 128


def calls_a_month(state: State, times: Floats) -> Floats:
    """For each call, the pace of the last whole stretch before it.

    It comes from the quartiles of the times, so neither their order nor a stray one matters.
    """
    waiting = np.array(state.get("times", []), np.float64)
    known = np.concatenate([waiting, times])
    whole = len(known) // _STRETCH * _STRETCH
    ordered = np.sort(known[:whole].reshape(-1, _STRETCH), axis=1)
    span = 2 * (ordered[:, 3 * _STRETCH // 4] - ordered[:, _STRETCH // 4])
    measured = np.full(len(span), ASSUMED_CALLS_A_MONTH)
    np.divide(_STRETCH * MONTH, span, out=measured, where=span > 0)
    paces = np.append(state.get("pace", ASSUMED_CALLS_A_MONTH), measured.clip(*_LIMITS))
    state["pace"] = float(paces[-1])
    state["times"] = [None if np.isnan(time) else time for time in known[whole:].tolist()]
    return np.repeat(paces, _STRETCH)[len(waiting) : len(known)]
