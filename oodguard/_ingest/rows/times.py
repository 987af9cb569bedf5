"""Reading times in their usual spellings. Nothing here depends on the host's zone or clock."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

from dateutil import parser

from oodguard._ingest.rows.names import DateOrder
from oodguard._trace.records import as_utc

# No way of writing a time is this long, and a lenient parser is slow on prose.
_LONGEST = 100
_WRAPPED = ("$date", "seconds", "_seconds", "timestamp")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - a spreadsheet counts wall-clock days
_SPREADSHEET_DAYS = (36_526, 73_051)  # The years 2000 to 2099.
_EPOCH_SECONDS = (4e8, 5e9)  # 1982 to 2128. No two units overlap in such a range.

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:e\+?\d\d?)?", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}([,. _])\d{3}(?:\1\d{3})+(?:[.,]\d+)?")
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d[0-5]\d)?")
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?(?: ?z| utc| ?[+-][\d:]+)?", re.I)
_NUMERIC_DATE = re.compile(r"(?<![\d:+/.-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_NAMED_ZONE = re.compile(r"[\[ ]([A-Z][a-z]+/[A-Za-z_/-]+)\]?$")
_REWRITES = [
    (re.compile(r"(?<=/\d{4}):"), " "),  # Web servers: 02/Jan/2026:10:00:00
    (re.compile(r"\s\([A-Za-z ]+\)$"), ""),  # JavaScript: GMT+0100 (Central European Time)
    (re.compile(r"(?:UTC|GMT)(?=[+-]\d)"), ""),  # dateutil would reverse the sign, as POSIX does.
    (re.compile(r"( [+-]\d{4}) [A-Z]{3,5}(?: m=.*)?$"), r"\1"),  # Go: +0100 CET
    (re.compile(r"^(\d{4})年(\d\d?)月(\d\d?)日"), r"\1-\2-\3 "),
    (re.compile(r"^(\d{4})\.(\d\d?)\.(\d\d?)"), r"\1-\2-\3"),
]
# CST, IST and BST are absent because each names several zones.
_ZONE_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "MSK": 3,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
}


class NotATimeError(ValueError):
    """A duration or a time of day: something that a column called "time" may fairly hold."""


class AmbiguousDateError(ValueError):
    """The day and the month could be either way round."""


def parse_time(value: object, order: DateOrder | None = None, zone: tzinfo = UTC) -> datetime:
    """The time in UTC. Raises `ValueError` with the mend if it cannot be told for certain.

    `zone` is that of a time which names none.

    >>> parse_time(1767225600000).isoformat()
    '2026-01-01T00:00:00+00:00'
    >>> parse_time("31/01/2026 2:30 PM GMT+1").isoformat()
    '2026-01-31T13:30:00+00:00'
    """
    if type(value) is int and _EPOCH_SECONDS[0] <= value // 10**9 < _EPOCH_SECONDS[1]:
        return _EPOCH + timedelta(microseconds=round(value, -3) // 1_000)  # As every span has two.
    if isinstance(value, Mapping):  # MongoDB, protobuf and loguru wrap their times.
        value = next((value[name] for name in _WRAPPED if name in value), None)
    text = value.isoformat() if isinstance(value, date) else str(value)[: _LONGEST + 1]
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    try:
        time = _from_text(text, order)
        is_local = time.tzinfo is None and time.year > _EPOCH.year
        time = as_utc(time.replace(tzinfo=zone) if is_local else time)
    except (NotATimeError, AmbiguousDateError):
        raise
    except (ValueError, ArithmeticError, LookupError, OSError):
        raise ValueError(
            f"{text[:60]!r} is not a time. Write it like 2026-01-31T14:30:00+01:00, "
            "or leave times unread with --map time="
        ) from None
    if time <= _EPOCH:
        raise NotATimeError(f"{text!r} is what programs write for no time")
    if time.year > 2200:
        raise ValueError(f"{text!r} is too far in the future to be the time of a call")
    return time


def order_shown_by(value: object) -> DateOrder | None:
    """The order of day and month, if this date can be read in only one."""
    if not (isinstance(value, str) and (found := _NUMERIC_DATE.search(value[:_LONGEST]))):
        return None
    first, second = int(found[1]), int(found[3])
    return "dmy" if second <= 12 < first else "mdy" if first <= 12 < second else None


def is_time_of_day(value: object) -> bool:
    return bool(_CLOCK.fullmatch(str(value)[:_LONGEST].strip()))


def _from_text(text: str, order: DateOrder | None) -> datetime:
    if len(text) > _LONGEST:
        raise ValueError
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if _COMPACT.fullmatch(text):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if _NUMBER.fullmatch(text):
        return _from_number(Decimal(text.replace(",", ".")))
    if is_time_of_day(text) or re.fullmatch(r"[\d.]+ ?(?:ms|s|sec|seconds)", text):
        raise NotATimeError(f"{text!r} has no date")
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _from_words(text, order)


def _from_number(number: Decimal) -> datetime:
    if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):
        if _EPOCH_SECONDS[0] <= number / per_second < _EPOCH_SECONDS[1]:
            return _EPOCH + timedelta(microseconds=round(number * 10**6 / per_second))
    if number < _EPOCH_SECONDS[0]:
        raise NotATimeError(f"{number} is too small to be a date")
    raise ValueError


def _from_words(text: str, order: DateOrder | None) -> datetime:
    zone = None
    if named := _NAMED_ZONE.search(text):
        zone, text = ZoneInfo(named[1]), text[: named.start()]
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _NUMERIC_DATE.sub(lambda found: _iso_date(found, order), text, count=1)
    # dateutil fills a missing part from its default, so two defaults show whether one is missing.
    one, other = (
        parser.parse(text, default=datetime(year, month, month), tzinfos=_zone)  # noqa: DTZ001
        for year, month in ((2000, 1), (2004, 3))
    )
    if one != other:
        raise ValueError
    return one if one.tzinfo else one.replace(tzinfo=zone)


def _iso_date(found: re.Match[str], order: DateOrder | None) -> str:
    first, second, year = int(found[1]), int(found[3]), int(found[4])
    # No country writes the month first with dots.
    order = order or order_shown_by(found[0]) or ("dmy" if found[2] == "." else None)
    if order is None and first != second:
        raise AmbiguousDateError(
            f"the date {found[0]!r} could have the day or the month first. "
            "Say which with --map date_order=dmy or --map date_order=mdy"
        )
    month, day = (first, second) if order == "mdy" else (second, first)
    if order == "ymd" and year < 100:
        year, day = day, year
    return date(year + 2000 if year < 100 else year, month, day).isoformat()


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    return timezone(timedelta(hours=_ZONE_HOURS[name])) if name else None
