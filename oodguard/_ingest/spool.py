"""Moves what the SDK left in the local spool into the store."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from oodguard._core.workspace import Workspace
from oodguard._ingest.drops import Drops, record_drops
from oodguard._ingest.intake import admit
from oodguard._sdk import segments, wire
from oodguard._sdk.wire import Record
from oodguard._trace.errors import OodguardError
from oodguard._trace.records import DEFAULT_APP, FIELDS, Trace, valid_app_name
from oodguard._trace.verdicts import APPLICATION, Feedback, feedback_in

_NOT_TEXT = {"count": int, "correct": bool, "in_scope": bool, "scores": dict}
"""In a verdict or a count of drops."""


def drain_spool(workspace: Workspace) -> int:
    """Stores all that waits, even from running processes. Returns how many traces were new.

    A segment is removed only after its commit, and one that is read again adds nothing. So this
    may be killed at any point, and run in several places at once.
    """
    added = 0
    failures: list[Exception] = []
    for path in segments.waiting(segments.folder_for(workspace.settings.home)):
        try:
            added += _drain_segment(workspace, path)
        except OodguardError:
            raise
        except Exception as error:  # One bad file must not hold up those behind it.
            error.add_note(f"While draining {path}, which has been kept.")
            failures.append(error)
    if failures:
        raise failures[0]
    return added


def _drain_segment(workspace: Workspace, path: Path) -> int:
    with segments.claim(path) as segment:
        if segment is None:
            return 0
        added = _store(workspace, segment.read())
        segment.keep_only([])
        return added


def _store(workspace: Workspace, records: Iterable[Record]) -> int:
    traces: dict[str, list[Trace]] = defaultdict(list)
    feedback: list[Feedback] = []
    drops: list[Drops] = []
    for record in records:
        try:
            parsed = _parse(record)
        except (TypeError, ValueError, OverflowError):
            parsed = _unreadable(record)
        if isinstance(parsed, Trace):
            traces[record.app or DEFAULT_APP].append(parsed)
        elif isinstance(parsed, list):
            feedback += parsed
        else:
            drops.append(parsed)
    with workspace.database.write() as connection:
        # In one order, so that two drainers cannot deadlock on the apps' rows.
        added = sum(admit(workspace, connection, app, traces[app]).added for app in sorted(traces))
        workspace.hooks.on_feedback(workspace, connection, feedback)
        record_drops(connection, drops)
    return added


def _unreadable(record: Record) -> Trace | list[Feedback] | Drops:
    try:
        return _parse(wire.unreadable(record.body["id"], record.app))
    except ValueError:  # The app's name is what was damaged.
        return _parse(wire.unreadable(record.body["id"]))


def checked_trace(body: Mapping[str, Any]) -> Trace:
    """From a trace as the SDK writes it. Raises ValueError for anything else."""
    for name, value in body.items():
        # JSON has no tuples: this one was unpacked, and each item checked when it first came.
        if name in FIELDS and type(value) is not tuple and not FIELDS[name].fits(value):
            raise ValueError(f"{name} has the wrong type")
    try:
        return Trace.from_dict(body)
    except (TypeError, OverflowError):
        raise ValueError("it has no prompt, or its time is out of range") from None


def _parse(record: Record) -> Trace | list[Feedback] | Drops:
    kind, app, body = record
    if app is not None:
        valid_app_name(app)
    if kind == "trace":
        return checked_trace(body)
    if not all(isinstance(value, _NOT_TEXT.get(name, str)) for name, value in body.items()):
        raise TypeError
    fields: dict[str, Any] = body | {"app": app, "time": datetime.fromisoformat(body["time"])}
    return feedback_in(fields | {"author": APPLICATION}) if kind == "verdict" else Drops(**fields)
