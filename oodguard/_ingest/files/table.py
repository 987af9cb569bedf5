"""The rows of CSV, TSV and the like."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest

from oodguard._ingest.files.header import ONE_COLUMN, Header
from oodguard._ingest.rows.names import plain
from oodguard._ingest.rows.record import LONGEST_ROW, MOST_LINES, TOO_LONG, Record, unparsed

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))

_RULE = re.compile(r":?[-=_*+]{2,}:?")
_MOST_PADDING = 100
"""Cells added to a short row. With no bound, each line would cost as much as a wide header."""
_TOTALS = ("total", "totals", "grandtotal", "sum")


class _Lines:
    """Feeds the CSV parser, and can take back the lines that an unclosed quote swallowed."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._fresh = iter(lines)
        self._returned: deque[str] = deque()
        self._size = 0
        self._reread = 0
        self.row: list[str] = []
        self.number = 1
        """Of the row's first line."""

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self._returned:
            # Lines get a bounded second chance, or a file of stray quotes would take forever.
            self._reread += bool(self.row)
            if self.row and self._reread > 100_000:
                raise csv.Error
            self.row.append(self._returned.popleft())
        else:
            self.row.append(next(self._fresh))
        self._size += len(self.row[-1])
        if self._size > LONGEST_ROW or len(self.row) > MOST_LINES:
            raise csv.Error
        return self.row[-1]

    def keep_first(self) -> str:
        self._returned.extendleft(reversed(self.row[1:]))
        del self.row[1:]
        return self.row[0]

    def next_row(self) -> None:
        self.number += len(self.row)
        self.row, self._size = [], 0


def read_table(text: Iterable[str], header: Header) -> Iterator[Record]:
    lines = _Lines(text)
    for _ in range(header.last_line):
        next(lines, None)
        lines.next_row()
    reader = csv.reader(
        lines, delimiter=header.separator, skipinitialspace=header.padded, strict=True
    )
    names = [name for name in header.columns if not name.isdigit()]
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = _despite_quotes(lines, header)
        if not cells and lines.row[0].strip():
            problem = "a quote is not closed. Close it, and double any quote inside a cell"
            line = lines.row[0].rstrip("\n")
            too_long = len(line) > LONGEST_ROW
            yield unparsed(
                line[:1000] if too_long else line, lines.number, TOO_LONG if too_long else problem
            )
        elif not _is_decoration(cells, header, names):
            yield _record(cells, header, lines)
        lines.next_row()


def _despite_quotes(lines: _Lines, header: Header) -> list[str]:
    """The cells of a row whose quotes break the rules, or none if they cannot be told."""
    whole = "".join(lines.row)
    spaced = re.sub(rf'" +(?=\n?\Z|{re.escape(header.separator)})', '"', whole)
    if spaced != whole and len(whole) <= LONGEST_ROW:
        try:
            return next(csv.reader([spaced], delimiter=header.separator, strict=True))
        except csv.Error:
            pass
    # Writers of TSV and of plain lines rarely quote, so a quote there is just a character.
    line = lines.keep_first().rstrip("\n")
    cells = line.split(header.separator)
    literal = header.separator in ("\t", ONE_COLUMN) or not any(c.count('"') % 2 for c in cells)
    fits = len(cells) == len(header.columns) and len(line) <= LONGEST_ROW
    return cells if literal and fits else []


def _is_decoration(cells: list[str], header: Header, names: list[str]) -> bool:
    """An empty row, a rule, a remark, a total, or the header again."""
    filled = [text for cell in cells if (text := cell.strip(" \t\n\xa0\ufeff\x1a"))]
    if not filled or filled == names:
        return True
    if filled == ["```"]:
        return True
    if len(header.columns) == 1:
        return False
    if len(cells) == 1 and filled[0].startswith("#"):
        return True
    if len(filled[0]) < 20 and plain(filled[0]) in _TOTALS:
        return not any(character.isalpha() for cell in filled[1:] for character in cell)
    return all(map(_RULE.fullmatch, filled))


def _record(cells: list[str], header: Header, lines: _Lines) -> Record:
    width = len(header.columns)
    if any(cell.strip() for cell in cells[width:]):
        mend = f"Put quotes around a cell that holds {header.separator!r}"
    elif len(cells) < width and not lines.row[-1].endswith("\n"):
        mend = "It seems to be cut short"
    else:
        # A table cannot tell an empty value from an absent one.
        row = islice(zip_longest(header.columns, cells[:width]), len(cells) + _MOST_PADDING)
        value = {column: cell or None for column, cell in row}
        return Record(value, lines.number, semicolons=header.separator == ";")
    problem = f"the row has {len(cells)} cells and the header {width}. {mend}"
    return unparsed("".join(lines.row).rstrip("\n"), lines.number, problem)
