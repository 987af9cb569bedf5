"""The events in the text of a streamed HTTP body."""

import re
from collections.abc import Iterator
from typing import Any

from oodguard._payloads.fields import from_json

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
