"""More replies than usual fail a check, or more calls fail outright."""

from oodguard._monitors.base import Monitor
from oodguard._monitors.excess import ExcessMonitor, Signal
from oodguard._monitors.incident import Kind
from oodguard._monitors.observations import CHECKS, Usual


def check_monitor(usual: Usual) -> Monitor:
    answers = [_signal(code, "answer_drift") for code in ("cut_off", "no_answer", "refusal")]
    return ExcessMonitor(usual, [_signal("loop", "reasoning_drift"), *answers])


def failure_monitor(usual: Usual) -> Monitor:
    # A baseline leaves failed calls out, so it cannot say how many are usual.
    return ExcessMonitor(usual, [_signal("failed", "call_failures", floor=0.15)])


def _signal(code: str, kind: Kind, floor: float = 0.005) -> Signal:
    column = CHECKS.index(code)
    return Signal(name=code, kind=kind, read=lambda calls: calls.checks[:, column], floor=floor)
