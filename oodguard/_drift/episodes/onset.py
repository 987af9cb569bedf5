"""Placing a change within a window, for the tests that know only the window."""

import numpy as np

from oodguard._drift.monitors.observations import Floats

_LEAST_VALUES = 20


def locate_onset(values: Floats) -> int | None:
    """The index at which the level rises, or None if ADWIN sees no step.

    ADWIN finds the step to within a bucket, and a least-squares split places it there.

    >>> locate_onset(np.r_[np.zeros(200), np.ones(60)]), locate_onset(np.zeros(260))
    (200, None)
    """
    # Imported here because river takes a second to load, and most incidents do not need it.
    from river.drift import ADWIN

    if len(values) < _LEAST_VALUES or not np.ptp(values):
        return None
    detector = ADWIN(delta=0.05, clock=1)
    for seen, value in enumerate(((values - values.min()) / np.ptp(values)).tolist(), start=1):
        detector.update(value)
        if detector.drift_detected:
            return _best_split(values[: seen + int(detector.width)])
    return None


def _best_split(values: Floats) -> int:
    before = np.arange(1, len(values))
    shortfall = -np.cumsum(values - values.mean())[:-1]
    return int((shortfall / np.sqrt(before * (len(values) - before))).argmax()) + 1
