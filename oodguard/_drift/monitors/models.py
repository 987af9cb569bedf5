"""Calls name a model that the baseline lacks.

That is a fact and no estimate, so a few sessions are enough. More are needed only where the
baseline has stray names of its own, as behind a router with a long tail.
"""

from collections import Counter

import numpy as np
from scipy.special import pdtrik

from oodguard._core.intervals import upper_bound
from oodguard._drift.monitors.base import RELAPSE_ROWS, SignalChange, State
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._scoring.measures.table import Floats, Mask

COLUMN = "new_model"

# Up to three may be someone trying a model out.
_LEAST_SESSIONS = 4
# In calls. The first finds a full swap at once, and the second a canary on one call in 500.
_SPANS = (20, 2_000)
# Where more of the baseline's units have a name of their own, a name does not identify a model.
_MOST_STRAYS = 0.1
# A steady canary pauses for so many of its mean gaps about once in three million sessions.
_CALM_GAPS = 15
# Enough sessions to tell that gap to about a seventh.
_GAPS_MEASURED = 50
# A full swap has a gap of one call, and a rollout takes a few more to finish.
_LEAST_CALM = 50
# A call with no name counts a little, so that a signal with nothing to read comes down.
_NAMELESS_IN_A_CALL = 64
# Each further name alerts once. More than these in one incident are not news.
_MOST_TOLD = 8


def is_new(calls: Observations, *_: Observations) -> Floats:
    return np.sign(calls.columns[COLUMN])


class ModelMonitor:
    def __init__(self, usual: Usual) -> None:
        new = is_new(usual.seen)
        named, strays = (len(set(usual.units[which])) for which in (new >= 0, new > 0))
        self.is_blind = not named or strays > _MOST_STRAYS * named
        self._stray_rate = upper_bound(strays / named, named) if strays else 0.0

    def update(
        self, state: State, units: Observations, watched: Mask, rarity: Floats
    ) -> list[SignalChange]:
        if not state:
            state |= {"up": False, "seen": [], "last_row": None, "came_down": -RELAPSE_ROWS}
        names = np.where(watched, units.columns[COLUMN], np.nan)
        if self.is_blind or not (state["up"] or (names > 0).any()):
            return []
        columns = (units.rows, units.sessions, units.turns, names, rarity)
        changes = []
        for row, session, turn, name, bar in zip(*(c.tolist() for c in columns), strict=True):
            if name > 0:
                changes.append(self._sight(state, row, session, turn, int(name), bar))
            elif state["up"]:
                changes.append(_recover(state, row, named=name == 0))
        return [change for change in changes if change]

    def _sight(
        self, state: State, row: int, session: int, turn: int, name: int, rarity: float
    ) -> SignalChange | None:
        """`seen` has the row, session and name of each recent session's first such call."""
        before, state["last_row"] = state["last_row"], row
        if state["up"]:
            state |= {"calm": 0, "quiet": False, "fading": False}
            if turn == 1 and state["sessions"] < _GAPS_MEASURED:
                state |= {"sessions": state["sessions"] + 1, "span": row - state["onset"]}
            if name in state["told"] or len(state["told"]) >= _MOST_TOLD:
                return None
        seen = [each for each in state["seen"] if row - each[0] < _SPANS[-1]]
        if turn > 1 and any(each[1] == session for each in seen):
            return None
        if not seen and before is not None:
            state["pause"] = row - before
        needed = [self._needed(span, rarity) for span in _SPANS]
        state["seen"] = seen = [*seen, [row, session, name]][-8 * needed[-1] :]
        # Names that differ on every call open one incident, and add nothing to it.
        alike = [each for each in seen if each[2] == name] if state["up"] else seen
        for span, count in zip(_SPANS, needed, strict=True):
            if len(alike) >= count and row - alike[-count][0] < span:
                return _rise(state, row, alike[-count:])
        return None

    def _needed(self, span: int, rarity: float) -> int:
        """So many sessions within the span are more than the baseline's strays explain."""
        if not self._stray_rate:
            return _LEAST_SESSIONS
        chance = np.exp(-rarity) / len(_SPANS) / self._stray_rate
        others = pdtrik(1 - np.clip(chance, 1e-12, 0.5), self._stray_rate * span)
        return max(int(others) + 3, _LEAST_SESSIONS)


def _rise(state: State, row: int, sightings: list[list[int]]) -> SignalChange:
    """Also while it is up, for a further model."""
    ((name, _),) = Counter(each[2] for each in sightings).most_common(1)
    # A stray call some time before a swap is not its onset.
    own = [each[0] for each in sightings if each[2] == name]
    onset = own[0] if len(own) > 1 else sightings[0][0]
    if not state["up"]:
        # A model that comes in bursts would otherwise open an incident with each.
        pause = state.get("pause", 0) if onset - state["came_down"] < RELAPSE_ROWS else 0
        state |= {"up": True, "told": [], "calm": 0, "least_calm": max(_LEAST_CALM, 2 * pause)}
        state |= {"onset": onset, "span": row - onset, "sessions": len(sightings)}
    state["told"].append(name)
    state["seen"] = [each for each in state["seen"] if each[2] != name]
    return SignalChange(COLUMN, row, onset)


def _recover(state: State, row: int, *, named: bool) -> SignalChange | None:
    state["calm"] += 1 if named else 1 / _NAMELESS_IN_A_CALL
    needed = max(_CALM_GAPS * state["span"] / (state["sessions"] - 1), state["least_calm"])
    state["quiet"] = state["fading"] = state["calm"] >= needed / 3
    if state["calm"] < needed:
        return None
    state |= {"up": False, "seen": [], "came_down": row}
    return SignalChange(COLUMN, row, None)
