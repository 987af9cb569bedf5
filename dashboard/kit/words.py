"""Numbers and times, as every page writes them."""

from datetime import UTC, datetime

from oodguard._core.formatting import UNKNOWN, number
from oodguard._core.periods import span_in_words
from oodguard._core.span import Span


def when(time: datetime | None, *, seconds: bool = False) -> str:
    if time is None:
        return UNKNOWN
    return f"{time:%Y-%m-%d %H:%M}{f':{time:%S}' if seconds else ''} UTC"


def ago(time: datetime | None) -> str:
    if time is None:
        return "never"
    now = datetime.now(UTC)
    return f"{span_in_words(now - time)} ago" if time <= now else when(time)


def during(span: Span) -> str:
    return f"{span.since:%Y-%m-%d %H:%M} to {when(span.until)}"


def share(part: float | None, whole: float = 1) -> str:
    return number(part / whole if whole and part is not None else None, "share")


def p_value(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return "<0.0001" if value < 0.0001 else f"{value:.{2 if value >= 0.1 else 4}f}"
