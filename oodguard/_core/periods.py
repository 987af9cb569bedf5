"""Times and spans, as a user writes them and reads them."""

import re
from datetime import UTC, datetime, timedelta

from oodguard._trace.errors import InputError
from oodguard._trace.records import Period, as_utc

_SPAN = re.compile(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_span(text: str) -> timedelta:
    match = _SPAN.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a span of time. Write it like 90m, 24h, 7d or 2w.")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


def parse_moment(text: str) -> datetime:
    """An ISO date or time, `now`, or an age such as `7d`."""
    try:
        if text == "now" or _SPAN.fullmatch(text):
            return datetime.now(UTC) - parse_span("0s" if text == "now" else text)
        return as_utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time. Write it like 2026-03-14, 2026-03-14T09:30+01:00, 24h or 7d."
        ) from None


def describe(period: Period) -> str:
    ends = (("from", period.since), ("until", period.until))
    return (
        " ".join(f"{word} {end:%Y-%m-%d %H:%M} UTC" for word, end in ends if end) or "at any time"
    )


def span_in_words(span: timedelta) -> str:
    """
    >>> [span_in_words(timedelta(minutes=minutes)) for minutes in (0.5, 45, 200, 6000)]
    ['30 s', '45 min', '3 h', '4 days']
    """
    seconds = span.total_seconds()
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def ago(time: datetime, now: datetime) -> str:
    return f"{span_in_words(max(now - time, timedelta(0)))} ago"
