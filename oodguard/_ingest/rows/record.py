"""One unit of input, parsed but not yet understood, and the limits on its size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from oodguard._core.batches import batches
from oodguard._trace.errors import InputError
from oodguard._trace.payloads.fields import MOST_BRACKETS

LONGEST_ROW = 16 * 2**20
"""In characters. It leaves room for a chat with a few inlined images."""
LONGEST_EXPORT = 256 * 2**20
"""An OTLP export is one row of a file, but a batch of hundreds of calls."""
# Far beyond any real record, and well within Python's limit on recursion.
DEEPEST_NESTING = 100
MOST_LINES = 1_000_000
"""In one row of a table. A quote that is still open by then is taken to be a stray."""
MOST_INFLATION = 500
"""Logs shrink up to about 100 times under gzip; a run of one byte shrinks 1,000 times."""
ALWAYS_INFLATED = 64 * 2**20
"""Below this many bytes any ratio is harmless."""

# A batch is one transaction, for which other writers wait, and is held in memory.
BATCH_ROWS = 1_000

_TOO_LONG = "the row is longer than the limit of {} MiB"
TOO_LONG = _TOO_LONG.format(LONGEST_ROW // 2**20)
TOO_INTRICATE = f"the row has more than the limit of {MOST_BRACKETS:,} opening brackets"
TOO_DEEP = f"the row is nested deeper than the limit of {DEEPEST_NESTING} levels"


def longest_row(start: str | bytes) -> int:
    """The limit for a row of JSON that starts so."""
    opening = start[:100]
    text = opening.decode(errors="replace") if isinstance(opening, bytes) else opening
    is_export = '"resourceSpans"' in text or '"resourceLogs"' in text
    return LONGEST_EXPORT if is_export else LONGEST_ROW


def too_long(start: str) -> str:
    return _TOO_LONG.format(longest_row(start) // 2**20)


@dataclass(frozen=True, slots=True)
class Record:
    value: Any
    line: int | None = None
    text: str | None = None
    """As it was written, where that was JSON or could not be parsed."""
    problem: str | None = None
    """Why it could not be parsed. There is then no value."""
    semicolons: bool = False
    """Whether they part its cells, as where numbers have a decimal comma."""

    @property
    def size(self) -> int:
        """Roughly, in characters."""
        if self.text is None and isinstance(self.value, dict):
            return sum(len(str(cell)) for cell in self.value.values())
        return len(self.text or "")


def unparsed(text: str, line: int | None, problem: str) -> Record:
    return Record(None, line, text, problem)


def in_chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    """A batch's worth at a time. What was read before a failure comes before the failure."""
    failures: list[InputError] = []

    def until_a_failure() -> Iterator[Record]:
        try:
            yield from records
        except InputError as error:
            failures.append(error)

    yield from batches(until_a_failure(), BATCH_ROWS, attrgetter("size"))
    if failures:
        raise failures[0]
