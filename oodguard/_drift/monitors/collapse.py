"""The reasoning shrinks to under a third of what similar prompts get, or vanishes."""

import math

from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.excess import ExcessMonitor, Signal
from oodguard._drift.monitors.observations import Usual

COLLAPSED = math.log(3)

_SIGNAL = Signal(
    name="collapsed",
    kind="reasoning_collapse",
    read=lambda calls: -calls.reasoning_ratio,
    least=COLLAPSED,
    # Where lengths vary so much that many usual replies pass that mark, a second one is rarer.
    tails=(1.0, 0.03),
    # A terser model puts a few replies under the mark. That is drift, and is reported as such.
    floor=0.06,
)


def collapse_monitor(usual: Usual) -> Monitor:
    """Of the observations it reads only `rows`, `times`, `topics` and `reasoning_ratio`."""
    return ExcessMonitor(usual, [_SIGNAL])
