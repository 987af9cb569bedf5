"""Bets that too many calls pass a mark, which are fair however alike a session's calls are.

Each call has an e-value `e`: large if it passes marks that usual traffic seldom does, and at most 1
on average. A stake `s` on a lone call multiplies its wealth by 1 - s + s * e. Within a session the
winnings add, and only between sessions multiply: `n` later turns give (1 + s * sum(e)) / exp(s n).
That is at most 1 on average under any dependence, so each call can speak as it arrives, and one bad
session still weighs no more than one bad call.

A session's *run* of winnings begins when a call passes a mark, and ends when later calls have lost
them again. So a change is seen as soon in the 300th turn as in the second.
"""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.observations import Observations
from oodguard._drift.monitors.packing import packed, unpacked
from oodguard._drift.monitors.turns import SESSION_MEMORY
from oodguard._scoring.measures.base import Excess
from oodguard._scoring.measures.table import Floats, Ints

STEPS_A_NAT = 4_096
"""The fixed-point scale: this many steps are 1 in the natural log of a likelihood ratio."""


def cusum(start: Ints, steps: Ints) -> Ints:
    """Page's CUSUM for each row, from its `start`. In whole numbers, no cut changes a sum.

    >>> cusum(np.array([1]), np.array([[2, -5, 1, 1]])).tolist()
    [[3, 0, 1, 2]]
    """
    sums = np.cumsum(steps, axis=1)
    sums += start[:, None]
    lowest = np.minimum.accumulate(sums, axis=1)
    sums -= np.minimum(lowest, 0, out=lowest)
    return sums


@dataclass(frozen=True, slots=True)
class _Stake:
    size: float
    claim: float
    """Its share of the false alarms, relative to the other stakes'."""
    first_turn: int = 1
    margin: float = 0.0
    """What it adds to the usual rate of every mark."""
    caution: float = 1.0
    """What it multiplies that rate by."""


# Each tests that this share of traffic has changed. A large change needs little of the budget.
_BROAD = (_Stake(0.04, 0.45), _Stake(0.1, 0.4), _Stake(0.3, 0.1), _Stake(0.75, 0.05))
# For a mark that half of usual traffic passes, where the boldest would need three quarters.
_HALF = _Stake(0.5, 0.1)
# For harm that only deep turns show, and the sound turns before them would drown. Together they
# cost the others under a tenth of a nat. The deeper the turns, the less a baseline knows of them.
_DEEP = (
    _Stake(0.04, 0.025, first_turn=75, margin=0.15),
    _Stake(0.04, 0.025, first_turn=25, margin=0.12),
    _Stake(0.04, 0.025, first_turn=8, margin=0.06),
)
# A session pays a stake on every call, so where sessions are long the broad stakes lose more on
# three sound ones than they may win on a fourth. This one is for a session in all, and is spread
# over its calls. So small a stake gains from any rise, so it needs caution to spare a poor bound.
_ON_A_SESSION = _Stake(0.2, 0.5, caution=1.5)
# A broad stake on less than this rise in the rate would be a bet on the baseline's own error.
_LEAST_GAIN = 2.5
# Once a run has staked this, its bad calls neither win nor pay: they would pay more than they won.
# Stopping is fair from about 1.15, where (2 + x) / exp(x) falls below 1.
_MOST_STAKED = 1.2
# In rows: how often sessions that are too old to count are forgotten.
_SWEEP = 500
_NEVER = -2 * SESSION_MEMORY


def _lone_steps(sizes: Floats, e_values: Floats, most_gain: float) -> Ints:
    """By stake and outcome, the change in log wealth from a call that is in no session."""
    gains = np.minimum(1 + sizes * (e_values - 1), most_gain)
    return np.pad(np.floor(np.log(gains) * STEPS_A_NAT).astype(np.int64), ((0, 0), (0, 1)))


def _worthwhile(e_value: float, *, common: bool) -> list[_Stake]:
    """The broad stakes that a call with the best e-value pays well enough."""
    stakes = (*_BROAD[:-1], _HALF, _BROAD[-1]) if common else _BROAD
    gains = {s: (1 - s.size + s.size * e_value) / (1 - s.size * common) for s in stakes}
    return [stake for stake in stakes if gains[stake] >= _LEAST_GAIN]


