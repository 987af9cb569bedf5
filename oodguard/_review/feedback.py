"""Feedback from the application, stored as verdicts."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace

from sqlalchemy import Connection

from oodguard._core.storable import storable_id, storable_text
from oodguard._core.workspace import Workspace
from oodguard._ingest.redaction import kept_text
from oodguard._ingest.store import traces
from oodguard._ingest.tombstones import was_forgotten
from oodguard._review.store import verdicts
from oodguard._review.verdicts import settle
from oodguard._trace.verdicts import Verdict

_TEXT = ("answer", "reasoning", "note")


def record_feedback(workspace: Workspace, connection: Connection, given: Iterable[Verdict]) -> int:
    """Stores verdicts in the caller's transaction, and returns how many were new.

    A verdict is a repeat if its trace has one with the same id. With no id, it is a repeat if it
    says just what its author last said of that trace. It is about the newest trace with that id, or
    the first to arrive.
    """
    added = 0
    changed: defaultdict[str, set[int]] = defaultdict(set)
    for verdict in (_storable(workspace, each) for each in given):
        stored = traces.by_id(connection, verdict.trace_id, verdict.app)
        if stored is None and was_forgotten(connection, verdict.trace_id):
            continue
        named = replace(verdict, id=_identity(connection, verdict))
        if verdicts.add(connection, named, stored.key if stored else None):
            added += 1
            if stored:
                changed[stored.app].add(stored.key)
    for app in sorted(changed):
        settle(connection, app, changed[app])
    return added


def _storable(workspace: Workspace, verdict: Verdict) -> Verdict:
    values = asdict(verdict)
    values |= {name: storable_text(text) for name, text in values.items() if isinstance(text, str)}
    values |= {name: kept_text(workspace, values[name]) for name in _TEXT}
    return replace(Verdict(**values), trace_id=storable_id(verdict.trace_id))


def _identity(connection: Connection, verdict: Verdict) -> str | None:
    """The id to store the verdict under. A repeat gets the id of what it repeats."""
    if verdict.id:
        # Two apps may use the same trace id and the same verdict id.
        return storable_id(f"{verdict.app} {verdict.id}" if verdict.app else verdict.id)
    history = verdicts.history(connection, verdict.trace_id, verdict.app)
    last = next((each for each in reversed(history) if _by(each) == _by(verdict)), None)
    if last and _says(last) == _says(verdict):
        return last.id
    # Not random, so that a retry that overtakes its original still collides with it.
    chain = (last and last.id, verdict.app, verdict.author, _says(verdict))
    return hashlib.blake2b(repr(chain).encode(), digest_size=16).hexdigest()


def _by(verdict: Verdict) -> tuple[str, str]:
    return verdict.source, verdict.author


def _says(verdict: Verdict) -> tuple[bool | str | None, ...]:
    return verdict.correct, verdict.in_scope, verdict.answer, verdict.note
