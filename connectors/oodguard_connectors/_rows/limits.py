"""How much input is accepted, and how much of it is held at once."""

from oodguard._trace.payloads.fields import MOST_BRACKETS

LONGEST_ROW = 16 * 2**20
"""In characters. It leaves room for a chat with a few inlined images."""
LONGEST_EXPORT = 256 * 2**20
"""An OTLP export is one row of a file, but a batch of hundreds of calls."""
DEEPEST_NESTING = 100
MOST_LINES = 1_000_000
"""In one row of a table. A quote that is still open by then is taken to be a stray."""
MOST_INFLATION = 500
"""Logs shrink up to about 100 times under gzip; a run of one byte shrinks 1,000 times."""
ALWAYS_INFLATED = 64 * 2**20
"""Below this many bytes any ratio is harmless."""

BATCH_ROWS = 1_000
BATCH_CHARACTERS = 16 * 2**20

_TOO_LONG = "the row is longer than the limit of {} MiB"
TOO_LONG = _TOO_LONG.format(LONGEST_ROW // 2**20)
TOO_INTRICATE = f"the row has more than the limit of {MOST_BRACKETS:,} opening brackets"
TOO_DEEP = f"the row is nested deeper than the limit of {DEEPEST_NESTING} levels"


def longest_row(start: str | bytes) -> int:
    """The limit for a row of JSON that starts so."""
    opening = start[:100]
    text = opening.decode(errors="replace") if isinstance(opening, bytes) else opening
    return LONGEST_EXPORT if '"resourceSpans"' in text else LONGEST_ROW


def too_long(start: str) -> str:
    return _TOO_LONG.format(longest_row(start) // 2**20)
