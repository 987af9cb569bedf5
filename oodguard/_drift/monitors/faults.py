"""More replies than usual fail a check, or more calls fail outright."""

from dataclasses import replace

from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.bounds import upper_bound
from oodguard._drift.monitors.excess import ExcessMonitor, Signal
from oodguard._drift.monitors.observations import CHECKS, Usual
from oodguard._incidents.incident import Kind

# Many logs hold only the calls that succeeded, and every provider drops a few.
_ALWAYS_ALLOWED = 0.015
# An outage must page even if the baseline was fitted during one.
_NEVER_ALLOWED = 0.25


def check_monitor(usual: Usual) -> Monitor:
    answers = [_signal(code, "answer_drift") for code in ("cut_off", "no_answer", "refusal")]
    return ExcessMonitor(usual, [_signal("loop", "reasoning_drift"), *answers])


def failure_monitor(usual: Usual) -> Monitor:
    # The baseline keeps the few calls that failed with no error but their finish reason.
    rate = min(usual.failure_rate + float(usual.seen.failed.mean()), 1)
    allowed = min(max(upper_bound(rate, len(usual.seen)), _ALWAYS_ALLOWED), _NEVER_ALLOWED)
    signal = replace(_signal("failed", "call_failures"), floor=allowed, stated_rate=True)
    return ExcessMonitor(usual, [signal])


def _signal(code: str, kind: Kind) -> Signal:
    column = CHECKS.index(code)
    return Signal(name=code, kind=kind, read=lambda calls: calls.checks[:, column])
