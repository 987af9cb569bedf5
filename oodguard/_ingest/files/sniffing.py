"""Telling from its content what kind of file this is, and reading its records."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, Literal

from oodguard._ingest.files import parquet
from oodguard._ingest.files.header import Header, find_header
from oodguard._ingest.files.json_document import read_document
from oodguard._ingest.files.json_lines import REMARKS, decode, logged_line, read_lines
from oodguard._ingest.files.opening import Peeked, bounded_lines, encoding_of, open_bytes, open_text
from oodguard._ingest.files.table import read_table
from oodguard._ingest.rows.names import FieldMap, usual_field
from oodguard._ingest.rows.record import Record
from oodguard._trace.errors import InputError

_SEPARATOR = re.compile(r"[,;\t|]")
_HEADER = re.compile(r'(?!\d)(?:[\w .@"()-]{0,60}[,;\t|])++[\w .@"()-]{1,60}')
_JSON_START = re.compile(r'\{\s*(?:["}\']|$)|\[\s*(?:[{\["\]]|$)')


def records_in(
    path: str, field_map: FieldMap, is_row: Callable[[Any], bool], note: Callable[[str], None]
) -> Iterator[Record]:
    with open_bytes(path) as stream:
        if stream.head.startswith(parquet.MAGIC):
            yield from parquet.read_parquet(path, stream)
            return
        encoding = field_map.encoding or encoding_of(stream.head)
        if not (field_map.encoding or encoding.startswith("utf")):
            note(
                f"not valid UTF-8, so read as {encoding}. If it is UTF-8 with a damaged byte, as "
                "in a line that was cut short, give --map encoding=utf-8. Or name another"
            )
        head = _head_text(stream, encoding)
        text = open_text(stream, encoding)
        match _kind_of(head, is_row, note, is_mapped="prompt" in field_map.columns):
            case "lines":
                yield from read_lines(bounded_lines(text))
            case "document":
                yield from read_document(text, is_row)
            case _ if header := find_header(head, field_map):
                yield from _table_records(text, header, note)


def _table_records(text: IO[str], header: Header, note: Callable[[str], None]) -> Iterator[Record]:
    if header.last_line > 1:
        note(f"took line {header.last_line} as the header, and passed over what is above it")
    record = None
    for record in read_table(bounded_lines(text), header):
        yield record
    if record is None and not header.has_prompt:
        # Its one line is no header, so it must not pass for an empty table.
        yield Record(dict.fromkeys(header.columns), header.last_line)


def _head_text(stream: Peeked, encoding: str) -> str:
    head = stream.head.decode(encoding, "replace").lstrip("\ufeff\x00")
    if len(re.findall("[\x01-\x08\x0e-\x19]", head)) * 50 > len(head) + 100:
        raise InputError("it is not text. oodguard reads JSON Lines, JSON, CSV, TSV and Parquet.")
    return head.replace("\r\n", "\n").replace("\r", "\n")


def _kind_of(
    head: str, is_row: Callable[[Any], bool], note: Callable[[str], None], *, is_mapped: bool
) -> Literal["lines", "document", "table"]:
    """JSON Lines, other JSON, or CSV and the like."""
    stripped = (line.strip(" \t\x1e\ufeff\xa0") for line in head.split("\n"))
    meant = (
        (n, line) for n, line in enumerate(stripped, 1) if line and not line.startswith(REMARKS)
    )
    numbered = dict(islice(meant, 200))
    lines = list(numbered.values())
    if lines and lines[0].startswith('"{\\"'):  # JSON that was encoded twice.
        return "lines"
    start = next((n for n, line in enumerate(lines) if _JSON_START.match(line)), None)
    if start is None:
        return "lines" if _is_a_text_log(lines, is_row, is_mapped=is_mapped) else "table"
    first, *rest = lines[start:]
    if start and _is_in_a_table(lines[:start], lines[start:]):
        return "table"
    if start and not any("{" in line for line in lines[:start]):
        note(f"passed over the text before the JSON, up to line {list(numbered)[start - 1]}")
    if _is_whole(first):
        return "lines" if rest else "document"
    # The first record is broken, or goes on over several lines, or is longer than the head.
    opens_more = first[0] == "[" or first.endswith(("[", "{")) or not rest
    return "document" if opens_more or all(line[0] in '"}]' for line in rest[:1]) else "lines"


def _is_a_text_log(lines: list[str], is_row: Callable[[Any], bool], *, is_mapped: bool) -> bool:
    """Whether objects follow a logger's words, and are not the last column under a header."""
    logged = {n: record for n, line in enumerate(lines) if (record := logged_line(line))}
    if not logged or any(map(_names_the_prompt, lines[: min(logged)])):
        return False
    is_headed = 0 not in logged and _HEADER.fullmatch(lines[0]) is not None
    return not is_headed and (not is_mapped or any(is_row(r.value) for r in logged.values()))


def _is_in_a_table(above: list[str], lines: list[str]) -> bool:
    """Whether JSON that follows other text is in cells, and not records below a title."""
    headers = list(filter(_names_the_prompt, above))
    if any(_SEPARATOR.search(line) for line in headers):
        return True
    whole = sum(map(_is_whole, lines))
    if headers:
        return whole < max(1, len(lines) - 1)
    return len(above) > 5 and whole * 5 < len(above) + len(lines)


def _names_the_prompt(line: str) -> bool:
    found = map(usual_field, _SEPARATOR.split(line[:2000]))
    return "{" not in line and any(each and each[0] == "prompt" for each in found)


def _is_whole(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return line[0] in "[{" and decode(line)[1] >= len(line.rstrip(","))
    return False
