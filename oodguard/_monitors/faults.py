"""More replies than usual fail a check, or more calls fail outright."""

from oodguard._monitors.base import Monitor
from oodguard._monitors.bounds import upper_bound
from oodguard._monitors.excess import ExcessMonitor, Signal
from oodguard._monitors.incident import Kind
from oodguard._monitors.observations import CHECKS, Usual

# Many logs hold only the calls that succeeded, and every provider drops a few.
_ALWAYS_ALLOWED = 0.015
# An outage must page even if the baseline was fitted during one.
_NEVER_ALLOWED = 0.25


def check_monitor(usual: Usual) -> Monitor:
    answers = [_signal(code, "answer_drift") for code in ("cut_off", "no_answer", "refusal")]
    return ExcessMonitor(usual, [_signal("loop", "reasoning_drift"), *answers])


def failure_monitor(usual: Usual) -> Monitor:
    allowed = upper_bound(usual.failure_rate, len(usual.seen))
    floor = min(max(allowed, _ALWAYS_ALLOWED), _NEVER_ALLOWED)
    return ExcessMonitor(usual, [_signal("failed", "call_failures", floor)])


def _signal(code: str, kind: Kind, floor: float = 0.005) -> Signal:
    column = CHECKS.index(code)
    return Signal(name=code, kind=kind, read=lambda calls: calls.checks[:, column], floor=floor)
