"""Which of a record's columns holds which field."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.names import plain, usual_field
from oodguard._trace.records import FIRST_FIELDS

# Objects that logs commonly wrap fields in. Their members count as columns, after the row's own.
_WRAPPERS = frozenset(
    [
        "metadata",
        "meta",
        "extra",
        "attributes",
        "properties",
        "fields",
        "data",
        "payload",
        "jsonpayload",
        "record",
        "source",
        "usage",
        "usagemetadata",
        "tokenusage",
        "completiontokensdetails",
        "outputtokensdetails",
    ]
)
# Most of these mean something else in a log of single calls, so their values decide.
_OF_RUNS = {
    plain(name): part
    for part, names in {
        "turns": "steps intermediate_steps trajectory traj dialogue dialog turns transcript chat "
        "contents",
        "task": "task goal objective",
        "outcome": "success succeeded resolved solved",
        "run": "run episode episode_id",
        "conversation": "conversation",
    }.items()
    for name in names.split()
}
_SECRET = re.compile(r"(?:key|secret|password|passwd|token|authorization|cookie|credentials?)$")
_SCORE = re.compile(r"(?:metadata\.)?scores\.(.+)", re.IGNORECASE)
_STEP = re.compile(r"[^.\[\]]+")


@dataclass(frozen=True, slots=True)
class Layout:
    candidates: Mapping[str, tuple[str, ...]]
    """By field, the columns with one of its usual names, best first."""
    others: tuple[str, ...]
    """The columns that may become tags."""
    of_runs: Mapping[str, str]
    """By what it may tell of a whole conversation or run, a column."""
    scores: Mapping[str, str]
    """By column, the name of the one score that it holds."""


def cells_of(record: Mapping[Any, Any]) -> dict[str, Any]:
    """The record, with the members of its wrappers under names such as `usage.prompt_tokens`."""
    return dict(_flatten(record, ""))


def _flatten(record: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = str(key)
        if plain(name) in _WRAPPERS and isinstance(inner := values.structured(value), Mapping):
            if prefix.count(".") < 3:
                yield from _flatten(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, value


@lru_cache(maxsize=256)
def layout_of(columns: tuple[str, ...]) -> Layout:
    ranked = defaultdict(list)
    others = []
    for column in columns:
        *wrappers, last = column.split(".")
        wrapped = bool(wrappers) and all(plain(name) in _WRAPPERS for name in wrappers)
        if found := usual_field(last if wrapped else column):
            ranked[found[0]].append((wrapped, found[1], column))
        if (not found or found[0] not in FIRST_FIELDS) and _is_taggable(column):
            others.append(column)
    candidates = {name: tuple(c for *_, c in sorted(found)) for name, found in ranked.items()}
    of_runs = {_OF_RUNS[plain(c)]: c for c in reversed(columns) if plain(c) in _OF_RUNS}
    scores = {c: named[1] for c in columns if (named := _SCORE.fullmatch(c.strip()))}
    return Layout(candidates, tuple(others), of_runs, scores)


def _is_taggable(column: str) -> bool:
    name = plain(column)
    is_index = name.isdigit() or name.startswith(("unnamed", "indexlevel"))
    return 0 < len(name) <= 64 and not is_index and not _SECRET.search(name)


def find(record: Mapping[Any, Any], path: str) -> Any:
    """The value at a column or a path such as `choices[0].text`. Raises `KeyError` if none.

    >>> find({"Body": '{"turns": ["a", "b"]}'}, "body.turns.-1")
    'b'
    """
    try:
        return _member(record, path)
    except KeyError:
        value: Any = record
        for step in _STEP.findall(path) or [path]:
            value = _member(values.structured(value), step)
        return value


def _member(container: Any, name: str) -> Any:
    if isinstance(container, Mapping):
        if name in container:
            return container[name]
        for key, value in container.items():
            if plain(str(key)) == plain(name):
                return value
    elif isinstance(container, list | tuple):
        with suppress(ValueError, IndexError):
            return container[int(name)]
    raise KeyError(name)
