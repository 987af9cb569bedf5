"""One unit of input, parsed but not yet understood."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from oodguard._trace.errors import InputError
from oodguard_connectors._rows.limits import BATCH_CHARACTERS, BATCH_ROWS


@dataclass(frozen=True, slots=True)
class Record:
    value: Any
    line: int | None = None
    text: str | None = None
    """As it was written, where that was JSON or could not be parsed."""
    problem: str | None = None
    """Why it could not be parsed. There is then no value."""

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
    chunk: list[Record] = []
    size = 0
    try:
        for record in records:
            chunk.append(record)
            size += record.size
            if len(chunk) == BATCH_ROWS or size >= BATCH_CHARACTERS:
                yield chunk
                chunk, size = [], 0
    except InputError:
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk
