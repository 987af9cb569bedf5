"""A changed copy of a record, for code that makes one for every row."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

_Record = TypeVar("_Record")


def copy_with(record: _Record, /, **changes: Any) -> _Record:
    """As `dataclasses.replace` for a class with slots, in a third of the time.

    `__post_init__` is not run, so give only values that it would leave alone.

    >>> from oodguard import Trace
    >>> copy_with(Trace(prompt="Why?"), id="7") == Trace(id="7", prompt="Why?")
    True
    """
    copy = object.__new__(type(record))
    values, setters = _slots(type(record))
    for put, value in zip(setters, values(record), strict=True):
        put(copy, value)
    for name, value in changes.items():
        object.__setattr__(copy, name, value)
    return copy


@cache
def _slots(kind: Any) -> tuple[Callable[[Any], Any], list[Callable[[Any, Any], None]]]:
    names = [each.name for each in fields(kind)]
    return attrgetter(*names), [getattr(kind, name).__set__ for name in names]
