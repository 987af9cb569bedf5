import numpy as np
import pytest

from oodguard._drift.monitors import arrivals
from oodguard._drift.monitors.rhythm import DAY, HOUR, WEEK

MONDAY = 4 * DAY


def first_alarm(times, until, baseline=()):
    """Replays prompt arrivals, looking every ten minutes. The first time a silence is unusual."""
    state, by_hour, times = {}, {}, sorted(times)
    for time, following in zip(times, [*times[1:], until], strict=True):
        arrivals.note_arrivals(state, [(time, time)])
        by_hour[int(time // HOUR)] = by_hour.get(int(time // HOUR), 0) + 1
        for now in np.arange(time + 900, following, 600):
            if arrivals.outlasts_usual_pauses(state, time, now) and (
                arrivals.missing_calls(by_hour, time, now, np.array(baseline))
                >= arrivals.LEAST_MISSING
            ):
                return now
    return None


def office_hours(start, days):
    return [
        start + day * DAY + second
        for day in range(days)
        if day % 7 < 5
        for second in range(9 * HOUR + 600, 17 * HOUR + 1_200, 30)
    ]


def test_nights_and_weekends_are_usual_but_a_silent_morning_is_not():
    baseline = office_hours(MONDAY - WEEK, 8)[::5]
    outage = MONDAY + 15 * DAY + 11 * HOUR
    times = [time for time in office_hours(MONDAY, 16) if time < outage]
    assert first_alarm(times, outage + DAY, baseline) == pytest.approx(outage + 900, abs=700)


def test_a_quiet_app_is_given_time_in_proportion():
    times = MONDAY + np.cumsum(np.random.default_rng(0).exponential(2 * HOUR, 300))
    assert DAY < first_alarm(times.tolist(), times[-1] + WEEK) - times[-1] < 4 * DAY


def test_an_hourly_batch_job_may_pause_between_runs():
    times = [MONDAY + hour * HOUR + second for hour in range(60) for second in range(200)]
    assert HOUR < first_alarm(times, times[-1] + DAY) - times[-1] < 3 * HOUR


def test_an_app_fed_only_old_files_or_one_fresh_file_is_never_silent():
    old, once = {}, {}
    arrivals.note_arrivals(old, [(9 * DAY - n * HOUR, WEEK * 9 + n * HOUR) for n in range(99)])
    arrivals.note_arrivals(once, [(n, 999) for n in range(999)])
    assert not arrivals.outlasts_usual_pauses(old, WEEK * 10, WEEK * 11)
    assert not arrivals.outlasts_usual_pauses(once, 999, WEEK)
