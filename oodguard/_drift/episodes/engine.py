"""Runs every monitor over a stream. The worker, `backtest` and the benchmark all use this."""

import pickle
from dataclasses import replace

import numpy as np

from oodguard._drift.episodes.episodes import Change, Episode, Episodes
from oodguard._drift.monitors.base import RELAPSE_ROWS, SignalChange, State
from oodguard._drift.monitors.observations import Observations, Usual
from oodguard._drift.monitors.pace import calls_a_month
from oodguard._drift.monitors.registry import DAILY_SET_SHARE, RATINGS_SHARE, monitors
from oodguard._drift.monitors.turns import REPEAT, count_turns
from oodguard._scoring.measures.base import Cohort
from oodguard._scoring.measures.table import Floats, Mask

FORMAT = 2
"""Of the state. Raise it whenever a monitor would misread what an older release stored."""

# Task scores: nine in ten usual prompts are below the first, and half below the second.
_FAMILIAR = 1.0
_TYPICAL = 0.3
# About 3% of usual prompts are odd on some axis, so 4 of the last 32 seldom are.
_RECENT = 32
_ODD_AMONG_RECENT = 4


class MonitorEngine:
    """Holds no state of its own, so one serves any number of streams on its baseline."""

    def __init__(self, usual: Usual, *, budget: float = 1.0, provisional: bool = False) -> None:
        """`budget` is in false incidents a month."""
        self._budget, self._provisional = budget, provisional
        self._entries = monitors()
        self._monitors = {
            name: monitor
            for name, entry in self._entries.items()
            if len((own := usual.only(entry.reads(usual.seen))).seen)
            if not (monitor := entry.build(own)).is_blind
        }
        # A new measure takes from the others only where together they would overspend.
        claimed = sum(self._entries[name].share for name in self._monitors)
        self._overdraft = max(claimed / (1 - DAILY_SET_SHARE - RATINGS_SHARE), 1)
        self._known_sessions = len(set(usual.seen.sessions.tolist()))
        self._stock_prompts = usual.stock_prompts

    def update(self, state: State, calls: Observations) -> list[Change]:
        """Reads the next calls into `state`, which starts empty and stays fit for JSON."""
        return self.read(state, self.with_turns(state, calls))

    def with_turns(self, state: State, calls: Observations) -> Observations:
        """The first half of `update`: each call gets its turn, or is marked as a repeat."""
        prompts = calls.rows if self._stock_prompts else calls.prompts
        turns = count_turns(
            state.setdefault("turns", {}), calls.sessions, prompts, self._known_sessions
        )
        return replace(calls, turns=turns)

    def read(self, state: State, calls: Observations, share: float = 1) -> list[Change]:
        """The second half, for calls that have their turns. It spends a `share` of the budget."""
        paces = calls_a_month(state.setdefault("pace", {}), calls.times)
        if not (counted := calls.turns != REPEAT).any():
            return []
        units, rarity = calls[counted], np.log(paces[counted] / (share * self._budget))
        state["replies"] = state.get("replies", 0) + int((~units.failed).sum())
        cohorts, changes = _cohorts(state, units), []
        while len(units):
            read, found = self._read_to_an_abrupt_end(state, units, cohorts, rarity)
            changes += self._gather(state, found)
            units, rarity = units[read:], rarity[read:]
            cohorts = {cohort: watched[read:] for cohort, watched in cohorts.items()}
        return changes

    def open_episodes(self, state: State) -> list[Episode]:
        return list(self._episodes(state).open.values())

    def is_fading(self, state: State, episode: Episode) -> bool:
        """Whether the latest calls speak against it, though they are too few to resolve it."""
        judges = [episode.lead] if episode.lead in episode.up else episode.up
        return all(_state_of(state, name).get("fading") for name in judges)

    def dismiss(self, state: State, number: int) -> None:
        """Drops an open episode and its signals' evidence. A change that goes on opens anew."""
        episodes = self._episodes(state)
        for name in episodes.open.pop(number).up:
            _state_of(state, name).clear()
        state["episodes"] = episodes.state()

    def _read_to_an_abrupt_end(
        self, state: State, units: Observations, cohorts: dict[Cohort, Mask], rarity: Floats
    ) -> tuple[int, list[SignalChange]]:
        """How many units it read, and the findings in order. Without such an end it reads all.

        The other signals are then looked at as they stood at that row, however the batch is cut.
        """
        before = pickle.dumps(state.setdefault("monitors", {}))  # The quickest deep copy.
        found = self._signal_changes(state, units, cohorts, rarity)
        end = next((finding.row for finding in found if finding.abrupt), units.rows[-1])
        if (count := int((units.rows <= end).sum())) < len(units):
            state["monitors"] = pickle.loads(before)
            found = self._signal_changes(state, units[:count], cohorts, rarity[:count])
        return count, found

    def _signal_changes(
        self, state: State, units: Observations, cohorts: dict[Cohort, Mask], rarity: Floats
    ) -> list[SignalChange]:
        found = []
        for reads in dict.fromkeys(self._entries[name].reads for name in self._monitors):
            rows = np.flatnonzero(reads(units))
            read = units if len(rows) == len(units) else units[rows]
            found += [
                replace(finding, signal=f"{name}.{finding.signal}")
                for name, monitor in self._monitors.items()
                if (entry := self._entries[name]).reads is reads and len(read)
                for finding in monitor.update(
                    state["monitors"].setdefault(name, {}),
                    read,
                    cohorts[entry.cohort][rows],
                    rarity[rows] - np.log(entry.share / self._overdraft),
                )
            ]
        return sorted(found, key=lambda finding: finding.row)

    def _gather(self, state: State, found: list[SignalChange]) -> list[Change]:
        episodes, changes = self._episodes(state), []
        for finding in found:
            changes += episodes.take(finding)
        if end := next((finding for finding in found if finding.abrupt), None):
            changes += _end_together(
                state, episodes, end.row, {f.signal for f in found if f.abrupt}
            )
        state["episodes"] = episodes.state()
        return changes

    def _episodes(self, state: State) -> Episodes:
        return Episodes(state.get("episodes", {}), provisional=self._provisional)


