"""Reading a trace from a record in no particular tool's format."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.bodies import reply_body, request_body
from oodguard._ingest.rows.cells import (
    WHOLE_COLUMNS,
    reply_data,
    reply_in,
    request_data,
    request_in,
)
from oodguard._ingest.rows.first_split import as_first_read
from oodguard._ingest.rows.layout import cells_of, find, layout_of
from oodguard._ingest.rows.names import FieldMap, plain
from oodguard._ingest.rows.runs import is_steps, task_in
from oodguard._ingest.rows.times import NotATimeError, is_time_of_day
from oodguard._ingest.rows.values import restore
from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.request import Request
from oodguard._trace.records import FIELDS, FIRST_FIELDS, TRACE_FIELDS, Trace

# The prompt, the answer and the time may each take several columns, and are read apart.
_READERS = {
    name: values.reader_of(each)
    for name, each in FIELDS.items()
    if name not in ("prompt", "answer", "time")
}
_AS_EXPORTED = ("history", "tools", "passages")
_MAY_SAY_NONE = ("prompt", "answer", "expected", "reasoning_kind")
# Enough for a log's labels, without copying a wide table or its prose into every trace.
_MOST_TAGS = 32
_LONGEST_TAG = 200
_GOLD_REASONING = {"goldreasoning", "expectedreasoning", "referencereasoning"}


class NoPromptError(ValueError):
    """None of the record's columns is known to hold the prompt."""


@dataclass(slots=True)
class Taken:
    """How one record was read."""

    columns: dict[str, str] = field(default_factory=dict)
    """The field that each column gave, or "tags"."""
    doubts: dict[str, str] = field(default_factory=dict)
    """By column, why its value was not taken for the field that its name suggests."""
    missing: dict[str, str] = field(default_factory=dict)
    """By field, the mapped column or path that the record does not have."""


def is_export(record: Mapping[Any, Any]) -> bool:
    return record.keys() >= FIRST_FIELDS


