"""Searching, opening and exporting stored traces, and trying a prompt."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection

from oodguard._admin import export
from oodguard._core.storable import storable_id, storable_text
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import traces
from oodguard._scoring.assessing import assess
from oodguard._scoring.store import assessments, search
from oodguard._scoring.store.search import Place, Search
from oodguard._trace.errors import InputError, NotFoundError
from oodguard._trace.records import Assessment, Trace

PAGE = 25
REACH = 20_000
"""How many traces one search looks through."""
# An export is built in the dashboard's memory, while someone waits.
MOST_EXPORTED = 10_000
EXPORT_REACH = 200_000
LONGEST_SEARCH = 200

_TYPED = ("text", "model", "session", "user", "tag")

Form = Literal["csv", "jsonl"]


@dataclass(frozen=True, slots=True)
class FoundTrace:
    key: int
    app: str
    trace: Trace
    assessment: Assessment | None
    """None until it is scored."""


@dataclass(frozen=True, slots=True)
class SearchResults:
    found: list[FoundTrace]
    onward: Place | None
    gave_up: bool
    """It looked through `REACH` traces, back to `onward`, and the page is not full."""


def search_traces(
    workspace: Workspace, asked: Search, before: Place | None = None
) -> SearchResults:
    """Newest first. A trace whose id is the text comes first, however old it is."""
    asked = _usable(asked)
    with workspace.database.read() as connection:
        matches = search.find(connection, asked, before, most=PAGE, reach=REACH)
        keys = matches.keys
        if asked.text and not before and (named := traces.by_id(connection, asked.text, asked.app)):
            keys = list(dict.fromkeys([named.key, *keys]))
        return SearchResults(_load(connection, keys), matches.onward, matches.gave_up)


def trace_by_key(workspace: Workspace, key: int) -> FoundTrace:
    with workspace.database.read() as connection:
        if 0 < key < 2**63 and (found := _load(connection, [key])):
            return found[0]
    raise NotFoundError("That trace is not stored. It may have been deleted.")


def trace_by_id(workspace: Workspace, trace_id: str, app: str | None) -> FoundTrace:
    with workspace.database.read() as connection:
        if stored := traces.by_id(connection, storable_id(trace_id), app):
            return _load(connection, [stored.key])[0]
    raise NotFoundError(
        f"No stored trace has the id {trace_id[:100]!r}. It may have been deleted, or belong to a "
        "baseline that was fitted from a file."
    )


def export_traces(workspace: Workspace, asked: Search, form: Form) -> str:
    """The newest `MOST_EXPORTED` matches, in a form that `ingest` reads back."""
    with workspace.database.read() as connection:
        matches = search.find(
            connection, _usable(asked), None, most=MOST_EXPORTED, reach=EXPORT_REACH
        )
        rows = ((each.trace, each.assessment) for each in _in_batches(connection, matches.keys))
        return "".join(export.csv_lines(rows)) if form == "csv" else json_lines(rows)


def json_lines(rows: Iterable[export.Exported]) -> str:
    return "".join(json.dumps(export.as_json(*row)) + "\n" for row in rows)


def try_prompt(workspace: Workspace, app: str, prompt: str) -> Assessment:
    """Stores nothing."""
    if not prompt.strip():
        raise InputError("Type a prompt to try.")
    return assess(workspace, app, [Trace(prompt=prompt)])[0].assessment


def _usable(asked: Search) -> Search:
    typed = {name: storable_text(getattr(asked, name)).strip() for name in _TYPED}
    if max(map(len, typed.values())) > LONGEST_SEARCH:
        raise InputError(f"Search for at most {LONGEST_SEARCH} characters.")
    return replace(asked, **typed)  # type: ignore[arg-type]


def _in_batches(connection: Connection, keys: Iterable[int]) -> Iterator[FoundTrace]:
    for batch in traces.pages_by_size(connection, keys):
        yield from _load(connection, batch)


def _load(connection: Connection, keys: Sequence[int]) -> list[FoundTrace]:
    """In the order given."""
    found = {
        each.key: FoundTrace(each.key, each.app, each.scored.trace, each.scored.assessment)
        for each in assessments.by_keys(connection, keys)
    }
    for each in traces.by_keys(connection, set(keys) - set(found)):
        found[each.key] = FoundTrace(each.key, each.app, each.trace, None)
    return [found[key] for key in keys if key in found]
