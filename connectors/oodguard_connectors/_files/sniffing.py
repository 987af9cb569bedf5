"""Telling from its content what kind of file this is, and reading its records."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from oodguard._errors import InputError
from oodguard_connectors._files import parquet
from oodguard_connectors._files.header import find_header
from oodguard_connectors._files.json_document import read_document
from oodguard_connectors._files.json_lines import DECODER, REMARKS, read_lines
from oodguard_connectors._files.opening import (
    Peeked,
    bounded_lines,
    encoding_of,
    open_bytes,
    open_text,
)
from oodguard_connectors._files.table import read_table
from oodguard_connectors._rows.names import FieldMap, usual_field
from oodguard_connectors._rows.record import Record

_JSON_START = re.compile(r'\{\s*(?:["}\']|$)|\[\s*(?:[{\["\]]|$)')


def read_records(
    path: str, field_map: FieldMap, is_row: Callable[[Any], bool], note: Callable[[str], None]
) -> Iterator[Record]:
    with open_bytes(path) as stream:
        if stream.head.startswith(parquet.MAGIC):
            yield from parquet.read_parquet(path, stream)
            return
        encoding = field_map.encoding or encoding_of(stream.head)
        if not (field_map.encoding or encoding.startswith("utf")):
            note(f"not UTF-8, so read as {encoding}. Name another with --map encoding=NAME")
        head = _head_text(stream, encoding)
        text = open_text(stream, encoding)
        match kind_of(head):
            case "lines":
                yield from read_lines(bounded_lines(text))
            case "document":
                yield from read_document(text, is_row)
            case _ if header := find_header(head, field_map):
                yield from read_table(bounded_lines(text), header)


def _head_text(stream: Peeked, encoding: str) -> str:
    head = stream.head.decode(encoding, "replace").lstrip("\ufeff\x00")
    if len(re.findall("[\x01-\x08\x0e-\x19]", head)) * 50 > len(head) + 100:
        raise InputError("it is not text. oodguard reads JSON Lines, JSON, CSV, TSV and Parquet.")
    return head.replace("\r\n", "\n").replace("\r", "\n")


def kind_of(head: str) -> str:
    """One of "lines" (JSON Lines), "document" (other JSON) and "table"."""
    stripped = (line.strip(" \t\r\x1e\ufeff\xa0") for line in head.split("\n"))
    lines = list(islice((line for line in stripped if line and not line.startswith(REMARKS)), 50))
    start = next((n for n, line in enumerate(lines) if _JSON_START.match(line)), None)
    # A table's cells may hold JSON too, but then its header has come first.
    if start is None or any(map(_names_the_prompt, lines[:start])):
        return "table"
    first, *rest = lines[start:]
    whole = sum(map(_is_whole, lines))
    if start > 5 and whole * 5 < len(lines):
        return "table"
    if _is_whole(first):
        return "lines" if rest else "document"
    # The first record is broken, or goes on over several lines, or is longer than the head.
    opens_more = first[0] == "[" or first.endswith(("[", "{")) or not rest
    return "document" if opens_more or all(line[0] in '"}]' for line in rest[:1]) else "lines"


def _names_the_prompt(line: str) -> bool:
    found = map(usual_field, re.split(r"[,;\t|]", line[:2000]))
    return "{" not in line and any(each and each[0] == "prompt" for each in found)


def _is_whole(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return line[0] in "[{" and DECODER.raw_decode(line)[1] >= len(line.rstrip(","))
    return False
