"""What HTTP wraps around a payload: the events of a streamed body, and a request to wait."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from oodguard._trace.payloads.fields import from_json

# Not `str.splitlines`: JSON strings may hold U+2028 and other breaks that it would split on.
_LINE_BREAK = re.compile(r"\r\n|\n|\r")
_SSE_START = re.compile(r"data: ?\{|event: ?[\w.]{1,80}\r?\ndata:|: ?[^\n]{0,80}\n\r?\n(?::|data:)")


def is_sse(text: str) -> bool:
    return _SSE_START.match(text) is not None


def events_in(body: str) -> Iterator[dict[str, Any]]:
    """The JSON objects of server-sent events or of NDJSON. A torn last line is left out."""
    pending: list[str] = []
    for line in [*_LINE_BREAK.split(body), ""]:
        if isinstance(event := from_json(line.removeprefix("data:")), dict) and not pending:
            yield event
        elif line.startswith("data:"):
            pending.append(line.removeprefix("data:"))  # One event may span several lines.
        elif pending and not line:
            if isinstance(event := from_json("\n".join(pending)), dict):
                yield event
            pending.clear()


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date. 0 if unreadable."""
    try:
        return max(0.0, float(header or 0))
    except ValueError:
        try:
            return max(
                0.0, (parsedate_to_datetime(str(header)) - datetime.now(UTC)).total_seconds()
            )
        except (ValueError, TypeError, OverflowError):
            return 0.0