class Bets:
    """An outcome is a place in `e_values`. The one past its end is a call that says nothing."""

    def __init__(self, e_values: Floats, test: Excess, share: float, calls: float = 1) -> None:
        """`share` is of the false alarms. `calls` is how many of a usual session's are bet on."""
        most_gain, deep = test.most_gain, () if test.clumped else _DEEP
        bold = _worthwhile(e_values.max(), common=test.common)
        bold, spread = bold or [_BROAD[-1]], replace(_ON_A_SESSION, size=_ON_A_SESSION.size / calls)
        # A bound that rests on whole sessions is cautious already.
        spread = replace(spread, caution=1) if test.clumped else spread
        self._stakes = [*deep, *[spread] * (calls >= 2 and spread.size < bold[0].size), *bold]
        self._cap = math.log(most_gain)
        sizes, claims, first_turns, margins, cautions = np.array([*map(astuple, self._stakes)]).T[
            ..., None
        ]
        cautious = e_values / cautions
        self._sizes, self._first_turns = sizes[:, 0], first_turns[:, 0]
        self._wins = np.append(e_values > 0, False)
        self._winnings = (sizes * cautious / (1 + margins * cautious)).T

        # By stake, for each band of turns and each outcome. A later turn's step is what it pays.
        self._band_starts = np.unique(first_turns.clip(2))
        costs = np.ceil(sizes * STEPS_A_NAT).astype(np.int64) * (self._band_starts >= first_turns)
        lone = _lone_steps(sizes, cautious, most_gain) * (first_turns == 1)
        self._steps = np.hstack([lone, -costs.repeat(len(self._wins), axis=1)])
        # A deep stake pays the least step on other calls too. Or else the rare session that goes
        # deeper than the baseline's would add up, over weeks, to a change that never happened.
        self._steps[: len(deep)] = np.minimum(self._steps[: len(deep)], -1)

        # Never the boldest, or a change that only just raises the signal would soon lower it too.
        least = min(bold[0].size, _BROAD[-2].size)
        self.smallest: Ints = _lone_steps(np.array([[least]]), e_values, most_gain)[0]
        """By outcome, the step of a lone call under the stake on the smallest change."""
        self.handicaps: Floats = np.log(sizes * claims.sum() / (share * claims)) * STEPS_A_NAT
        """What each stake adds to the threshold, so that it keeps to its share of false alarms."""

    def __len__(self) -> int:
        """How many stakes there are. The boldest is the last."""
        return len(self._stakes)

    def steps(self, runs: State, outcomes: Ints, calls: Observations) -> Ints:
        """The change in log wealth, by stake and call.

        `runs` has the sessions that have one, each with the row of its last win, and for each
        stake its run's start and winnings. A start counts the session's bets, with 0 for its first
        one in the next batch.
        """
        if not (runs or calls.sessions.any()):
            return self._steps.take(outcomes, axis=1)
        is_bet = (calls.sessions != 0) & (outcomes < len(self._wins) - 1)
        turns = np.where(is_bet, calls.turns, 1)
        steps: Ints = self._steps.take(self._bands(turns) * len(self._wins) + outcomes, axis=1)

        # Most sessions never win, and need no count of their bets.
        known, last_wins = unpacked(runs.get("sessions", ""), ("<i8", (2,))).T
        winners = calls.sessions[is_bet & self._wins[outcomes]]
        sessions = np.union1d(known, winners) if len(winners) else known
        forgotten = calls.rows[-1] // _SWEEP * _SWEEP - SESSION_MEMORY
        owners = sessions.searchsorted(calls.sessions)
        bets = np.flatnonzero(is_bet & (np.append(sessions, 0)[owners] == calls.sessions))
        if not (len(bets) or (last_wins <= forgotten).any()):
            return steps

        held, rows = np.zeros((len(sessions), len(self), 2)), np.full(len(sessions), _NEVER)
        at = sessions.searchsorted(known)
        held[at], rows[at] = unpacked(runs.get("held", ""), ("<f8", held.shape[1:])), last_wins
        bets = bets[np.argsort(owners[bets], kind="stable")]
        if (wins := self._wins[outcomes[bets]]).any():
            won, numbers = bets[wins], _places(owners[bets])[wins]
            steps[:, won] += self._win(
                held, rows, owners[won], calls[won], numbers, outcomes[won]
            ).T
        counts = np.bincount(owners[bets], minlength=len(sessions))
        held[..., 0] = np.where(held[..., 1], held[..., 0] - counts[:, None], 0)
        runs.clear()
        if (kept := rows > forgotten).any():
            runs |= {"sessions": packed(np.c_[sessions, rows][kept]), "held": packed(held[kept])}
        return steps

    def _bands(self, turns: Ints) -> Ints:
        """0 for a first turn, and one more for each turn from which further stakes bet."""
        return np.searchsorted(self._band_starts, turns, side="right")

    def _win(
        self,
        held: Floats,
        last_wins: Ints,
        owners: Ints,
        calls: Observations,
        bets: Ints,
        outcomes: Ints,
    ) -> Ints:
        """What each winning call gains, by stake. A first turn's gain is in its step already.

        It changes `held` and `last_wins`, in which `owners` are the calls' places. The calls come
        by session. All sessions' first wins are settled at once, then their second.
        """
        gains, places = np.zeros((len(calls), len(self))), _places(owners)
        rounds = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])
        for now in rounds:
            own, turns, rows = owners[now], calls.turns[now, None], calls.rows[now]
            held[own[(turns[:, 0] == 1) | (rows - last_wins[own] >= SESSION_MEMORY)]] = 0
            extended, gain = self._extend(held[own], bets[now, None], self._winnings[outcomes[now]])
            betting = turns >= self._first_turns
            held[own] = np.where(betting[..., None], extended, held[own])
            gains[now], last_wins[own] = gain * (betting & (turns > 1)), rows
        return np.floor(gains * STEPS_A_NAT).astype(np.int64)

    def _extend(self, runs: Floats, bets: Ints, winnings: Floats) -> tuple[Floats, Floats]:
        """The runs with one more win, and the gains in log wealth before the stakes are paid."""
        starts, won = runs[..., 0], runs[..., 1]
        lasts = (won > 0) & (np.log1p(won) > self._sizes * (bets - starts))
        starts, won = np.where(lasts, starts, bets), won * lasts
        staked = self._sizes * (bets - starts)
        stopped, cap = staked >= _MOST_STAKED, self._cap + staked
        totals = np.where(stopped, won, (won + winnings).round(4))
        gains = np.minimum(np.log1p(totals), cap + self._sizes) - np.minimum(np.log1p(won), cap)
        return np.stack([starts + stopped, totals], axis=-1), np.where(stopped, self._sizes, gains)


def _places(ordered: Ints) -> Ints:
    """
    >>> _places(np.array([3, 3, 8, 9, 9, 9])).tolist()
    [0, 1, 0, 0, 1, 2]
    """
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
