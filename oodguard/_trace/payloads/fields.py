"""Reading values of unknown shape. A field that is absent or of the wrong type is None."""

import json
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import lru_cache
from numbers import Number
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType
from typing import Any, NamedTuple, Protocol, TypeGuard, TypeVar, overload

# Larger counts are not real, and would overflow an integer column.
_MOST_TOKENS = 2**31 - 1
MOST_BRACKETS = 1_000_000
"""In one piece of JSON. Parsed, `[],` takes twenty times its size."""
_SCALARS = (str, bytes, int, float, list)
# These libraries keep a reply behind properties, which only hand over what has already arrived.
_SAFE_TO_ASK = (
    *("azure.ai.", "dspy.", "google._upb.", "google.ai.", "google.cloud.aiplatform"),
    *("google.generativeai.", "google.protobuf.", "haystack.dataclasses.", "proto.", "vertexai."),
)

T = TypeVar("T")


@overload
def is_a(value: object, kinds: type[T]) -> TypeGuard[T]: ...
@overload
def is_a(value: object, kinds: tuple[type, ...]) -> TypeGuard[Any]: ...
def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance` reads `__class__`, which makes a lazy proxy load its object."""
    return issubclass(type(value), kinds)


class Fields(Protocol):
    """A JSON object or a client's object, read in the same way."""

    def get(self, name: str, /) -> Any: ...


NO_FIELDS: Fields = {}


class _Pair(NamedTuple):
    first: object


_STORAGE = (MemberDescriptorType, type(vars(_Pair)["first"]))
"""What a class holds for a slot, and for a field of a named tuple."""


class _Attributes:
    """What an object has stored. A property or `__getattr__` might drain a body or run a query."""

    __slots__ = ("_kind", "_may_ask", "_owner", "_stored")

    def __init__(self, owner: object) -> None:
        self._owner = owner
        kind: type = type(owner)
        self._kind: Any = kind
        self._may_ask = _is_safe_to_ask(kind)
        has_dict = is_a(_declared(kind, "__dict__"), (GetSetDescriptorType, *_STORAGE))
        self._stored = object.__getattribute__(owner, "__dict__") if has_dict else {}

    def get(self, name: str, /) -> Any:
        if name in self._stored:
            return self._stored[name]
        declared = _declared(self._kind, name)
        try:
            if self._may_ask:
                return getattr(self._owner, name, None)
            if is_a(declared, _STORAGE):
                return declared.__get__(self._owner)
            if type(declared) is property and (path := _path_returned(declared.fget)):
                return dig(self, *path)
        except Exception:  # A property may raise anything, and a slot may be empty.
            return None
        return declared if is_a(declared, _SCALARS) else None


@lru_cache(maxsize=4096)
def _declared(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


_PLAIN_GETTERS = (lambda self: self.a, lambda self: self.a.b, lambda self: self.a.b.c)


def _path_returned(getter: object) -> tuple[str, ...]:
    """The names in a getter that only returns an attribute, which can be followed unrun."""
    if not is_a(getter, FunctionType):
        return ()
    code = getter.__code__
    is_plain = any(code.co_code == plain.__code__.co_code for plain in _PLAIN_GETTERS)
    return code.co_names if is_plain else ()


def _is_safe_to_ask(kind: type) -> bool:
    return f"{kind.__module__}.".startswith(_SAFE_TO_ASK)


@lru_cache(maxsize=1024)
def _is_a_model(kind: type) -> bool:
    return hasattr(kind, "__pydantic_fields_set__") and not issubclass(kind, (dict, *_SCALARS))


def fields_of(value: Any) -> Fields:
    """The fields of a mapping or an object. Nothing is serialised, consumed or loaded."""
    kind: type = type(value)
    if kind is dict or value is None:
        return NO_FIELDS if value is None else value
    if _is_a_model(kind):
        # Pydantic takes microseconds to refuse a missing attribute, and most look-ups miss.
        extra = getattr(value, "__pydantic_extra__", None)
        declared: dict[str, Any] = value.__dict__
        return declared | extra if extra else declared
    if issubclass(kind, (dict, _Attributes, MappingProxyType)):
        return value  # type: ignore[no-any-return]
    if issubclass(kind, _SCALARS):
        return NO_FIELDS
    if issubclass(kind, UserDict):
        return value.data  # type: ignore[no-any-return]
    if kind is ChainMap or (_is_safe_to_ask(kind) and issubclass(kind, Mapping)):
        return value  # type: ignore[no-any-return]
    attributes = _Attributes(value)
    # The `text` or `content` of an HTTP response is a whole body, and not a model's answer.
    return attributes if attributes.get("status_code") is None else NO_FIELDS


def first(fields: Fields, *names: str) -> Any:
    """The first of these fields that is set."""
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def dig(fields: Fields, *path: str) -> Any:
    """The value at the end of a path of field names."""
    for name in path[:-1]:
        fields = fields_of(fields.get(name))
    return fields.get(path[-1])


def is_list(value: object) -> bool:
    """Not every sequence: a lazy one would load its items."""
    kind: type = type(value)
    if issubclass(kind, list):
        return True
    if value is None or issubclass(kind, (str, dict)):
        return False
    if issubclass(kind, (tuple, deque)) or kind is UserList:
        return not hasattr(kind, "_fields")
    return _is_safe_to_ask(kind) and issubclass(kind, Sequence)


def items(value: Any) -> Sequence[Any]:
    """A list's items. An iterator has none, since reading would use it up."""
    return value if is_list(value) else ()


def text(value: object) -> str:
    """A string or an enum's string value, else empty."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    if is_a(value, Enum):
        value = value.value
    return str(value) if is_a(value, str) else ""


def first_text(fields: Fields, *names: str) -> str:
    """The first of these fields that holds text."""
    for name in names:
        if (value := fields.get(name)) is not None and (found := text(value)):
            return found
    return ""


class WithReasoning(int):
    """Output tokens to which the reasoning's were added. The count as `stated` names the row."""

    stated: int


def count(value: object) -> int | None:
    """A number of tokens, which exports often write as a string or a float."""
    if type(value) is int or type(value) is WithReasoning:
        return value if 0 <= value <= _MOST_TOKENS else None
    if not is_a(value, (float, str)):
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    return int(number) if 0 <= number <= _MOST_TOKENS else None


def amount(value: object) -> float | None:
    """A cost, which exports often write as a string or a decimal."""
    if not is_a(value, (str, Number)) or type(value) is bool:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < float("inf") else None


def total(base: object, *extras: object) -> int | None:
    """The sum of the counts that are stated, if any is."""
    stated = [number for each in (base, *extras) if (number := count(each)) is not None]
    return count(sum(stated)) if stated else None


def as_json(value: object) -> str:
    """Text as it is, and other data as JSON."""
    if value is None or is_a(value, str):
        return text(value)
    try:
        return json.dumps(value, ensure_ascii=False, default=_as_data)
    except (TypeError, ValueError, RecursionError):
        return ""


def _as_data(value: object) -> object:
    """A client's object as the JSON that it was read from. Anything else only as its type."""
    if isinstance(fields := fields_of(value), Mapping) and fields:
        return {name: each for name, each in fields.items() if each is not None}
    return type(value).__name__


def has_too_many_brackets(source: str | bytes) -> bool:
    if len(source) <= MOST_BRACKETS:
        return False
    if isinstance(source, bytes):
        return source.count(b"[") + source.count(b"{") > MOST_BRACKETS
    return source.count("[") + source.count("{") > MOST_BRACKETS


def from_json(value: Any, *, strings: bool = False) -> Any:
    """The object or list that a string holds as JSON. Any other value is returned as it is."""
    starts = ("{", "[", '"', b"{", b"[", b'"') if strings else ("{", "[", b"{", b"[")
    if is_a(value, (str, bytes)) and value.lstrip()[:1] in starts:
        try:
            return value if has_too_many_brackets(value) else json.loads(value, strict=False)
        except (ValueError, RecursionError):
            pass
    return value
