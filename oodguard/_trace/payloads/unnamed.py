"""Chunks whose fields have no usual name. What they are shows in how they follow one another."""

from typing import Any

from oodguard._trace.payloads.data import data_of
from oodguard._trace.payloads.pieces import Pieces
from oodguard._trace.payloads.tuples import is_label

# More than a chunk has. Chunks that are keyed by an id must not each take a list.
_MOST_FIELDS = 16


class States:
    """Finds whether they are the states of one object that is being filled in."""

    last: Any = None
    is_one_object = True
    grew = False

    def add(self, chunk: object) -> None:
        if self.is_one_object:
            data = data_of(chunk)  # A copy, as the next may be the same object.
            self.is_one_object = data is not None and _extends(self.last, data)
            self.grew = self.is_one_object and (self.grew or self.last not in (None, data))
            self.last = data if self.is_one_object else None


def _extends(old: Any, new: Any) -> bool:
    if not old:
        return True
    if isinstance(old, list):
        return isinstance(new, list) and len(old) <= len(new) and all(map(_extends, old, new))
    if isinstance(old, dict):
        return isinstance(new, dict) and all(_extends(old[key], new.get(key)) for key in old)
    return str(new).startswith(str(old))


class Columns:
    """The text under each name, or at each place of a tuple."""

    def __init__(self) -> None:
        self._columns: dict[object, Pieces] = {}

    def add(self, fields: dict[Any, Any]) -> None:
        for name, value in fields.items():
            if type(value) is str and (name in self._columns or len(self._columns) < _MOST_FIELDS):
                self._columns.setdefault(name, Pieces()).add(value)

    def tokens(self) -> str:
        """Tokens carry the spaces between them, and the names in a list of things do not."""
        columns = self._columns.values()
        return _sole([each for each in columns if any(x != x.strip() for x in each.sent())])

    def sole_text(self) -> str:
        """Beside an id or a name that comes with each chunk."""
        columns = [each for each in self._columns.values() if each.sent()]
        return _sole([x for x in columns if not (len({*x.sent()}) == 1 and is_label(x.sent()[0]))])


def _sole(columns: list[Pieces]) -> str:
    """Of two, either may be the reasoning."""
    return columns[0].text() if len(columns) == 1 else ""
