"""Finding the sources and formats that installed packages register."""

import inspect
import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from oodguard._trace.errors import InputError
from oodguard.connectors import Format, Source

GROUP = "oodguard.connectors"

log = logging.getLogger("oodguard.connectors")


@cache
def _classes() -> dict[str, type[Any]]:
    classes = {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            loaded = entry.load()
        except Exception as error:  # One broken package must not stop the other connectors.
            log.warning("The connector %r cannot be loaded: %r", entry.name, error)
        else:
            if inspect.isclass(loaded):
                classes[entry.name] = loaded
    return classes


def formats() -> dict[str, Format]:
    return {name: found() for name, found in _classes().items() if issubclass(found, Format)}


def source_classes() -> dict[str, type[Source]]:
    return {name: found for name, found in _classes().items() if issubclass(found, Source)}


def build_source(kind: str, options: Mapping[str, Any]) -> Source:
    """A source, with its options checked against the annotations of its constructor."""
    known = source_classes()
    if kind not in known:
        raise InputError(f"there is no source of type {kind!r}. Installed: {', '.join(known)}.")
    source_class = known[kind]
    source = source_class.__new__(source_class)
    construct = source.__init__  # type: ignore[misc]
    if inspect.ismethod(construct):
        construct = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(construct)
    try:
        construct(**options)
    except ValidationError as error:
        # Values are never quoted: they may be secrets.
        problems = "; ".join(f"{each['loc'][0]}: {each['msg'].lower()}" for each in error.errors())
        accepted = ", ".join(inspect.signature(source_class).parameters)
        raise InputError(f"{problems}. A {kind} source takes: {accepted}.") from None
    return source