def _state_of(state: State, name: str) -> State:
    """A monitor of one signal has no separate state for it."""
    monitor, _, signal = name.partition(".")
    own: State = state["monitors"][monitor].get(signal, state["monitors"][monitor])
    return own


def _end_together(state: State, episodes: Episodes, row: int, stopped: set[str]) -> list[Change]:
    """Ends an episode whose large change has stopped, if its fainter signs look usual too.

    Those would need hundreds of calls to come down. They start afresh, so one that goes on opens
    a new episode.
    """
    if row - state.get("ended_abruptly", -RELAPSE_ROWS) < RELAPSE_ROWS:
        return []
    changes = []
    for episode in list(episodes.open.values()):
        others = [_state_of(state, name) for name in episode.up]
        if stopped & set(episode.signals) and all(own.get("quiet") for own in others):
            for own in others:
                own.clear()
            changes.append(episodes.end(episode, row))
            state["ended_abruptly"] = row
    return changes


def _cohorts(state: State, units: Observations) -> dict[Cohort, Mask]:
    """Which calls each cohort watches.

    Replies are judged on familiar prompts, so that a new topic's habits are not called harm.
    Some prompts of a new topic pass for familiar, so the bar is raised while many are odd.
    """
    odd = units.odd
    recent = np.concatenate([state.get("recent", [False] * _RECENT), odd])
    state["recent"] = recent[-_RECENT:].tolist()
    totals = np.cumsum(recent)
    shifting = totals[_RECENT:] - totals[:-_RECENT] >= _ODD_AMONG_RECENT
    task = units.columns["axis.task"]
    return {
        "all": np.ones(len(units), np.bool_),
        "familiar": ~odd & (task < np.where(shifting, _TYPICAL, _FAMILIAR)),
        "reshaped": odd & (task < _FAMILIAR),
        "odd": odd,
    }
