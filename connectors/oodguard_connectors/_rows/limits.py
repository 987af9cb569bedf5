"""How much input is accepted, and how much of it is held at once."""

from oodguard._payloads.fields import MOST_BRACKETS

LONGEST_ROW = 16 * 2**20
"""In characters. It leaves room for a chat with a few inlined images."""
DEEPEST_NESTING = 100
MOST_LINES = 1_000_000
"""In one row of a table. A quote that is still open by then is taken to be a stray."""
MOST_INFLATION = 500
"""Logs shrink up to about 100 times under gzip; a run of one byte shrinks 1,000 times."""
ALWAYS_INFLATED = 64 * 2**20
"""Below this many bytes any ratio is harmless."""

BATCH_ROWS = 1_000
BATCH_CHARACTERS = 16 * 2**20

TOO_LONG = f"the row is longer than the limit of {LONGEST_ROW // 2**20} MiB"
TOO_INTRICATE = f"the row has more than the limit of {MOST_BRACKETS:,} opening brackets"
TOO_DEEP = f"the row is nested deeper than the limit of {DEEPEST_NESTING} levels"
