"""A changed copy of a record, for code that makes one for every row."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

_Record = TypeVar("_Record")


def copy_with(record: _Record, /, **changes: Any) -> _Record:
    """As `dataclasses.replace`, in about half the time.

    `__post_init__` is not run, so give only values that it would leave alone.

    >>> from oodguard import Trace
    >>> copy_with(Trace(prompt="Why?"), id="7") == Trace(id="7", prompt="Why?")
    True
    """
    copy, put = object.__new__(type(record)), object.__setattr__
    kind: Any = type(record)
    names, values = _fields_of(kind)
    for name, value in zip(names, values(record), strict=True):
        put(copy, name, value)
    for name, value in changes.items():
        put(copy, name, value)
    return copy


@cache
def _fields_of(kind: Any) -> tuple[list[str], Callable[[Any], Any]]:
    names = [each.name for each in fields(kind)]
    return names, attrgetter(*names)
