"""The parts of the week, between which usual traffic may differ."""

import numpy as np
from numpy.typing import NDArray

HOUR = 3_600
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 30 * DAY

# Short enough to tell night from morning, and long enough for a small baseline to fill.
_SLOT_HOURS = 3
_SLOTS_A_DAY = 24 // _SLOT_HOURS
UNTIMED = 2 * _SLOTS_A_DAY
SLOTS = UNTIMED + 1


def weekday(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Monday is 0."""
    return np.asarray((np.floor(times / DAY) + 3) % 7)


def slots(times: NDArray[np.float64]) -> NDArray[np.int64]:
    """Stretches of three hours in UTC, with weekdays and weekends apart.

    >>> slots(np.array([0, 4 * HOUR, 2 * DAY, np.nan])).tolist()  # 1970 began on a Thursday.
    [0, 1, 8, 16]
    """
    unknown = np.isnan(times)
    hours = (np.where(unknown, 0, times) / HOUR).astype(np.int64)
    weekend = (hours // 24 + 3) % 7 >= 5
    return np.where(unknown, UNTIMED, hours % 24 // _SLOT_HOURS + weekend * _SLOTS_A_DAY)


def covers_a_day(times: NDArray[np.float64]) -> bool:
    """Whether the times can show a daily rhythm."""
    known = times[~np.isnan(times)]
    return len(known) > 0 and float(np.ptp(known)) >= 0.9 * DAY
