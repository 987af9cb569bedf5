"""JSON Lines, and the JSON in one message."""

import json
import re
from collections.abc import Iterable, Iterator

from oodguard_connectors._rows.limits import LONGEST_ROW, TOO_DEEP, TOO_LONG
from oodguard_connectors._rows.record import Record, unparsed

# Not strict, so that a raw tab in a string is accepted.
DECODER = json.JSONDecoder(strict=False)
# NUL is what copy-truncate leaves, \x1e leads JSON text sequences, and `cat` leaves BOMs mid-file.
_FILLER = " \t\r\n,\x00\x1a\x1e\ufeff\xa0"
_GAP = re.compile(f"[{_FILLER}]*")
REMARKS = ("#", "//", "```")


def read_lines(lines: Iterable[str]) -> Iterator[Record]:
    started = False
    for number, line in enumerate(lines, start=1):
        # A title above the first record is no record.
        started = started or "{" in line or line.lstrip().startswith(("[", '"'))
        if started:
            yield from parse_line(line, number)


def parse_line(line: str, number: int | None) -> list[Record]:
    """Usually one record: none in a blank line or a remark, several if a newline was lost."""
    if len(line) > LONGEST_ROW:
        return [unparsed(line[:1000], number, TOO_LONG)]
    text = line.strip(_FILLER)
    if text.startswith(REMARKS):
        return []
    records, at = [], 0
    try:
        while at < len(text):
            value, end = DECODER.raw_decode(text, at)
            if end < len(text) and not isinstance(value, dict):
                raise json.JSONDecodeError("Extra data", text, end)
            records.append(Record(value, number, text[at:end]))
            at = after_gap(text, end)
    except (ValueError, RecursionError) as error:
        return [unparsed(text, number, why_unparsed(error))]
    return records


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
