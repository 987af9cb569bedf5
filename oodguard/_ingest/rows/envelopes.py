"""Finding a call inside what a logger or a platform wrapped around it."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.bodies import reply_body, request_body
from oodguard._ingest.rows.layout import cells_of, layout_of
from oodguard._ingest.rows.names import plain
from oodguard._ingest.rows.times import parse_time
from oodguard._trace.payloads.fields import fields_of

Record = Mapping[Any, Any]

# A shipper's record, around Docker's, around a logger's, around the application's, with one spare.
_DEEPEST = 5
# Each is tried as a row, so a record of a million small objects is not looked through.
_MOST_OBJECTS = 200
_LONGEST_LEAD = 1000
_AFTER = re.compile(r"(?:[\s\x00]|\x1b\[[\d;]{0,9}m)*+")  # A terminal's colour may end there.
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?")
# Web servers and databases log a `request`, a `query` and an `input` too.
_CERTAIN = ("prompt", "question", "user", "messages", "conversation")


def object_in(cell: Any) -> Record | None:
    """The object that a cell is, or that ends a line of text. The line's time goes with it.

    >>> object_in('2026-01-31 14:30:00,250 INFO call {"prompt": "Why?"}')
    {'logged_at': '2026-01-31 14:30:00.250', 'prompt': 'Why?'}
    """
    if not isinstance(cell, str):
        return cell if isinstance(cell, Mapping) else None
    start, end = cell.find("{", 0, _LONGEST_LEAD), cell.rfind("}") + 1
    if start < 0 or not _AFTER.fullmatch(cell, end):
        return None
    if not isinstance(found := values.revived(cell[start:end]), Mapping):
        return None
    time = _TIME.search(cell, 0, start)
    return _merged({"logged_at": time[0].replace(",", ".")}, found) if time else found


def call_inside(record: Record, is_call: Callable[[Record], bool]) -> Record | None:
    """One flat record of the outermost call, with what the layers around it add."""
    waiting: deque[tuple[tuple[Record, ...], Record]] = deque([((), record)])
    for _ in range(_MOST_OBJECTS):
        if not waiting:
            break
        around, layer = waiting.popleft()
        if around and is_call(layer):
            return _timed(reduce(_merged, (*around, layer)))
        cells = islice(layer.items(), _MOST_OBJECTS)
        inner = {name: found for name, cell in cells if (found := object_in(cell)) is not None}
        if (paired := _with_bodies_named({**layer, **inner})) and is_call(paired):
            return _timed(reduce(_merged, (*around, paired)))
        if len(around) < _DEEPEST:
            waiting += (((*around, layer), each) for each in inner.values())
    return None


def shows_a_call(record: Record) -> bool:
    """Whether it is a call though nobody said to look there: its prompt's name may be chance."""
    cells = cells_of(record)
    layout = layout_of(tuple(cells))
    asked = [*layout.candidates.get("prompt", ()), *layout.of_runs.values()]
    if any(request_body(cells[column], with_reply=True) for column in asked):
        return True
    said = [column for column in asked if isinstance(cells[column], str)]
    has_reply = not layout.candidates.keys().isdisjoint(("answer", "reasoning", "model"))
    is_run = layout.of_runs.get("turns") in cells
    return bool(said) and (has_reply or is_run or any(plain(c).startswith(_CERTAIN) for c in said))


def _with_bodies_named(layer: Record) -> Record | None:
    """A request's body and a reply's, under any two names, as `request` and `response`."""
    asked = next(_holders(layer, request_body), None)
    if asked is None:
        return None
    others = {name: cell for name, cell in layer.items() if name != asked[0]}
    replied = next(_holders(others, reply_body), None)
    is_named = "req" in plain(str(asked[0])) or "answer" in _named_in(others)
    if not (replied or is_named):
        return None  # It may be the call's whole record, and is then the next layer.
    return _merged(others, {"request": asked[1]} | ({"response": replied[1]} if replied else {}))


def _holders(layer: Record, body_in: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
    """Whole bodies come before lists, which may hold a part of one."""
    cells = islice(layer.items(), _MOST_OBJECTS)
    for name, cell in sorted(cells, key=lambda pair: isinstance(pair[1], list)):
        sent = fields_of(cell).get("body")  # As in a log of HTTP.
        if body := body_in(cell) or (sent and body_in(sent)):
            yield name, body


def _named_in(record: Record) -> Mapping[str, tuple[str, ...]]:
    return layout_of(tuple(cells_of(record))).candidates


def _merged(outer: Record, inner: Record) -> Record:
    """The inner layer's fields win, whatever each calls them."""
    cells = cells_of(outer)
    given = layout_of(tuple(cells)).candidates
    beaten = {column for name in ("prompt", *_named_in(inner)) for column in given.get(name, ())}
    fields = {column for columns in given.values() for column in columns}
    # Text that holds an object may be the call again, which must not become a tag.
    kept = {
        column: cell
        for column, cell in cells.items()
        if column not in beaten and (column in fields or not (type(cell) is str and "{" in cell))
    }
    return {**kept, **inner}


def _timed(record: Record) -> Record:
    """A platform has its own name for the time, such as `logging_time` or `timeEpoch`."""
    if "time" not in _named_in(record):
        for column, cell in record.items():
            if "time" in plain(str(column)):
                with suppress(ValueError):
                    parse_time(cell)
                    return {"time" if name == column else name: v for name, v in record.items()}
    return record
