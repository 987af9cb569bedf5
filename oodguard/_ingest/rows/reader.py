"""The one way from a record to its traces, shared by every source."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from oodguard._ingest.discovery import formats
from oodguard._ingest.protocols import BadRow, Format, Half
from oodguard._ingest.rows import values
from oodguard._ingest.rows.layout import cells_of, find, layout_of
from oodguard._ingest.rows.mapping import NoPromptError, Row, is_export
from oodguard._ingest.rows.names import DateOrder, FieldMap
from oodguard._ingest.rows.notes import Notes, no_prompt
from oodguard._ingest.rows.overlap import Overlap
from oodguard._ingest.rows.pairing import Unpaired
from oodguard._ingest.rows.record import DEEPEST_NESTING, TOO_DEEP, TOO_INTRICATE, Record, unparsed
from oodguard._ingest.rows.times import AmbiguousDateError, order_shown_by, parse_time
from oodguard._ingest.rows.whole import with_its_calls
from oodguard._trace.payloads.fields import has_too_many_brackets
from oodguard._trace.records import Trace, past_limit

_NESTED = (dict, list, tuple)
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first"}


class RowReader:
    """Reads the records of one file or stream.

    `all_records` goes through them afresh, to settle whether dates have the day or month first,
    and which rows go on from others.
    """

    def __init__(
        self,
        field_map: FieldMap,
        unpaired: Unpaired | None = None,
        all_records: Callable[[], Iterable[Record]] = tuple,
    ) -> None:
        self.field_map = field_map
        self.unpaired = unpaired or Unpaired()
        self.notes = Notes()
        self.understood = False
        """Whether any record was readable, even if it held no call."""
        self._formats = {} if "prompt" in field_map.columns else formats()
        self._all_records = all_records
        self._overlap = Overlap(self._survey)
        self._date_order = cache(self._find_date_order)

    def rows(self, record: Record, source: str) -> list[Trace | BadRow]:
        """Usually one. A record may also hold several calls, or none, or half of one."""
        if record.text and has_too_many_brackets(record.text):
            record = unparsed(record.text[:1000], record.line, TOO_INTRICATE)
        problem = record.problem or (TOO_DEEP if _is_too_deep(record) else None)
        if problem:
            text = record.text if record.text is not None else "(too deep to show)"
            return [BadRow(source=source, line=record.line, reason=problem, text=text)]
        return list(self._rows(record, source))

    def new_notes(self, source: str) -> list[str]:
        """What there is to tell that has not been told yet."""
        return [f"{source}: {note}" for note in self.notes.take()]

    def is_row(self, value: Any) -> bool:
        """Whether a value is one record, and not something wrapped around many."""
        if not isinstance(value, Mapping):
            return False
        if self._format_of(value):
            return True
        if column := self.field_map.columns.get("prompt"):
            with suppress(KeyError):
                find(value, column)
                return True
            return False
        cells = cells_of(value)
        prompts = layout_of(tuple(cells)).candidates.get("prompt", ())
        prompts = prompts or tuple(dict(Row(value, self.field_map, parse_time).run_columns()))
        return any(_is_chat(cells[c]) or not self._holds_rows(cells[c]) for c in prompts)

    def _rows(self, record: Record, source: str) -> Iterator[Trace | BadRow]:
        try:
            if inner := self._unwrapped(record.value):
                for value in inner:
                    yield from self._rows(Record(value, record.line), source)
                return
            for each in self._read(record):
                self.understood = True
                if isinstance(each, Trace):
                    if why := past_limit(each):
                        raise ValueError(why)
                    self.notes.check_decoding(each, record.line)
                    yield each
                elif whole := self.unpaired.join(each, _bad(record, source, "")):
                    yield whole
            self.understood = True
        except ValueError as error:
            yield _bad(record, source, str(error))

    def _read(self, record: Record) -> Iterable[Trace | Half]:
        value = record.value
        if isinstance(value, str) or _is_chat(value):
            value = {"prompt": value}
        if not isinstance(value, Mapping):
            raise ValueError(f"a row must be an object, not {values.text(value)[:40]}")
        if name := self._format_of(value):
            return self._in_format(name, value)
        row = Row(value, self.field_map, self._parse_time, semicolons=record.semicolons)
        try:
            trace = with_its_calls(row, self._overlap)
        except NoPromptError:
            raise ValueError(no_prompt(value, self.field_map.columns.get("prompt"))) from None
        self.notes.add_columns(row.taken, record.line)
        return [trace]

    def _format_of(self, value: Mapping[str, Any]) -> str | None:
        if is_export(value):
            return None
        return next((name for name, f in self._formats.items() if _recognises(f, value)), None)

    def _in_format(self, name: str, value: Mapping[str, Any]) -> Iterator[Trace | Half]:
        self.notes.add(f"recognised the {name} format")
        is_mapped, each = bool(self.field_map.columns), None
        mapped = Row(value, self.field_map, self._parse_time).mapped_fields() if is_mapped else {}
        try:
            for each in self._formats[name].traces(value):
                yield replace(each, **mapped) if mapped and isinstance(each, Trace) else each
        except Exception as error:  # A format may be anyone's code, and one row sinks no file.
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"not a readable {name} record: {cause}") from None
        if each is None:
            self.notes.add("passed over records that hold no model call")

    def _unwrapped(self, value: Any) -> list[Any] | None:
        """The records in an array, in an object around one, or in a table kept by column."""
        if isinstance(value, list | tuple):
            return None if _is_chat(value) or not self._holds_rows(value) else list(value)
        if not isinstance(value, Mapping) or not any(
            isinstance(v, _NESTED) for v in value.values()
        ):
            return None
        if rows := _by_column(value):
            return rows if self.is_row(rows[0]) else None
        if self.is_row(value):
            return None
        return next((list(inner) for inner in value.values() if self._holds_rows(inner)), None)

    def _holds_rows(self, value: Any) -> bool:
        return isinstance(value, list | tuple) and any(map(self.is_row, value[:20]))

    def _parse_time(self, value: Any) -> datetime:
        try:
            return parse_time(value, self.field_map.date_order, self.field_map.timezone)
        except AmbiguousDateError:
            return parse_time(value, self._date_order(), self.field_map.timezone)

    def _survey(self) -> Overlap:
        untimed = replace(self.field_map, columns={**self.field_map.columns, "time": ""})
        ahead = RowReader(untimed)
        ahead._overlap = Overlap()
        for record in self._all_records():
            ahead.rows(record, "")
        return ahead._overlap

    def _find_date_order(self) -> DateOrder | None:
        shown: dict[DateOrder, tuple[Any, int | None]] = {}
        for record in self._all_records():
            if isinstance(record.value, Mapping):
                for _, cell in Row(record.value, self.field_map, parse_time).candidates("time"):
                    if order := order_shown_by(cell):
                        shown.setdefault(order, (cell, record.line))
        if len(shown) != 1:
            return None
        [(order, (cell, line))] = shown.items()
        self.notes.add(f"read dates {_ORDER_WORDS[order]}, as {cell!r} in line {line} must be")
        return order


def _recognises(candidate: Format, value: Mapping[str, Any]) -> bool:
    try:
        return candidate.recognises(value)
    except Exception:  # It is asked about every other tool's records too.
        return False


def _bad(record: Record, source: str, reason: str) -> BadRow:
    text = record.text if record.text is not None else values.to_json(record.value)
    return BadRow(source=source, line=record.line, reason=reason, text=text)


def _is_chat(value: Any) -> bool:
    turn = value[0] if isinstance(value, list | tuple) and value else None
    return (
        isinstance(turn, Mapping) and "role" in turn and not {"content", "parts"}.isdisjoint(turn)
    )


def _by_column(value: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of what pandas writes by default, or with `orient="split"` or `"list"`."""
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return [dict(zip(map(str, names), r, strict=False)) for r in data if isinstance(r, list)]
    columns = list(value.values())
    if all(isinstance(c, Mapping) and all(str(key).isdigit() for key in c) for c in columns):
        # Cell by cell, or many empty columns would multiply the rows of one long one.
        by_index: dict[str, dict[str, Any]] = {key: {} for key in columns[0]}
        for name, column in value.items():
            for key in column:
                if key in by_index:
                    by_index[key][name] = column[key]
        return list(by_index.values())
    if all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
        rows = [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
        if not any(isinstance(cell, _NESTED) for row in rows[:1] for cell in row.values()):
            return rows
    return None


def _is_too_deep(record: Record) -> bool:
    if record.text and record.text.count("{") + record.text.count("[") <= DEEPEST_NESTING:
        return False
    level = [record.value]
    for _ in range(DEEPEST_NESTING + 1):
        nested = {id(each): each for each in level if isinstance(each, _NESTED)}.values()
        if not nested:
            return False
        level = [inner for n in nested for inner in (n.values() if isinstance(n, dict) else n)]
    return True
