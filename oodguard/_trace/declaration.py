"""How a field of a trace is declared: once, by its annotation in `records.Trace`.

Masking, redaction, the no-text mode, the spool's checks, the table, the API's schema, the reading
of rows and export all follow from that. A new field needs only its line there and a migration.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

_IN_JSON: dict[object, Any] = {float: (int, float), datetime: str, Any: object}


@dataclass(frozen=True, slots=True)
class UserText:
    """Users' words: masked, redacted, and dropped where no text is kept."""

    leaves_mark: bool = False
    """Whether it still shows, once dropped, that there was some."""
    names: tuple[str, ...] = ()
    """The keys inside it that hold a name and no words. They are redacted, but stay."""
    shared: bool = False
    """A list whose items come again in call after call. Each is worked on and stored once."""


@dataclass(frozen=True, slots=True)
class Label:
    """Meant for short labels, but open to any words: redacted, and dropped if long."""


@dataclass(frozen=True, slots=True)
class Owner:
    """Whose call it is. It is kept as it came, because `forget` finds traces by it."""


@dataclass(frozen=True, slots=True)
class Fact:
    """A number, or a name that a program chose. It is kept as it came."""


Holds = UserText | Label | Owner | Fact


@dataclass(frozen=True, slots=True)
class TraceField:
    name: str
    type: Any
    """Of a value that is there, so without None."""
    holds: Holds
    absent: Any
    """Its value where a call does not state it."""

    @property
    def container(self) -> Any:
        """`tuple`, `Mapping`, or None for a single value."""
        origin = get_origin(self.type)
        return origin if origin in (tuple, Mapping) else None

    def fits(self, value: object) -> bool:
        """Whether a JSON value has its type."""
        return _checker(self.type)(value)


def declared_fields(record: type[Any]) -> Iterator[TraceField]:
    for each in dataclasses.fields(record):
        if get_origin(each.type) is not Annotated:
            raise TypeError(f"Say what {each.name} holds, as in Annotated[str | None, UserText()].")
        kind, holds = get_args(each.type)
        if get_origin(kind) in (UnionType, Union):
            (kind,) = set(get_args(kind)) - {NoneType}
        absent = each.default_factory() if callable(each.default_factory) else each.default
        yield TraceField(each.name, kind, holds, absent)


def texts_in(value: object, key: str | None = None) -> Iterator[tuple[str | None, str]]:
    """Each string in a field's value, after the key that it is under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from texts_in(each, key)
    elif isinstance(value, Mapping):
        for name, each in value.items():
            yield from texts_in(each, name)


def rewritten(value: Any, rewrite: Callable[[str], str], sparing: tuple[str, ...] = ()) -> Any:
    """A field's value with each string rewritten, in the order of `texts_in`.

    >>> rewritten(({"name": "add", "arguments": "a"},), str.upper, sparing=("name",))
    ({'name': 'add', 'arguments': 'A'},)
    """
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, tuple | list):
        return type(value)(rewritten(each, rewrite, sparing) for each in value)
    if isinstance(value, Mapping):
        return {k: v if k in sparing else rewritten(v, rewrite, sparing) for k, v in value.items()}
    return value


@cache
def _checker(kind: Any) -> Callable[[object], bool]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return lambda value: value in parts
    if is_typeddict(kind):
        return _dict_checker(kind)
    if origin in (tuple, Sequence):
        fits = _checker(parts[0])
        return lambda value: isinstance(value, list) and all(map(fits, value))
    if origin is Mapping:
        fits = _checker(parts[1])
        return lambda value: isinstance(value, dict) and all(map(fits, value.values()))
    written = _IN_JSON.get(kind, kind)
    return lambda value: isinstance(value, written)


def _dict_checker(kind: Any) -> Callable[[object], bool]:
    checks = {name: _checker(each) for name, each in get_type_hints(kind).items()}
    required = kind.__required_keys__

    def fits(value: object) -> bool:
        if not (isinstance(value, dict) and required <= value.keys()):
            return False
        for name, each in value.items():  # For every message, and `all` takes twice as long.
            if name not in checks or not checks[name](each):
                return False
        return True

    return fits
