"""Every monitor of the scored stream. Adding one is a file and a line here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.capture import CaptureMonitor
from oodguard._drift.monitors.collapse import collapse_monitor
from oodguard._drift.monitors.faults import check_monitor, failure_monitor
from oodguard._drift.monitors.generic import generic_monitor
from oodguard._drift.monitors.inputs import input_monitor
from oodguard._drift.monitors.lengths import length_monitor
from oodguard._drift.monitors.mix import MixMonitor
from oodguard._drift.monitors.observations import Mask, Observations, Usual
from oodguard._drift.monitors.style import StyleMonitor
from oodguard._drift.monitors.turns import is_drawn

Cohort = Literal["all", "familiar", "reshaped", "odd"]
"""Which prompts a monitor watches. `reshaped` ones are usual tasks in an unusual form."""

CHANGED_INPUTS: tuple[Cohort, ...] = ("reshaped", "odd")

Selection = Callable[[Observations], Mask]


def _every_call(calls: Observations) -> Mask:
    return np.ones(len(calls), np.bool_)


def _replies(calls: Observations) -> Mask:
    """An outage has none, and so cannot pass for their recovery."""
    return np.asarray(~calls.failed)


def _first_turns(calls: Observations) -> Mask:
    return np.asarray(_replies(calls) & (calls.turns == 1))


def _later_turns(calls: Observations) -> Mask:
    return _replies(calls) & is_drawn(calls.sessions, calls.turns)


@dataclass(frozen=True, slots=True)
class Entry:
    build: Callable[[Usual], Monitor]
    cohort: Cohort
    share: float
    """Of the budget of false incidents. With `DAILY_SET_SHARE`, the shares add up to 1."""
    reads: Selection = _replies
    """The calls that it is given, of the baseline and of live traffic alike."""
    outright: bool = False
    """What it finds is a fault in any traffic, where drift is one only against a fair baseline."""


DAILY_SET_SHARE = 0.02
"""For the daily set of probes, which reads no stream."""

_reasoning_style = partial(StyleMonitor, part="reasoning")
_answer_style = partial(StyleMonitor, part="answer")

MONITORS: Mapping[str, Entry] = {
    "inputs": Entry(input_monitor, "all", 0.50, _every_call),
    "mix": Entry(MixMonitor, "all", 0.02, _first_turns),
    "later_mix": Entry(MixMonitor, "all", 0.01, _later_turns),
    "collapse": Entry(collapse_monitor, "familiar", 0.10, outright=True),
    "lengths": Entry(length_monitor, "familiar", 0.05),
    "checks": Entry(check_monitor, "familiar", 0.06, outright=True),
    "reasoning_style": Entry(_reasoning_style, "familiar", 0.11, _first_turns),
    "answer_style": Entry(_answer_style, "familiar", 0.03, _first_turns),
    "later_reasoning_style": Entry(_reasoning_style, "familiar", 0.01, _later_turns),
    "later_answer_style": Entry(_answer_style, "familiar", 0.01, _later_turns),
    "generic": Entry(generic_monitor, "familiar", 0.02),
    "capture": Entry(CaptureMonitor, "familiar", 0.02),
    "failures": Entry(failure_monitor, "all", 0.02, _every_call, outright=True),
    "collapse_on_changed": Entry(collapse_monitor, "reshaped", 0.01),
    "checks_on_changed": Entry(check_monitor, "odd", 0.01),
}


def entry_of(signal: str) -> Entry:
    """A signal is named `MONITOR.SIGNAL`."""
    return MONITORS[signal.partition(".")[0]]
