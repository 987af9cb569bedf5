"""The one way from a record to its traces, shared by every source."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from oodguard._ingest.otlp.export import Export
from oodguard._ingest.protocols import BadRow, Half
from oodguard._ingest.rows import values
from oodguard._ingest.rows.calls import named_by
from oodguard._ingest.rows.finding import RowFinder, is_chat
from oodguard._ingest.rows.hints import no_prompt
from oodguard._ingest.rows.mapping import NoPromptError, Row
from oodguard._ingest.rows.names import DateOrder, FieldMap
from oodguard._ingest.rows.notes import Notes
from oodguard._ingest.rows.overlap import Overlap
from oodguard._ingest.rows.pairing import Unpaired
from oodguard._ingest.rows.record import DEEPEST_NESTING, TOO_DEEP, TOO_INTRICATE, Record, unparsed
from oodguard._ingest.rows.span_rows import as_otlp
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
        self.finder = RowFinder(field_map)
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

    def _rows(self, record: Record, source: str) -> Iterator[Trace | BadRow]:
        try:
            if inner := self.finder.rows_in(record.value):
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
                elif isinstance(each, Export):
                    yield from self.unpaired.spans.add(each, _bad(record, source, ""))
                elif whole := self.unpaired.join(each, _bad(record, source, "")):
                    yield whole
            self.understood = True
        except ValueError as error:
            yield _bad(record, source, str(error))

    def _read(self, record: Record) -> Iterable[Trace | Half | Export]:
        value = record.value
        if isinstance(value, str) and value.startswith("{"):
            value = self.finder.call_in({"line": value}) or value
        if isinstance(value, str) or is_chat(value):
            value = {"prompt": value}
        if not isinstance(value, Mapping):
            raise ValueError(f"a row must be an object, not {values.text(value)[:40]}")
        try:
            return self._read_call(value, record)
        except ValueError as error:
            if (inner := self.finder.call_in(value)) is None:
                raise self._explained(error, value) from None
        if _is_too_deep(Record(inner)):
            raise ValueError(TOO_DEEP)
        try:
            return self._read_call(inner, record)
        except ValueError as error:
            raise self._explained(error, inner) from None

    def _explained(self, error: ValueError, value: Mapping[str, Any]) -> ValueError:
        if not isinstance(error, NoPromptError):
            return error
        return ValueError(no_prompt(value, self.field_map.columns.get("prompt")))

    def _read_call(
        self, value: Mapping[str, Any], record: Record
    ) -> Iterable[Trace | Half | Export]:
        if name := self.finder.format_of(value):
            return self._in_format(name, value, value)
        if self.finder.is_span(value):
            return self._in_format("otlp", as_otlp(value), value)
        row = Row(value, self.field_map, self._parse_time, semicolons=record.semicolons)
        trace = with_its_calls(row, self._overlap)
        self.notes.add_columns(row.taken, record.line)
        if row.opened:
            with suppress(ValueError):
                trace = named_by(row.as_written(), trace)
        return [trace]

    def _in_format(
        self, name: str, value: Mapping[str, Any], columns: Mapping[str, Any]
    ) -> Iterator[Trace | Half | Export]:
        self.notes.add(f"recognised the {name} format")
        is_mapped, each = bool(self.field_map.columns), None
        mapped = Row(columns, self.field_map, self._parse_time).mapped_fields() if is_mapped else {}
        try:
            for each in self.finder.formats[name].traces(value):
                if mapped and isinstance(each, Export):
                    each.change_calls(mapped)
                yield replace(each, **mapped) if mapped and isinstance(each, Trace) else each
        except Exception as error:  # A format may be anyone's code, and one row sinks no file.
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"not a readable {name} record: {cause}") from None
        if not each:
            self.notes.add("passed over records that hold no model call")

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


def _bad(record: Record, source: str, reason: str) -> BadRow:
    text = record.text if record.text is not None else values.to_json(record.value)
    return BadRow(source=source, line=record.line, reason=reason, text=text)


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
