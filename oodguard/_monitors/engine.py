"""Runs every monitor over a stream. The worker, `backtest` and the benchmark all use this."""

from dataclasses import replace

import numpy as np

from oodguard._monitors.base import Finding, State
from oodguard._monitors.episodes import Change, Episode, Episodes
from oodguard._monitors.observations import INPUT_AXES, Mask, Observations, Usual
from oodguard._monitors.pace import calls_a_month
from oodguard._monitors.registry import CHANGED_INPUTS, MONITORS, Lane
from oodguard._monitors.repeats import first_of_each

FORMAT = 1
"""Of the state. Raise it whenever a monitor would misread what an older release stored."""

# Task scores: nine in ten usual prompts are below the first, and half below the second.
_FAMILIAR = 1.0
_TYPICAL = 0.3
_RECENT = 32
_ODD_AMONG_RECENT = 4


class Engine:
    """Holds no state of its own, so one serves any number of streams on its baseline."""

    def __init__(self, usual: Usual, *, budget: float = 1.0, may_page: bool = True) -> None:
        """`budget` is in false incidents a month."""
        self._budget, self._may_page = budget, may_page
        self._monitors = {name: entry.build(usual) for name, entry in MONITORS.items()}
        self._known_sessions = len(set(usual.seen.sessions.tolist()))

    def update(self, state: State, calls: Observations) -> list[Change]:
        """Reads the next calls into `state`, which starts empty and stays fit for JSON."""
        paces = calls_a_month(state.setdefault("pace", {}), calls.times)
        counted = first_of_each(
            state.setdefault("repeats", {}), calls.sessions, calls.prompts, self._known_sessions
        )
        if not counted.any():
            return []
        units, rarity = calls[counted], np.log(paces[counted] / self._budget)
        state["units"] = state.get("units", 0) + len(units)
        lanes = _lanes(state, units)
        found: list[tuple[Finding, bool]] = []
        for name, entry in MONITORS.items():
            own = state.setdefault("monitors", {}).setdefault(name, {})
            found += [
                (replace(finding, signal=f"{name}.{finding.signal}"), entry.lane in CHANGED_INPUTS)
                for finding in self._monitors[name].update(
                    own, units, lanes[entry.lane], rarity - np.log(entry.share)
                )
            ]
        episodes = self._episodes(state)
        changes = [
            change
            for finding, on_changed_inputs in sorted(found, key=lambda each: each[0].row)
            for change in episodes.take(finding, on_changed_inputs=on_changed_inputs)
        ]
        state["episodes"] = episodes.state()
        return changes

    def open_episodes(self, state: State) -> list[Episode]:
        return list(self._episodes(state).open.values())

    def dismiss(self, state: State, number: int) -> None:
        """Drops an open episode and its signals' evidence. A change that goes on opens anew."""
        episodes = self._episodes(state)
        for name in episodes.open.pop(number).up:
            monitor, _, signal = name.partition(".")
            own = state["monitors"][monitor]
            own.get(signal, own).clear()
        state["episodes"] = episodes.state()

    def _episodes(self, state: State) -> Episodes:
        return Episodes(state.get("episodes", {}), may_page=self._may_page)


def _lanes(state: State, units: Observations) -> dict[Lane, Mask]:
    """Replies are judged on familiar prompts, so that a new topic's habits are not called harm.

    Some prompts of a new topic pass for familiar. So while many are odd, only typical ones do.
    """
    odd = units.odd
    recent = np.concatenate([state.get("recent", [False] * _RECENT), odd])
    state["recent"] = recent[-_RECENT:].tolist()
    totals = np.cumsum(recent)
    shifting = totals[_RECENT:] - totals[:-_RECENT] >= _ODD_AMONG_RECENT
    task = units.oddness[:, INPUT_AXES.index("task")]
    return {
        "all": np.ones(len(units), np.bool_),
        "familiar": ~odd & (task < np.where(shifting, _TYPICAL, _FAMILIAR)),
        "reshaped": odd & (task < _FAMILIAR),
        "odd": odd,
    }
