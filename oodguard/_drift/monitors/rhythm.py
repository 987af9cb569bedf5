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


def hours(times: NDArray[np.float64]) -> NDArray[np.int64]:
    """The hour in UTC, and 24 more at the weekend."""
    return np.asarray((times / HOUR).astype(np.int64) % 24 + 24 * (weekday(times) >= 5))


def slots(times: NDArray[np.float64]) -> NDArray[np.int64]:
    """Stretches of three hours in UTC, with weekdays and weekends apart.

    >>> slots(np.array([0, 4 * HOUR, 2 * DAY, np.nan])).tolist()  # 1970 began on a Thursday.
    [0, 1, 8, 16]
    """
    unknown = np.isnan(times)
    return np.where(unknown, UNTIMED, hours(np.where(unknown, 0, times)) // _SLOT_HOURS)


def around(slot: int) -> list[int]:
    """Its hours and those on either side, on both kinds of day.

    >>> around(8)
    [7, 15, 0, 8, 1, 9]
    """
    return [(slot + step) % _SLOTS_A_DAY + day for step in (-1, 0, 1) for day in (0, _SLOTS_A_DAY)]


def stand_ins(seen: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each slot, itself if it was seen, and else the same hours of the other kind of day.

    >>> stand_ins(np.arange(8))[[1, 9, UNTIMED]].tolist()
    [1, 1, 16]
    """
    every = np.arange(UNTIMED)
    return np.append(np.where(np.isin(every, seen), every, np.roll(every, _SLOTS_A_DAY)), UNTIMED)


def covers_a_day(times: NDArray[np.float64]) -> bool:
    """Whether the times can show a daily rhythm."""
    known = times[~np.isnan(times)]
    return len(known) > 0 and float(np.ptp(known)) >= 0.9 * DAY
