"""Numbers and text as every document, page and command writes them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from oodguard._trace.records import DEFAULT_APP

if TYPE_CHECKING:
    from oodguard._core.intervals import Interval

Unit = Literal["count", "share", "number"]

UNKNOWN = "–"

# Four or five lines of a page.
_LONGEST = 400
# Characters that would end a line, reorder the text around them, or not encode.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VISIBLE = re.compile(r"\S")


def plain(text: str, longest: int = _LONGEST) -> str:
    """Anyone's text as one safe line. It ends in an ellipsis if any of it was left out.

    >>> plain("two\\n  lines"), plain("far" + " " * 100 + "apart", 10)
    ('two lines', 'far…')
    """
    read = longest * 4  # Enough for usual white space, and bounded for a huge text.
    line = _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", " ".join(text[:read].split()))
    whole = len(line) <= longest and not _VISIBLE.search(text, read)
    return line if whole else line[: longest - 1] + "…"


def number(value: float | None, unit: Unit = "count") -> str:
    """A figure, with as many digits as its unit and size call for.

    >>> number(1234), number(0.0123, "share"), number(1e-5, "share"), number(0.01234, "number")
    ('1,234', '1.2%', '<0.1%', '0.0123')
    """
    if value is None:
        return UNKNOWN
    if unit == "share" and 0.995 <= value < 1:
        return ">99%"
    if unit == "share":
        return "<0.1%" if 0 < value < 0.0005 else f"{value:.{1 if 0 < value < 0.1 else 0}%}"
    if unit == "count" or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:z.{4 if abs(value) < 0.1 else 2 if abs(value) < 10 else 1}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def labelled(label: str, text: str) -> str:
    """With a colon between them, unless one is empty."""
    return ": ".join(filter(None, (label, text)))


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def signed_points(difference: float) -> str:
    """A difference of two shares, in percentage points with a sign."""
    return f"{difference * 100:+z.1f}".replace("-", "−").replace("+0.0", "0.0")


def as_percent(found: Interval | None) -> str:
    if not found:
        return UNKNOWN
    return f"{found.value:.1%} ({found.low * 100:.1f} to {found.high * 100:.1f})"


def as_points(found: Interval | None) -> str:
    if not found:
        return UNKNOWN
    return (
        f"{signed_points(found.value)} ({signed_points(found.low)} to {signed_points(found.high)})"
    )


def as_decimal(found: Interval | None) -> str:
    if not found:
        return UNKNOWN
    return f"{found.value:.2f} ({found.low:.2f} to {found.high:.2f})"


def app_flag(app: str) -> str:
    """What a suggested command needs in order to reach the app."""
    return "" if app == DEFAULT_APP else f" --app {shlex.quote(app)}"
