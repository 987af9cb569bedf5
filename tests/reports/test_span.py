from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._core.settings.alerts import DAYS, ReportSettings
from oodguard._core.span import HOUR, WEEK, Span
from oodguard._reports.sections.volume import find_gaps
from oodguard._reports.sending import latest_run
from oodguard._trace.records import Period
from tests.reports.stage import MONDAY

ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe"]
zones = st.sampled_from(ZONES).map(ZoneInfo)
moments = st.integers(0, 2 * 365 * 24 * 60).map(lambda n: MONDAY + timedelta(minutes=n))


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("day", "hour", "now", "expected"),
    [
        ("Mon", 9, "2026-03-23T08:00", "2026-03-23T08:00"),
        ("Mon", 9, "2026-03-30T06:59", "2026-03-23T08:00"),
        ("Mon", 9, "2026-03-30T07:00", "2026-03-30T07:00"),
        ("sunday", 2, "2026-03-29T12:00", "2026-03-29T01:00"),  # 02:00 does not exist.
        ("sunday", 2, "2026-10-25T01:30", "2026-10-25T00:00"),  # 02:00 comes twice.
        ("monday", 0, "2026-07-05T22:30", "2026-07-05T22:00"),  # Still Sunday in UTC.
    ],
)
def test_runs_follow_the_wall_clock(day, hour, now, expected):
    schedule = ReportSettings(day=day, hour=hour, timezone="Europe/Berlin")
    assert latest_run(schedule, at(now)) == at(expected)


@given(moments, st.sampled_from(DAYS), st.integers(0, 23), st.sampled_from(ZONES))
def test_the_latest_run_is_within_a_week_and_on_its_day(now, day, hour, zone):
    schedule = ReportSettings(day=day, hour=hour, timezone=zone)
    run = latest_run(schedule, now)
    assert timedelta(0) <= now - run <= WEEK + HOUR
    assert DAYS[run.astimezone(schedule.zone).weekday()] == day
    assert latest_run(schedule, run) == run


@pytest.mark.parametrize("zone", [*map(ZoneInfo, ZONES)])
def test_a_year_of_weekly_reports_counts_every_hour_once(zone):
    weeks = [Span.week_before(date(2026, 1, 5) + n * WEEK, zone) for n in range(53)]
    for last, this in pairwise(weeks):
        assert this.is_week
        assert this.since == last.until == this.previous.until
        assert abs(this.previous.since - last.since) <= HOUR * (zone.key.endswith("Howe"))
        assert [name[:3] for name in this.parts()] == [day[:3].title() for day in DAYS]


@given(moments, st.integers(1, 60 * 24 * 900), zones)
def test_the_parts_of_any_span_are_few_and_cover_it(until, minutes, zone):
    since = until - timedelta(minutes=minutes)
    span = Span.covering(Period(since, until), zone, until)
    parts = list(span.parts().values())
    assert span.since <= since < until <= span.until
    assert len(parts) <= 10
    assert [span.since, *(p.until for p in parts)] == [*(p.since for p in parts), span.until]


def gaps_in(busy, *, hourly=30, first=-168, now=168):
    span = Span(MONDAY, MONDAY + WEEK, ZoneInfo("UTC"))
    received = {MONDAY + n * HOUR: hourly for n in range(first, now) if busy(n)}
    found = find_gaps(received, span, MONDAY + now * HOUR)
    return [((gap.span.since - MONDAY) / HOUR, gap.length / HOUR, gap.unusual) for gap in found]


def test_an_outage_is_a_gap_and_nights_and_weekends_are_not():
    def office(hour):
        return 8 <= hour % 24 < 18 and hour // 24 % 7 < 5

    assert gaps_in(office) == []
    assert gaps_in(lambda hour: office(hour) and hour not in (34, 35)) == [(34, 2, True)]
    assert not any(unusual for *_, unusual in gaps_in(office, first=0))


def test_gaps_lie_between_the_first_trace_and_now():
    assert gaps_in(lambda hour: True, first=50, now=100) == []
    assert gaps_in(lambda hour: hour < 60, first=0) == [(60, 108, True)]
    assert gaps_in(lambda hour: hour % 5 == 0, hourly=1) == []
