"""This package's dataclasses as JSON values and arrays, and back."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PACKAGE = "oodguard._scoring."
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def encode(value: Any, name_array: Callable[[NDArray[Any]], int]) -> Any:
    """A plain value as it is, and anything else as a pair of its kind and its content."""
    if isinstance(value, np.ndarray):
        return ["array", name_array(value)]
    if is_dataclass(value):
        content = {f.name: encode(getattr(value, f.name), name_array) for f in fields(value)}
        kind = type(value)
        return [f"{kind.__module__.removeprefix(_PACKAGE)}.{kind.__name__}", content]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return ["dict", {key: encode(item, name_array) for key, item in value.items()}]
        return ["dict", [encode(pair, name_array) for pair in value.items()]]
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value) if isinstance(value, set | frozenset) else value
        return [type(value).__name__, [encode(item, name_array) for item in items]]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, array_named: Callable[[int], NDArray[Any]]) -> Any:
    """Builds containers and this package's dataclasses, and nothing else."""
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "array":
        return array_named(content)
    if isinstance(content, list):
        container = dict if kind == "dict" else _CONTAINERS[kind]
        return container(decode(item, array_named) for item in content)
    items = {key: decode(item, array_named) for key, item in content.items()}
    return items if kind == "dict" else build(_dataclass_named(kind), items)


def build(kind: Any, items: dict[str, Any]) -> Any:
    """Refuses to fill in a default: a field that is new was never fitted."""
    if items.keys() != {each.name for each in fields(kind)}:
        raise TypeError(f"{kind.__name__} has other fields now")
    return kind(**items)


def _dataclass_named(name: str) -> Any:
    module, _, short = name.rpartition(".")
    kind = getattr(import_module(_PACKAGE + module), short)
    if not (isinstance(kind, type) and is_dataclass(kind) and kind.__module__ == _PACKAGE + module):
        raise TypeError(f"{name} is not a dataclass of this package")
    return kind
