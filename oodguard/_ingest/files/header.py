"""Finding a table's separator and its header, below any title rows."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from oodguard._ingest.rows.names import FieldMap, plain, usual_field

ONE_COLUMN = "\x1f"
"""A separator that no text holds."""

_SEPARATORS = (",", "\t", ";", "|", ONE_COLUMN)
_NAME = re.compile(r"[^,;|\t]{1,100}")
# Room for a title block, with enough rows below it to show the table's shape.
_ROWS_LOOKED_AT = 60


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    columns: tuple[str, ...]
    """A column with no name is called by its number, from 1."""
    last_line: int
    """The rows start after it."""
    padded: bool
    """Whether a space follows each separator."""
    has_prompt: bool


@dataclass(frozen=True, slots=True)
class _Candidate:
    header: Header
    known_names: int
    fit: float
    """The share of the rows below that are as wide as this one."""

    @property
    def rank(self) -> tuple[bool, int, bool, bool, int, int]:
        fits, width = self.fit > 0.6, len(self.header.columns)
        # Title rows are often padded to the table's width, but have few cells with text.
        named = sum(not column.isdigit() for column in self.header.columns)
        full = width > 1 and named * 2 > width
        known = self.known_names if self.header.has_prompt or fits else 0
        return self.header.has_prompt, known, fits, fits and full, -self.header.last_line, width


def find_header(head: str, field_map: FieldMap) -> Header | None:
    """The row that names the most fields, or else the first that is shaped like the rest."""
    candidates = [each for mark in _SEPARATORS for each in _candidates(head, mark, field_map)]
    if not candidates:
        return None
    # Below a row that would do, another is the header only if a table follows it.
    first = min(
        (each.header.last_line for each in candidates if each.header.has_prompt), default=math.inf
    )
    likely = (each for each in candidates if each.header.last_line <= first or each.fit > 0.3)
    best = max(likely, key=lambda candidate: candidate.rank)
    by_number = field_map.columns.get("prompt", "").isdigit()
    if by_number and not best.known_names:
        numbers = tuple(str(n) for n in range(1, len(best.header.columns) + 1))
        return replace(best.header, columns=numbers, last_line=0, padded=False, has_prompt=True)
    return best.header


def _candidates(head: str, separator: str, field_map: FieldMap) -> Iterator[_Candidate]:
    rows = []
    reader = csv.reader(io.StringIO(head), delimiter=separator)
    with suppress(csv.Error):
        for cells in islice((row for row in reader if "".join(row).strip()), _ROWS_LOOKED_AT):
            rows.append((reader.line_num, cells))  # noqa: PERF401
    widths = Counter(len(cells) for _, cells in rows)
    mapped = {
        plain(name): target
        for target, column in field_map.columns.items()
        for name in (column, column.partition(".")[0])
        if not name.isdigit() and plain(name)
    }
    for index, (line, cells) in enumerate(rows):
        widths[len(cells)] -= 1
        if len(cells) == 1 and separator != ONE_COLUMN:
            continue
        names = [cell.strip().strip('"\ufeff').strip() for cell in cells]
        fields = {_field(name, mapped) for name in names if _NAME.fullmatch(name)} - {None}
        padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:] if cell)
        header = Header(
            separator, _distinct(names), line, padded and any(cells[1:]), "prompt" in fields
        )
        below = widths.total()
        fit = widths[len(cells)] / below if below else float(len(rows) == 1)
        above = sum(len(row) == len(cells) and _is_full(row) for _, row in rows[:index])
        if not above or (above <= 5 and fit > 0.3 and _could_head(cells, rows[index + 1 :])):
            yield _Candidate(header, len(fields), fit)


def _is_full(cells: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in cells) * 2 > len(cells)


def _could_head(cells: list[str], below: list[tuple[int, list[str]]]) -> bool:
    """Whether a row amid others like it is names, and not data with a label such as "question"."""
    if any(
        len(cell.split()) > 3 or re.fullmatch(r"[\d.]+|.*[?.!]", cell.strip()) for cell in cells
    ):
        return False
    others = (row for _, row in below if row != cells)
    return not any(a == b != "" for row in others for a, b in zip(cells, row, strict=False))


def _field(name: str, mapped: dict[str, str]) -> str | None:
    usual = usual_field(name)
    return mapped.get(plain(name)) or (usual[0] if usual else None)


def _distinct(names: list[str]) -> tuple[str, ...]:
    columns: dict[str, None] = {}
    for number, name in enumerate(names, start=1):
        columns[f"{name} ({number})" if name in columns else name or str(number)] = None
    return tuple(columns)
