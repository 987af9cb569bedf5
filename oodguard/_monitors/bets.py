"""Bets that too many calls pass a mark, which are fair however alike a session's calls are.

Each call has an e-value `e`: large if it passes marks that usual traffic seldom does, and at most 1
on average. A stake `s` on a lone call multiplies its wealth by 1 - s + s * e. Within a session the
winnings add, and only between sessions multiply: `n` later turns give (1 + s * sum(e)) / exp(s n).
That is at most 1 on average under any dependence, for any run of the turns, so each call can speak
as it arrives, and one bad session still weighs no more than one bad call.
"""

import math
from dataclasses import dataclass

import numpy as np

from oodguard._monitors.base import State
from oodguard._monitors.cusum import STEPS_A_NAT
from oodguard._monitors.observations import Floats, Ints, Observations
from oodguard._monitors.turns import SESSION_MEMORY


@dataclass(frozen=True, slots=True)
class _Stake:
    size: float
    claim: float
    """Its share of the false alarms, relative to the other stakes'."""
    first_turn: int = 1
    margin: float = 0.0
    """What it adds to the usual rate of every mark."""

    @property
    def last_turn(self) -> int:
        """It stops when it has staked about 1 on a session, past which losses outgrow winnings."""
        return self.first_turn - 1 + round(1 / self.size)


# Each tests that this share of traffic has changed. A large change needs little of the budget.
_BROAD = (_Stake(0.04, 0.45), _Stake(0.1, 0.4), _Stake(0.3, 0.1), _Stake(0.75, 0.05))
# For harm that starts deep in a session: turns 5-12, 8-32, 25-124 and 100-1,099. Together they
# cost the others a tenth of a nat. The deeper the turns, the less a baseline knows of them.
_DEEP = (
    _Stake(0.001, 0.025, first_turn=100, margin=0.15),
    _Stake(0.01, 0.025, first_turn=25, margin=0.15),
    _Stake(0.04, 0.025, first_turn=8, margin=0.06),
    _Stake(0.125, 0.025, first_turn=5, margin=0.03),
)
# A broad stake on less than this rise in the rate would be a bet on the baseline's own error.
_LEAST_GAIN = 2.5


class Bets:
    """An outcome is a place in `e_values`. The one past its end is a call that says nothing."""

    def __init__(self, e_values: Floats, most_gain: float, share: float) -> None:
        """`share` is of the false alarms, and `most_gain` is what one session may win."""
        bold = [s for s in _BROAD if 1 - s.size + s.size * e_values.max() >= _LEAST_GAIN]
        self._stakes = [*_DEEP, *(bold or _BROAD[-1:])]
        self._most_gain = most_gain
        sizes = np.array([[stake.size] for stake in self._stakes])
        claims = np.array([[stake.claim] for stake in self._stakes])
        self._turns = np.array([[s.first_turn, s.last_turn] for s in self._stakes]).T[..., None]
        self._costs = np.ceil(sizes * STEPS_A_NAT).astype(np.int64)

        gains = np.minimum(1 + sizes * (e_values - 1), most_gain)
        steps = np.pad(np.floor(np.log(gains) * STEPS_A_NAT).astype(np.int64), ((0, 0), (0, 1)))
        self._first_steps = steps * (self._turns[0] == 1)
        self._wins = np.append(e_values > 0, False)
        margins = np.array([[stake.margin] for stake in self._stakes])
        self._winnings: list[list[float]] = (sizes * e_values / (1 + margins * e_values)).T.tolist()

        self.smallest: Ints = steps[len(_DEEP)]
        """By outcome, the step of a lone call under the stake on the smallest change."""
        self.handicaps: Floats = np.log(sizes * claims.sum() / (share * claims)) * STEPS_A_NAT
        """What each stake adds to the threshold, so that it keeps to its share of false alarms."""

    def __len__(self) -> int:
        """How many stakes there are. The boldest is the last."""
        return len(self._stakes)

    def steps(self, won: State, outcomes: Ints, calls: Observations) -> Ints:
        """The change in log wealth, by stake and call. `won` keeps each session's winnings."""
        steps: Ints = self._first_steps.take(outcomes, axis=1)
        later = np.flatnonzero((calls.turns > 1) & (outcomes < len(self._wins) - 1))
        first, last = self._turns
        turns = calls.turns[later]
        steps[:, later] = -self._costs * ((first <= turns) & (turns <= last))

        wins = np.flatnonzero(self._wins[outcomes] & (calls.sessions != 0))
        columns = (calls.sessions[wins], calls.rows[wins], calls.turns[wins], outcomes[wins])
        if gains := [self._win(won, *call) for call in np.column_stack(columns).tolist()]:
            steps[:, wins] += np.array(gains).T
        for session in [key for key, own in won.items() if _stale(own[0], int(calls.rows[-1]))]:
            del won[session]
        return steps

    def _win(self, won: State, session: int, row: int, turn: int, outcome: int) -> list[int]:
        """Adds to the session's winnings. A first turn's gain is in its step already."""
        last_row, *sums = won.get(str(session), (-math.inf,))
        if turn == 1 or _stale(last_row, row):
            sums = [0] * len(self)
        gains = [0] * len(self)
        for n, stake in enumerate(self._stakes):
            if stake.first_turn <= turn <= stake.last_turn:
                before, sums[n] = sums[n], round(sums[n] + self._winnings[outcome][n], 4)
                if turn > 1:
                    # The cap is on what is left after the turns so far have been paid for.
                    paid = stake.size * (turn - max(stake.first_turn, 2))
                    cap = math.log(self._most_gain) + paid
                    gain = min(math.log1p(sums[n]), cap + stake.size) - min(math.log1p(before), cap)
                    gains[n] = math.floor(gain * STEPS_A_NAT)
        won[str(session)] = [row, *sums]
        return gains


def _stale(last_row: float, row: int) -> bool:
    return row - last_row >= SESSION_MEMORY
