"""When traces reach oodguard: which are recent, and whether a silence is unusual."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from oodguard._drift.monitors.base import State
from oodguard._drift.monitors.rhythm import DAY, HOUR, WEEK, weekday
from oodguard._scoring.measures.table import Floats, Ints, Mask

# So that a holiday has ordinary weeks to be compared with.
HISTORY = 4 * WEEK
LEAST_MISSING = 20
"""Chance alone leaves a stretch that should have had this many calls empty once in 500 million."""

LATE_AFTER = 15 * 60
"""A trace that arrives so many seconds after its own time is late. Hardly a call takes as long."""

# An arrival this soon after the trace's own time is a sign of life.
_LIVE_WITHIN = HOUR
# An app is live once fresh traces have arrived this many times, some minutes apart.
_VISITS = 4
_BETWEEN_VISITS = 300
# A daily job may run a little late, and a weekly rhythm must come round before it is forgotten.
_LONGEST_PAUSE = 26 * HOUR
_PAUSE_MEMORY = 8 * DAY


def note_arrivals(
    state: State, calls: Iterable[tuple[float, float]], *, sampled: bool = False
) -> None:
    """Reads each call's own time and the time it was received. A gap in a sample is no pause."""
    for time, received in calls:
        if abs(received - time) <= _LIVE_WITHIN:
            if sampled:
                state["last"] = max(state.get("last", received), received)
            _note_live(state, received)


def _note_live(state: State, received: float) -> None:
    last = state.setdefault("last", received)
    if received - state.get("visited", -math.inf) >= _BETWEEN_VISITS:
        state |= {"visited": received, "visits": min(state.get("visits", 0) + 1, _VISITS)}
    if 60 < (pause := received - last) <= _LONGEST_PAUSE:
        pauses, hour = state.setdefault("pauses", {}), str(int(last % DAY // HOUR))
        longest, when = pauses.get(hour, (0, 0))
        if pause >= 0.8 * longest or received - when > _PAUSE_MEMORY:
            pauses[hour] = [pause, received]
    state["last"] = max(last, received)


def outlasts_usual_pauses(state: State, since: float, now: float) -> bool:
    """Whether a live app has been silent for longer than it pauses at this time of day."""
    if state.get("visits", 0) < _VISITS or since - state["last"] > WEEK:
        return False
    pauses, hour = state.get("pauses", {}), int(since % DAY // HOUR)
    near = [pauses.get(str((hour + step) % 24), (0, 0))[0] for step in range(-2, 2)]
    return bool(now - since > max(near) + min(max(near), 2 * HOUR))


def missing_calls(by_hour: Mapping[int, int], since: float, now: float, usual: Floats) -> float:
    """How many calls the same hours had on the quietest past day or week.

    `by_hour` counts calls by hours since 1970. `usual` holds the baseline's times, which stand
    in for a week of history that the app does not have yet.
    """
    hours = np.arange(int(since // HOUR), int(min(now, since + WEEK) // HOUR) + 1)
    parts = np.minimum(now / HOUR, hours + 1) - np.maximum(since / HOUR, hours)
    history = int(hours[0]) - min(by_hour, default=int(hours[0]))
    if history < WEEK // HOUR:
        parts = parts * ~_idle_in(usual, hours)
    step = (WEEK if history >= WEEK // HOUR else DAY) // HOUR
    if history >= step:
        lags = range(step, history + 1, step)
        return min(_calls_in(by_hour, hours - lag, parts) for lag in lags)
    # With no day to compare with, the last hours must do, and only after a long silence.
    recent = [by_hour.get(int(hours[0]) - back, 0) for back in range(min(history, 2) + 1)]
    return float(np.mean(recent) * parts.sum()) if now - since >= HOUR else 0.0


def _calls_in(by_hour: Mapping[int, int], hours: Ints, parts: Floats) -> float:
    """Traffic may start and stop within an hour, or an hour off, so the edges count for little."""
    counts = np.array(
        [by_hour.get(hour, 0) for hour in range(int(hours[0]) - 1, int(hours[-1]) + 2)]
    )
    steady = np.minimum(np.minimum(counts[:-2], counts[2:]), counts[1:-1])
    return float(max(steady @ parts, counts[3:-3] @ parts[2:-2]))


def _idle_in(usual: Floats, hours: Ints) -> Mask:
    """Whether the baseline, if it spans the rhythm, has next to no calls around each hour."""
    known = usual[~np.isnan(usual)]
    span = float(np.ptp(known)) if len(known) else 0.0
    if span < DAY:
        return np.zeros(len(hours), np.bool_)

    def place(times: Floats) -> Ints:
        return (times % DAY // HOUR + 24 * (weekday(times) >= 5) * (span >= 6 * DAY)).astype(int)

    idle = np.bincount(place(known), minlength=48) < len(known) / 500
    around = [idle[place((hours + step).astype(np.float64) * HOUR)] for step in (-1, 0, 1)]
    return np.asarray(np.any(around, axis=0))
