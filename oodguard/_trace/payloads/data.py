"""A parsed object, turned back into the JSON that the model wrote."""

import json
from enum import Enum
from itertools import count
from types import NoneType, SimpleNamespace
from typing import Any

from oodguard._trace.payloads.fields import fields_of, is_a, text

# What a schema's `format` is parsed into. Each is written as its `str`.
_WRITTEN_AS_TEXT = ("datetime", "decimal", "fractions", "ipaddress", "pydantic.networks", "uuid")
# More than a model can write in one reply. It also ends a walk around a cycle.
_MOST_VALUES = 100_000


def as_text(value: object) -> str | None:
    """Text as it is, and data as JSON. None for anything else, or with anything else inside."""
    if is_a(value, str):
        return text(value)
    data = data_of(value)
    return data if data is None or isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def data_of(value: object) -> Any:
    """A copy in JSON's own types, or None.

    >>> data_of(SimpleNamespace(tags=("a", "b"))), data_of({"rows": iter([])})
    ({'tags': ['a', 'b']}, None)
    """
    try:
        return _copied(value, count())
    except (TypeError, RecursionError):
        return None


def _copied(value: Any, seen: "count[int]") -> Any:
    kind: type = type(value)
    if next(seen) > _MOST_VALUES:
        raise TypeError
    if kind in (str, int, float, bool, NoneType):
        return value
    if issubclass(kind, Enum):
        return _copied(value._value_, seen)
    if issubclass(kind, str) or kind.__module__ in _WRITTEN_AS_TEXT:
        return str(value)
    if getattr(kind, "__pydantic_root_model__", False):
        return _copied(value.root, seen)
    if (fields := members_of(value)) is not None:
        return {str(_copied(key, seen)): _copied(each, seen) for key, each in fields.items()}
    for base in (list, tuple, set, frozenset):
        if issubclass(kind, base):
            copies = [_copied(each, seen) for each in base.__iter__(value)]
            return sorted(copies, key=str) if base in (set, frozenset) else copies
    raise TypeError


def members_of(value: Any) -> dict[Any, Any] | None:
    """Of a dict, or of a class that declares its fields. Another object's are its own affair."""
    kind: type = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value))
    if kind is SimpleNamespace:
        return dict(vars(value))
    if hasattr(kind, "__pydantic_fields_set__"):
        return dict(fields_of(value))  # type: ignore[call-overload,no-any-return]
    for listing in ("__dataclass_fields__", "_fields", "__struct_fields__", "__attrs_attrs__"):
        if is_a(declared := getattr(kind, listing, None), (dict, tuple)):
            names, fields = (getattr(each, "name", each) for each in declared), fields_of(value)
            return {name: fields.get(name) for name in names if not name.startswith("_")}
    return None
