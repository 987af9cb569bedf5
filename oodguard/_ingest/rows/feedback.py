"""From a row of a file of feedback to the verdict and the scores that it holds."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.names import plain
from oodguard._ingest.rows.record import Record
from oodguard._ingest.rows.times import parse_time
from oodguard._trace.errors import InputError
from oodguard._trace.scores import Score
from oodguard._trace.verdicts import APPLICATION, Feedback, feedback_in

_TRACE_COLUMNS = ("trace_id", "response_id", "run_id")
# By field, its columns in the order in which they are looked for, and how a cell is read.
_COLUMNS: Mapping[str, tuple[tuple[str, ...], Callable[[Any], Any]]] = {
    "trace_id": ((*_TRACE_COLUMNS, "id"), values.label),
    "session": (("session", "session_id"), values.label),
    "time": (("time", "timestamp"), parse_time),
    "correct": (("correct",), values.truth),
    "in_scope": (("in_scope",), values.truth),
    "answer": (("right_answer",), values.text),
    "note": (("note",), values.text),
    "name": (("name", "key", "metric"), values.label),
    "value": (("score", "value"), values.score),
    "reason": (("reason", "comment", "explanation"), values.text),
    "scores": (("scores",), values.scores),
}


def names_a_trace(row: object) -> bool:
    names = {plain(name) for field in ("trace_id", "session") for name in _COLUMNS[field][0]}
    return isinstance(row, Mapping) and any(plain(str(name)) in names for name in row)


def feedback_of(
    record: Record, columns: Collection[str], app: str | None, now: datetime
) -> list[Feedback]:
    """`columns` each hold a score of their own name. Raises `InputError` for an unusable row."""
    if record.problem or not isinstance(row := record.value, Mapping):
        raise InputError(record.problem or "the row is not an object")
    cells = {str(name): cell for name, cell in row.items() if not values.is_null(cell)}
    by_name = {plain(name): cell for name, cell in cells.items()}
    # Beside a column for the trace, even an empty one, `id` is the score's own, as in Langfuse.
    if {plain(str(name)) for name in row} & {*map(plain, _TRACE_COLUMNS)}:
        by_name.pop("id", None)
    said = _fields(by_name)
    if "trace_id" in said:
        said.pop("session", None)  # It only says where that call belongs.
    elif "session" not in said:
        raise InputError("the row names no trace. Give it a trace_id or a session")
    name, value, reason = (said.pop(field, None) for field in ("name", "value", "reason"))
    scores = said.get("scores", {}) | ({} if value is None else {name or "score": value})
    wanted = {plain(column): column for column in columns}
    for column, cell in cells.items():
        start, _, rest = column.partition(".")
        if name := rest if plain(start) == "scores" else wanted.get(plain(column)):
            scores[name] = _read(values.score, column, cell)
    said["scores"] = scores
    if not (given := feedback_in({"app": app, "time": now, "author": APPLICATION} | said)):
        raise InputError(
            "the row has no verdict or score. Give it correct, scores, or a name and a score; "
            "or name the columns that hold scores with --column"
        )
    return [replace(each, reason=reason) if isinstance(each, Score) else each for each in given]


def _fields(cells: Mapping[str, Any]) -> dict[str, Any]:
    fields = {}
    for field, (names, read) in _COLUMNS.items():
        if column := next((name for name in names if plain(name) in cells), None):
            fields[field] = _read(read, column, cells[plain(column)])
    return fields


def _read(read: Callable[[Any], Any], column: str, cell: object) -> Any:
    try:
        return read(cell)
    except ValueError as error:
        problem = str(error) if read is parse_time else f"{str(cell)[:60]!r} is not {error}"
        raise InputError(f"{column[:60]}: {problem}") from None
