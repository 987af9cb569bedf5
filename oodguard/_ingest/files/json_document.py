"""JSON that is not one record a line: an array, an object around one, or indented objects.

It is read an element at a time, so that it may be of any size, each record knows its line, and
reading goes on after a broken one.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any

from oodguard._ingest.files.json_lines import REMARKS, after_gap, decode, why_unparsed
from oodguard._ingest.rows.record import Record, longest_row, too_long, unparsed
from oodguard._trace.payloads.fields import has_too_many_brackets

_CHUNK = 2**16
_START = re.compile(r"^[ \t\ufeff]*[\[{]", re.MULTILINE)
_NEXT_DOCUMENT = re.compile(r"\n(?=[\[{])")
_ARRAY_OF_OBJECTS = re.compile(r'"\s{0,9}:\s{0,99}(?=\[\s{0,999}\{)')
_FIRST_KEY = re.compile(r'\{\s{0,99}"[^"\n]{0,99}"')
_LINE_END = re.compile(r"\n")


def read_document(text: IO[str], is_row: Callable[[Any], bool]) -> Iterator[Record]:
    cursor = _Cursor(text)
    cursor.skip_past(_START, keep=1)
    while first := cursor.peek():
        if first == "[" and not _is_one_chat(cursor):
            yield from _elements(cursor)
        elif first == "{" and _enter_wrapper(cursor, is_row):
            yield from _elements(cursor)
            cursor.skip_past(_NEXT_DOCUMENT)
        else:
            yield cursor.take(indent="")


def _is_one_chat(cursor: "_Cursor") -> bool:
    if not re.match(r'\[\s*\{\s*"role"', cursor.ahead(200)):
        return False
    turns, _ = cursor.decode()
    return isinstance(turns, list) and all(
        isinstance(turn, dict) and turn.keys() == {"role", "content"} for turn in turns
    )


def _elements(cursor: "_Cursor") -> Iterator[Record]:
    cursor.advance(1)
    while (first := cursor.peek()) and first != "]":
        yield cursor.take(cursor.indent())
    cursor.advance(len(first))


def _enter_wrapper(cursor: "_Cursor", is_row: Callable[[Any], bool]) -> bool:
    """Moves to the array of rows in an object such as `{"meta": ..., "data": [...]}`."""
    if is_row(cursor.decode()[0]):
        return False
    head = cursor.ahead(_CHUNK * 16)
    if next_document := _NEXT_DOCUMENT.search(head):
        inside = head[next_document.start() - 1 : next_document.start()] in "[,"
        head = head if inside else head[: next_document.start()]
    for array in islice(_ARRAY_OF_OBJECTS.finditer(head), 20):
        try:
            element, _ = decode(head, head.index("{", array.end()))
        except (ValueError, RecursionError):
            continue
        if is_row(element):
            cursor.advance(array.end())
            return True
    return False


class _Cursor:
    """A place in a text, with a bounded window onto what follows."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._window = "\n"
        self._at = 1
        self._line = 1
        # Lines of JSON come here too if the first is very long. Each is then parsed only once.
        self._decoded: tuple[Any, str | Exception] | None = None
        self._last_length = 0

    def ahead(self, length: int) -> str:
        if (short := length - (len(self._window) - self._at)) > 0:
            keep = max(0, self._at - 200)  # Enough to tell the indentation.
            if more := self._text.read(max(short, _CHUNK)):
                self._window, self._at = self._window[keep:] + more, self._at - keep
        return self._window[self._at : self._at + length]

    def advance(self, length: int) -> None:
        self._line += self._window.count("\n", self._at, self._at + length)
        self._at, self._decoded = self._at + length, None

    def peek(self) -> str:
        """The next character that means something, or nothing at the end."""
        while near := self.ahead(256):
            if near.startswith(REMARKS):
                self.skip_past(_LINE_END)
            elif gap := after_gap(near, 0):
                self.advance(gap)
            else:
                return near[0]
        return ""

    def indent(self) -> str | None:
        """What leads the current line, if nothing else comes before the cursor."""
        _, newline, lead = self._window[max(0, self._at - 200) : self._at].rpartition("\n")
        return lead if newline and not lead.strip() else None

    def skip_past(self, pattern: re.Pattern[str], keep: int = 0) -> str:
        """Moves past the next match, or to the end. Returns what it passed, up to the limit."""
        passed, length = "", 1024
        while near := self.ahead(length):
            found = pattern.search(near)
            # Windows overlap, so that a match across two is not missed.
            step = found.end() - keep if found else len(near) - 512 * (len(near) == length)
            passed += near[:step] if len(passed) <= longest_row(passed) else ""
            self.advance(step)
            if found:
                break
            length = min(length * 4, _CHUNK * 16)
        return passed

    def decode(self) -> tuple[Any, str | Exception]:
        """The next value and its text, or None and why there is none. It does not move."""
        self._decoded = self._decoded or self._decode()
        return self._decoded

    def _decode(self) -> tuple[Any, str | Exception]:
        limit = longest_row(self.ahead(256))
        length = min(4096 + self._last_length * 5 // 4, limit + 1)
        while True:
            near = self.ahead(length)
            complete = len(near) < length or length > limit
            try:
                value, end = decode(near)
                if end < len(near) or complete:
                    return value, near[:end]
            except (ValueError, RecursionError) as error:
                cut = "Unterminated" in str(error) or getattr(error, "pos", 0) > len(near) - 16
                if complete or not cut or has_too_many_brackets(near):
                    return None, error
            length = min(length * 4, limit + 1)

    def take(self, indent: str | None) -> Record:
        line = self._line
        value, text = self.decode()
        if isinstance(text, str):
            self.advance(len(text))
            self._last_length = len(text)
            return Record(value, line, text)
        # The next record starts as this one did: at the same indentation, or with the same key.
        if indent is not None:
            resume = rf"\n{indent}(?=\{{)|\n(?=\]\s*$)"
        else:
            key = _FIRST_KEY.match(self.ahead(256))
            resume = rf",\s{{0,99}}(?={re.escape(key[0] if key else '{')})"
        passed = self.skip_past(re.compile(resume)).rstrip(" \t\n,")
        if len(passed) > longest_row(passed):
            return unparsed(passed[:1000], line, too_long(passed))
        return unparsed(passed, line, why_unparsed(text))
