"""A pattern that finds candidates, and the code that has the last word on each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

Span = tuple[int, int]
Confirm = Callable[[str, int, int], Iterator[Span]]
"""Given the text and a candidate's ends, the parts in or after it that must go."""

# In JSON that is kept as text, a new line is written as a backslash and a letter.
WORD_START = r"(?:\b|\\[nrt])"


def _whole(text: str, start: int, end: int) -> Iterator[Span]:
    yield start, end


@dataclass(frozen=True, slots=True)
class Rule:
    pattern: str
    """In RE2's syntax. The candidate is its group named `secret`, or else the whole match."""
    confirm: Confirm = _whole
