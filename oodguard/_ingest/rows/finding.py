"""Telling a row from what is wrapped around one, or around many."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from oodguard._ingest.discovery import formats
from oodguard._ingest.protocols import Format
from oodguard._ingest.rows import span_rows
from oodguard._ingest.rows.envelopes import call_inside, shows_a_call
from oodguard._ingest.rows.layout import cells_of, find, layout_of
from oodguard._ingest.rows.mapping import Row, is_export
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.times import parse_time

_NESTED = (dict, list, tuple)


class RowFinder:
    def __init__(self, field_map: FieldMap) -> None:
        self._field_map = field_map
        self._prompt = field_map.columns.get("prompt")
        self.formats = {} if "prompt" in field_map.columns else formats()

    def is_row(self, value: Any) -> bool:
        """Whether a value is one record, and not something wrapped around many."""
        return isinstance(value, Mapping) and bool(self._is_call(value) or self.call_in(value))

    def format_of(self, value: Mapping[str, Any]) -> str | None:
        if is_export(value):
            return None
        return next((name for name, f in self.formats.items() if _recognises(f, value)), None)

    def is_span(self, value: Mapping[str, Any]) -> bool:
        return bool(self.formats) and span_rows.is_span(value)

    def call_in(self, envelope: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """The record of the one call that a logger wrapped, with the paths that `--map` names."""
        lists = (cell for cell in envelope.values() if isinstance(cell, list) and not is_chat(cell))
        leads = (each for cell in lists for each in cell[:1] if isinstance(each, Mapping))
        if any(map(shows_a_call, leads)) or not (inner := call_inside(envelope, self._is_evident)):
            return None
        outer = {}
        for path in self._field_map.columns.values():
            with suppress(KeyError):
                outer[path] = find(envelope, path)
        return {**outer, **inner}

    def rows_in(self, value: Any) -> list[Any] | None:
        """The records in an array, in an object around one, or in a table kept by column."""
        if isinstance(value, list | tuple):
            return None if is_chat(value) or not self._holds_rows(value) else list(value)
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

    def _is_call(self, value: Mapping[str, Any]) -> bool:
        if self.format_of(value) or self.is_span(value):
            return True
        if self._prompt:
            with suppress(KeyError):
                find(value, self._prompt)
                return True
            return False
        cells = cells_of(value)
        prompts = layout_of(tuple(cells)).candidates.get("prompt", ())
        prompts = prompts or tuple(dict(Row(value, self._field_map, parse_time).run_columns()))
        return any(is_chat(cells[c]) or not self._holds_rows(cells[c]) for c in prompts)

    def _is_evident(self, value: Mapping[str, Any]) -> bool:
        if self._prompt:
            return self._is_call(value)
        return bool(self.format_of(value)) or self.is_span(value) or shows_a_call(value)


def _recognises(candidate: Format, value: Mapping[str, Any]) -> bool:
    try:
        return candidate.recognises(value)
    except Exception:  # It is asked about every other tool's records too.
        return False


def is_chat(value: Any) -> bool:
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
