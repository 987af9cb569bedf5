"""More of the reasoning than usual makes no use of the user's context."""

from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.excess import ExcessMonitor, Signal
from oodguard._drift.monitors.observations import Usual

_SIGNAL = Signal(
    name="generic",
    kind="generic_reasoning",
    read=lambda calls: calls.generic,
    # Words are matched, so a few users with unusual profiles look generic whatever the model does.
    floor=0.05,
)


def generic_monitor(usual: Usual) -> Monitor:
    return ExcessMonitor(usual, [_SIGNAL])
