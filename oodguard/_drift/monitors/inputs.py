"""Too many prompts are unusual. Only the axes of the prompt count, never that of the reply."""

from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.excess import ExcessMonitor, Signal
from oodguard._drift.monitors.observations import INPUT_AXES, Usual


def input_monitor(usual: Usual) -> Monitor:
    return ExcessMonitor(usual, [_signal(column) for column in range(len(INPUT_AXES))])


def _signal(column: int) -> Signal:
    is_task = INPUT_AXES[column] == "task"
    return Signal(
        name=INPUT_AXES[column],
        kind="input_drift",
        read=lambda calls: calls.oddness[:, column],
        tails=(0.04, 0.015, 0.005, 0.002),
        # A new topic is the change that must be found soonest, and its bound has the most rows.
        confidence=0.8 if is_task else 0.97,
        floor=0.002,
        most_gain=20,
        by_topic=False,  # A new topic lands in the loosest of the known ones.
        weight=6 if is_task else 1,
    )
