"""The reasoning or the answer is far longer or shorter than for similar prompts."""

import math

from oodguard._drift.monitors.base import Monitor
from oodguard._drift.monitors.excess import ExcessMonitor, Signal
from oodguard._drift.monitors.observations import Usual
from oodguard._incidents.incident import Kind


def length_monitor(usual: Usual) -> Monitor:
    return ExcessMonitor(
        usual,
        [
            _signal("longer_reasoning", "reasoning_drift", "reasoning_ratio", +1, times=2),
            _signal("shorter_reasoning", "reasoning_drift", "reasoning_ratio", -1, times=1.7),
            _signal("longer_answers", "answer_drift", "answer_ratio", +1, times=2),
            _signal("shorter_answers", "answer_drift", "answer_ratio", -1, times=2),
        ],
    )


def _signal(name: str, kind: Kind, column: str, sign: int, *, times: float) -> Signal:
    return Signal(
        name=name,
        kind=kind,
        read=lambda calls: sign * getattr(calls, column),
        least=math.log(times),
        tails=(0.05, 0.005),
        floor=0.01,
        # Slower than the collapse monitor, so that a collapse is not first announced as drift.
        most_gain=3,
    )
