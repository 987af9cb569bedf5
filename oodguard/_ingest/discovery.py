"""Finding the sources and formats that installed packages register."""

import inspect
import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from oodguard._ingest.protocols import Format, Source
from oodguard._trace.errors import InputError

GROUP = "oodguard.connectors"
# `ingest` and the OTLP route are built on these, so no package may take their names.
_OWN = (
    EntryPoint("file", "oodguard._ingest.files.source:FileSource", GROUP),
    EntryPoint("follow", "oodguard._ingest.following.source:FollowSource", GROUP),
    EntryPoint("otlp", "oodguard._ingest.otlp.files:OTLPFormat", GROUP),
)

log = logging.getLogger("oodguard.connectors")


@cache
def _classes() -> dict[str, type[Any]]:
    classes = {}
    by_name = {entry.name: entry for entry in (*entry_points(group=GROUP), *_OWN)}
    for _, entry in sorted(by_name.items()):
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
