import io
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._ingest.rows.times import parse_time
from tests import seams
from tests.connectors.logs import lines, notes_on, outline, rows_in, write

MOMENT = datetime(2026, 1, 31, 14, 30, tzinfo=UTC)
SPELLINGS = [
    *(1769869800, 1769869800.0, "1769869800000", 1769869800_000000, 1769869800_000000000),
    *("1,769,869,800", "1.7698698E+09", 46053.6041666667, "46053,6041666667", 20260131143000),
    *("2026-01-31T14:30:00Z", "2026-01-31 14:30:00,000", "2026-01-31T20:00+0530", "20260131T1430"),
    *("2026/01/31 14:30", "31/01/2026 14:30", "1/31/26 2:30 PM", "31.01.2026 14:30"),
    *("Jan 31, 2026 9:30 AM EST", "31-Jan-26 14:30", "Sat, 31 Jan 2026 14:30:00 GMT"),
    *("31/Jan/2026:15:30:00 +0100", "2026-01-31 16:30 UTC+2", "2026-01-31 15:30:00 +0100 CET"),
    *("2026-01-31 15:30 Europe/Berlin", "2026-01-31T15:30+01:00[Europe/Berlin]"),
    "Sat Jan 31 2026 15:30:00 GMT+0100 (Central European Standard Time)",
    "2026年1月31日 14:30",
    {"$date": "2026-01-31T14:30:00Z"},
]


@pytest.fixture(params=["UTC0", "EST5EDT", "CET-9"])
def host_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("host_zone")
def test_every_spelling_is_the_same_moment_in_any_host_zone():
    assert [each for each in SPELLINGS if parse_time(each) != MOMENT] == []


@pytest.mark.parametrize(
    "value",
    ["yesterday", "Jan 31", "March 2026", "2026-02-30", "2026-01-31 14:30 IST", "01/02/2026", 1e99],
)
def test_what_cannot_be_told_is_not_guessed(value):
    with pytest.raises(ValueError, match="--map"):
        parse_time(value)


@given(st.integers(946_684_800, 4_000_000_000), st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_an_epochs_unit_follows_from_its_size(seconds, unit):
    assert parse_time(seconds * unit) == datetime(1970, 1, 1, tzinfo=UTC) + timedelta(0, seconds)


@given(st.text("0123456789-/.:+ TZeJanPM[]", max_size=30))
def test_any_text_is_a_time_or_a_value_error(text):
    try:
        zone = parse_time(text).tzinfo
    except ValueError:
        zone = UTC
    assert zone is UTC


def dated(*dates):
    return lines(*({"prompt": "a", "date": date} for date in dates))


@pytest.mark.parametrize(("last", "month"), [("13/02/2026", 2), ("02/13/2026", 1)])
def test_a_date_far_down_the_file_settles_the_order(last, month, tmp_path):
    path = write(tmp_path / "a", dated(*["01/02/2026"] * 1001, last))
    assert rows_in(path)[0].time.month == month
    assert f"{last!r} in line 1002" in notes_on(path)


def test_a_pipe_is_settled_by_its_rows_at_hand(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(dated("1/2/26", "13/2/26"))))
    assert [row.time.day for row in rows_in("-")] == [1, 13]


def test_an_order_that_nothing_settles_is_asked_for(tmp_path):
    path = write(tmp_path / "a", dated("01/02/2026"))
    with seams.refused(r"line 1: .*'01/02/2026'.*date_order=dmy"):
        rows_in(path)
    assert rows_in(path, "date_order=mdy")[0].time.month == 1
    write(path, dated("13/02/2026", "01/02/2026", "02/13/2026"))
    assert outline(rows_in(path)) == ["a", 2, "a"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("31.01.2026 14:30", "2026-01-31T13:30"),
        ("2026-07-01 14:30", "2026-07-01T12:30"),
        ("46053.5", "2026-01-31T11:00"),
        ("2026-01-31T14:30Z", "2026-01-31T14:30"),
        ("1769869800", "2026-01-31T14:30"),
    ],
)
def test_a_given_zone_applies_only_to_times_that_name_none(tmp_path, written, meant):
    path = tmp_path / "log.csv"
    path.write_text(f"prompt,time\nHow much is it?,{written}\n")
    (trace,) = rows_in(path, "timezone=Europe/Berlin")
    assert trace.time.isoformat() == f"{meant}:00+00:00"