class Row:
    """One record, seen through the usual names and the user's map."""

    def __init__(
        self,
        record: Mapping[Any, Any],
        field_map: FieldMap,
        parse_time: Callable[[Any], datetime],
        *,
        semicolons: bool = False,
    ) -> None:
        self._opens = True
        self.opened = False
        """Whether a request or a reply meant more than was written, as when logged as text."""
        self._record = record
        self._mapped = field_map.columns
        self._parse_time = parse_time
        self._semicolons = semicolons
        # Our own export is taken as it is, so that it gives the traces that it came from.
        self._exported = is_export(record)
        self._cells = _exported_cells(record) if self._exported else cells_of(record)
        self._layout = layout_of(tuple(self._cells))
        self._claimed = {plain(column) for column in self._mapped.values()}
        self._stated_tags: Mapping[str, str] = {}
        self.taken = Taken()
        self.messages: Sequence[Any] = ()
        """Those that the prompt was read from."""

    def trace(self) -> Trace:
        """The row as one call. Its tags help to name it, so they hold later fields' columns too."""
        fields = self._fields(_READERS)
        request, reply = self._call(fields)
        fields["time"] = self._time()
        if self._layout.scores and "scores" not in self._mapped:
            fields["scores"] = self._scores(fields.get("scores", {}))
        spare = self._spare_tags()
        self._stated_tags = fields.get("tags", {})
        fields["tags"] = spare | self._stated_tags
        if fields.get("reasoning") and reply.reasoning_kind == "hidden":
            fields.setdefault("reasoning_kind", "raw")
        if not values.is_null(error := self._cells.get("error")) and error and not reply.answer:
            fields.setdefault("status", "failed")
        if (history := fields.get("history")) and not self._exported:
            self.messages = ()
            if history[-1] == {"role": "user", "content": request.prompt}:
                fields["history"] = history[:-1]
        elif not history:
            fields.pop("history", None)
        return make_trace(request, reply, **fields)

    def as_written(self) -> Trace:
        """With nothing opened. This names the row, so opening more never gives it another id."""
        unopened = copy(self)
        unopened._opens, unopened.taken = False, Taken()
        return unopened.trace()

    def only_tags(self, tags: Mapping[str, str]) -> Mapping[str, str]:
        """Without the columns that a field took."""
        taken = self.taken.columns
        fields = {_tag_name(c) for c in self._layout.others if taken.get(c, "tags") != "tags"}
        return {k: v for k, v in tags.items() if k not in fields or k in self._stated_tags}

    def of_run(self, part: str) -> tuple[str, Any]:
        """The column that may tell this of a whole run, and its value, if no field took it."""
        column = self._layout.of_runs.get(part, "")
        is_free = self.taken.columns.get(column, "tags") == "tags" or self._opens_with_task(column)
        cell = self._cells.get(column) if is_free and plain(column) not in self._claimed else None
        return column, None if values.is_null(cell) else cell

    def _opens_with_task(self, column: str) -> bool:
        cell = self._cells.get(column)
        return isinstance(cell, str) and self.taken.columns[column] == "prompt" and is_steps(cell)

    def has_column(self, name: str) -> bool:
        return bool(self._columns(name))

    def is_mapped(self, name: str) -> bool:
        return name in self._mapped

    def mapped_fields(self) -> dict[str, Any]:
        """Only what the user mapped, to lay over a trace that a format has read."""
        fields = self._fields(name for name in self._mapped if name in _READERS)
        if "time" in self._mapped:
            fields["time"] = self._time()
        if "answer" in self._mapped:
            fields["answer"] = next((values.text(c) for _, c in self.candidates("answer")), None)
        return fields

    def _fields(self, names: Iterable[str]) -> dict[str, Any]:
        """A value that its field cannot hold is no reason to lose the call: it becomes a tag."""
        read = {}
        for name in names:
            if name not in self._layout.candidates and name not in self._mapped:
                continue
            for column, cell in self.candidates(name):
                try:
                    read[name] = self._read(name, column, cell)
                except ValueError as wanted:
                    self.taken.doubts[column] = f"{values.text(cell)[:40]!r} is not {wanted}"
                else:
                    self.taken.columns[column] = name
                    break
        return read

    def _scores(self, stated: dict[str, float]) -> dict[str, float]:
        """With those that have a column each."""
        for column, name in self._layout.scores.items():
            if not values.is_null(cell := self._cells[column]):
                try:
                    stated = values.scores({name: values.score(cell)} | stated)
                except ValueError as wanted:
                    self.taken.doubts[column] = f"{values.text(cell)[:40]!r} is not {wanted}"
                else:
                    self.taken.columns[column] = "scores"
        return stated

    def _open(self, written: Any, meant: Any) -> Any:
        if not self._opens or meant is None or meant == written:
            return written
        self.opened = True
        return meant

    def _read(self, name: str, column: str, cell: Any) -> Any:
        reader = _READERS[name]
        if reader is values.seconds:
            return values.seconds(cell, column, semicolons=self._semicolons)
        if self._exported and name in _AS_EXPORTED:
            with suppress(ValueError):
                return values.as_declared(FIELDS[name], cell)
        return values.text(cell) if self._exported and reader is values.label else reader(cell)

    def candidates(self, name: str) -> Iterator[tuple[str, Any]]:
        """The columns that may hold a field and have a value, best first."""
        for column, cell in self._columns(name):
            literal = self._exported or name in _MAY_SAY_NONE
            if not (values.is_absent(cell) if literal else values.is_null(cell)):
                yield column, cell

    def _columns(self, name: str) -> list[tuple[str, Any]]:
        if name not in self._mapped:
            usual = self._layout.candidates.get(name, ())
            return [(c, self._cells[c]) for c in usual if plain(c) not in self._claimed]
        try:
            column = self._mapped[name]
            return [(column, find(self._record, column))] if column else []
        except KeyError:
            self.taken.missing[name] = self._mapped[name]
            return []

    def _call(self, fields: dict[str, Any]) -> tuple[Request, Reply]:
        if self._exported and not self._mapped:
            self.taken.columns |= {"prompt": "prompt", "answer": "answer"}
            prompt, answer = self._cells["prompt"], self._cells["answer"]
            if not values.is_absent(prompt):
                # CSV cannot tell an empty answer from none, but a tool call is a reply.
                unsaid = "" if fields.get("tool_calls") and "reasons" in self._record else None
                said = unsaid if values.is_absent(answer) else values.text(answer)
                return Request(values.text(prompt)), Reply(answer=said)
        request, reply = self._request()
        if "history" not in self.taken.columns.values():  # That column was the whole conversation.
            fields.pop("history", None)
        in_a_column = self._reply(fields, fields.get("model", request.model))
        return request, in_a_column or self._split(self.messages, reply, fields)

    def _split(self, data: Any, reply: Reply, fields: dict[str, Any]) -> Any:
        is_split = reply.reasoning is not None or "reasoning" not in fields
        finish_reason = fields.get("finish_reason") if is_split else None
        return self._open(as_first_read(data, reply, finish_reason), reply)

    def _reply(self, fields: dict[str, Any], model: str | None) -> Reply | None:
        reply, split = None, "reasoning" not in fields
        for column, cell in self.candidates("answer"):
            if isinstance(data := reply_data(cell), str):
                data = self._open(data, reply_body(data))
            read = reply_in(cell, data, fields.get("finish_reason"), model, split=split)
            read = self._split(data, read, fields)
            if reply is None:
                self.taken.columns[column] = "answer"
                reply = read
            elif (read.reasoning and not reply.reasoning) or (read.answer and not reply.answer):
                # As where `response` holds the whole reply, and `answer` what was cut from it.
                self.taken.columns[column] = "reasoning" if reply.answer else "answer"
                reply = read._replace(answer=reply.answer or read.answer)
        return reply

    def _request(self) -> tuple[Request, Reply]:
        columns = self._columns("prompt") or self.run_columns()
        if not columns:
            raise NoPromptError
        problem = f"the prompt ({columns[0][0]!r}) is empty"
        for column, cell in columns:
            if values.is_absent(cell):
                continue
            try:
                data = request_data(column, cell)
                body = request_body(data, with_reply=plain(column) in WHOLE_COLUMNS)
                request, reply, messages = request_in(cell, self._open(data, body))
            except ValueError as error:
                problem = f"{column!r} holds no prompt: {error}"
                continue
            if request.prompt.strip():
                self.taken.columns[column], self.messages = "prompt", messages
                is_split = plain(column) == "instruction"
                return self._with_input(request) if is_split else request, reply
        raise ValueError(problem)

    def run_columns(self) -> list[tuple[str, Any]]:
        """A task beside its steps, or a conversation under a name that may mean other things."""
        if "prompt" in self._mapped:
            return []
        turns, task = self.of_run("turns"), self.of_run("task")
        if is_steps(turns[1]):
            task = task if isinstance(task[1], str) else (turns[0], task_in(turns[1]))
            return [task] if task[1] else []
        chats = [turns, *self._columns("history")]
        return [(column, chat) for column, cell in chats if (chat := values.messages(cell))]

    def _with_input(self, request: Request) -> Request:
        """Instruction-tuning data keeps the two parts of a prompt apart."""
        for column, cell in self.candidates("prompt"):
            if plain(column) == "input" and isinstance(cell, str) and cell.strip():
                self.taken.columns[column] = "prompt"
                return request._replace(prompt=f"{request.prompt}\n\n{cell}")
        return request

    def _time(self) -> datetime | None:
        found = list(self.candidates("time"))
        clock = next(((column, cell) for column, cell in found if is_time_of_day(cell)), None)
        for column, cell in found:
            # Spreadsheets often have a date column and a time column.
            joined = clock and ":" not in str(cell) and not str(cell).replace(".", "").isdigit()
            try:
                time = self._parse_time(f"{cell} {clock[1]}" if clock and joined else cell)
            except NotATimeError as error:
                self.taken.doubts[column] = str(error)
                continue
            self.taken.columns[column] = "time"
            if clock and joined:
                self.taken.columns[clock[0]] = "time"
                self.taken.doubts.pop(clock[0], None)
            return time
        return None

    def _spare_tags(self) -> dict[str, str]:
        """Short, simple values that no field took, and gold reasoning of any length."""
        tags: dict[str, str] = {}
        for column in (*self._layout.others, *self._spare_ids(), *self.taken.doubts):
            cell = self._cells.get(column)
            claimed = plain(column) in self._claimed and column not in self.taken.doubts
            if claimed or values.is_null(cell) or (self._exported and column in self.taken.columns):
                continue
            if plain(column) in _GOLD_REASONING:
                tags["gold_reasoning"] = values.steps(cell)
                self.taken.columns[column] = "tags"
                continue
            if isinstance(cell, Mapping | list | tuple | bytes):
                continue
            text = values.label(cell)
            if len(text) <= _LONGEST_TAG and "\n" not in text and len(tags) < _MOST_TAGS:
                tags[_tag_name(column)] = text
                self.taken.columns.setdefault(column, "tags")
        return tags

    def _spare_ids(self) -> list[str]:
        columns = self._layout.candidates.get("id", ())
        return [column for column in columns if column not in self.taken.columns]


def _exported_cells(record: Mapping[Any, Any]) -> dict[str, Any]:
    is_csv = "reasons" in record
    cells = ((name, record[name]) for name in TRACE_FIELDS if name in record)
    return {name: restore(c) if is_csv and isinstance(c, str) else c for name, c in cells}


def _tag_name(column: str) -> str:
    return column.strip().removeprefix("metadata.")
