"""JSON Lines, and the JSON in one message."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from oodguard._ingest.files.container_lines import cri_record, joined
from oodguard._ingest.rows.envelopes import object_in
from oodguard._ingest.rows.record import (
    TOO_DEEP,
    TOO_INTRICATE,
    Record,
    longest_row,
    too_long,
    unparsed,
)
from oodguard._trace.payloads.fields import has_too_many_brackets

# Not strict, so that a raw tab in a string is accepted.
_DECODER = json.JSONDecoder(strict=False)
# NUL is what copy-truncate leaves, \x1e leads JSON text sequences, and `cat` leaves BOMs mid-file.
_FILLER = " \t\r\n,\x00\x1a\x1e\ufeff\xa0"
_GAP = re.compile(f"[{_FILLER}]*")
_SPARE_COMMA = re.compile(r",\s*[\]}]")
# Each one costs another parse of the row.
_MOST_SPARE_COMMAS = 20
_LEAD = re.compile(r'[^"{]{1,1000}(?<=[\s:=])\{')
REMARKS = ("#", "//", "```")


def read_lines(lines: Iterable[str]) -> Iterator[Record]:
    return joined(_each_line(lines))


def _each_line(lines: Iterable[str]) -> Iterator[Record]:
    started = False
    for number, line in enumerate(lines, start=1):
        # A title above the first record is no record.
        started = started or "{" in line or line.lstrip().startswith(("[", '"'))
        if started:
            yield from parse_line(line, number)


def parse_line(line: str, number: int | None) -> list[Record]:
    """Usually one record: none in a blank line or a remark, several if a newline was lost."""
    if len(line) > longest_row(line):
        return [unparsed(line[:1000], number, too_long(line))]
    if has_too_many_brackets(line):
        return [unparsed(line[:1000], number, TOO_INTRICATE)]
    text = line.strip(_FILLER)
    if text.startswith(REMARKS):
        return []
    records, at = [], 0
    try:
        while at < len(text):
            value, end = decode(text, at)
            if end < len(text) and not isinstance(value, dict):
                raise json.JSONDecodeError("Extra data", text, end)
            records.append(Record(value, number, text[at:end]))
            at = after_gap(text, end)
    except (ValueError, RecursionError) as error:
        return [logged_line(line, number) or unparsed(text, number, why_unparsed(error))]
    return records


def logged_line(line: str, number: int | None = None) -> Record | None:
    """An object after a logger's own words, such as its time and level."""
    if record := cri_record(line, number):
        return record
    # A quote before the object shows a table's cell, or the end of a torn line.
    is_led = _LEAD.match(line) and object_in(line) is not None
    return Record({"log": line}, number, line.strip()) if is_led else None


def decode(text: str, at: int = 0) -> tuple[Any, int]:
    """One value and where it ends. A comma before a closing bracket is forgiven.

    >>> decode('{"a": [1,],} ...')
    ({'a': [1]}, 12)
    """
    for _ in range(_MOST_SPARE_COMMAS):
        try:
            return _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            comma = len(text[: error.pos + 1].removesuffix("}").removesuffix("]").rstrip()) - 1
            if not _SPARE_COMMA.match(text, comma):
                raise
            text = f"{text[:comma]} {text[comma + 1 :]}"
    return _DECODER.raw_decode(text, at)


def after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def why_unparsed(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return f"not valid JSON: {cause[0].lower()}{cause[1:]} at column {error.colno}"
    return "not valid JSON: a number is too long"
