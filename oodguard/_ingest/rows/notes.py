"""Telling the user how their rows were read, each thing once."""

from collections.abc import Iterable

from oodguard._ingest.rows.mapping import Taken
from oodguard._trace.records import TRACE_FIELDS, Trace

# A log whose every row has new columns must not flood the terminal or the memory.
_MOST_REMEMBERED = 200
_MOST_LISTED = 30
_UNDECODED = "\N{REPLACEMENT CHARACTER}"


class Notes:
    def __init__(self) -> None:
        self._told: set[object] = set()
        self._notes: list[str] = []
        self._fields: list[tuple[str, str]] = []

    def add(self, message: str, about: object = None) -> None:
        if self._is_new(about or message):
            self._notes.append(message)

    def add_columns(self, taken: Taken, line: int | None) -> None:
        self._fields += filter(self._is_new, taken.columns.items())
        where = f" in line {line}" if line else ""
        for name, column in taken.missing.items():
            self.add(f"found no {column!r}{where}, so such rows have no {name}", ("missing", name))
        for column, doubt in taken.doubts.items():
            self.add(f"{column!r}{where}: {doubt}, so such values are kept as tags", column)

    def check_decoding(self, trace: Trace, line: int | None) -> None:
        if _UNDECODED in trace.prompt or _UNDECODED in (trace.answer or ""):
            where = f"line {line}" if line else "a row"
            self.add(
                f"{where} has {_UNDECODED}, the mark of bytes that could not be decoded. If "
                "the encoding is wrong, name another with --map encoding=NAME",
                _UNDECODED,
            )

    def take(self) -> list[str]:
        ordered = sorted(self._fields, key=lambda pair: TRACE_FIELDS.index(pair[1]))
        parts = [
            name if name == column else f"{name} from {column!r}"
            for column, name in ordered
            if name != "tags"
        ]
        if tags := [column for column, name in ordered if name == "tags"]:
            parts.append("tags" if tags == ["tags"] else f"tags from {listed(tags)}")
        notes = [f"took {', '.join(parts)}"] * bool(parts) + self._notes
        self._notes, self._fields = [], []
        return notes

    def _is_new(self, thing: object) -> bool:
        if thing in self._told or len(self._told) >= _MOST_REMEMBERED:
            return False
        self._told.add(thing)
        return True


def listed(columns: Iterable[object]) -> str:
    names = [repr(str(column)[:60]) for column in columns]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
