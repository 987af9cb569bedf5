"""Storing what arrives over HTTP. Each returns only once its whole batch is committed."""

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from oodguard._core.storable import storable_text
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.drops import Drops, record_drops
from oodguard._ingest.intake import store_rows
from oodguard._ingest.otlp.joining import Step, Steps, without_spent_text
from oodguard._ingest.otlp.spans import Export, Root, SpanCall, decode_pieces, resource_app
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.redaction import redactor
from oodguard._ingest.rows.ids import RowIds
from oodguard._ingest.sources import read_records
from oodguard._ingest.spool import checked_trace
from oodguard._ingest.store import parts, span_calls, steps, traces
from oodguard._sdk import packing
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace, valid_app_name

# Longer than a model takes to answer, and than most runs, whose later steps show the results again.
_STEPS_KEPT = timedelta(hours=1)
# Where no text is to be kept: enough for nearly any model to answer, and its span to be sent.
_STEPS_KEPT_BRIEFLY = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class Received:
    added: int
    repeated: int
    bad_rows: list[BadRow]


@dataclass(frozen=True, slots=True)
class Spans:
    """One OTLP export, in pieces that are exports themselves."""

    pieces: Iterable[bytes]
    """They are gone through twice."""
    protobuf: bool
    too_large: Mapping[str, bytes] = field(default_factory=dict)
    """By the digest of each span that was left out, an export of its resource alone."""


def receive_rows(
    workspace: Workspace, app: str, records: Sequence[Any], batch: bytes | None
) -> Received:
    """`batch` is the same on a retry. Without it, rows with no id and no time are new."""
    log = hashlib.sha256(batch).hexdigest() if batch else uuid.uuid4().hex
    rows = list(read_records(_unpacked(records), "HTTP", log=log))
    with workspace.database.write() as connection:
        if rows and not _with_room(workspace, connection, [app]):
            raise InputError(_no_room(workspace, app))
        counts = store_rows(workspace, connection, app, rows)
    return Received(counts.added, counts.repeated, [row for row in rows if isinstance(row, BadRow)])


def _unpacked(records: Sequence[Any]) -> list[Any]:
    """The SDK sends each message once in a batch. Such rows need none of the row reader."""
    unpacker, rows = packing.Unpacker(), list(records)
    for place, row in enumerate(records):
        if packing.is_packed(row):
            try:
                rows[place] = checked_trace(unpacker.unpack(row))
            except packing.TooManyItemsError as error:
                raise InputError(f"The batch has {error}. Send smaller ones.") from None
            except ValueError as error:
                text = json.dumps(row)
                rows[place] = BadRow(source="HTTP", line=place + 1, reason=str(error), text=text)
    return rows


def receive_spans(workspace: Workspace, spans: Spans, *, default_app: str) -> tuple[int, str]:
    """Stores an OTLP export. Returns how many spans were rejected, and why one was."""
    reasons: list[str] = []
    for body, export in decode_pieces(spans.pieces, protobuf=spans.protobuf):
        reasons += [export.reason or ""] * export.rejected
        ids = RowIds(hashlib.sha256(body).hexdigest())
        reasons += _store_export(workspace, export, ids, default_app)
    if spans.too_large:
        reasons[:0] = [_too_large(workspace)] * len(spans.too_large)
    if not reasons:
        return 0, ""
    # Few exporters show a partial success, so `doctor` must. One row is kept a reason.
    row = BadRow(source="OTLP", line=None, reason=reasons[0], text=reasons[0])
    with workspace.database.write() as connection:
        store_rows(workspace, connection, default_app, [row])
        record_drops(connection, _lost_spans(connection, spans, default_app))
    return len(reasons), reasons[0]


def _store_export(workspace: Workspace, export: Export, ids: RowIds, default_app: str) -> list[str]:
    """An exporter sends spans as they end, so a tool's is often a request ahead of its call's."""
    with workspace.database.read() as connection:
        earlier = steps.of_traces(connection, export.trace_ids)
        new = export.steps_to_keep(earlier)
        calls = _not_retried(connection, export.calls, default_app) if new else export.calls
    known = Steps([*earlier, *new])
    calls = [replace(call, trace=known.joined(call.trace, call.step)) for call in calls]
    reasons = _store_calls(workspace, calls, ids, default_app)
    _keep_steps(workspace, earlier, new, export.roots)
    _name_owners(workspace, [root for root in export.roots if root.session or root.user])
    return reasons


def _not_retried(
    connection: Connection, calls: Sequence[SpanCall], default_app: str
) -> list[SpanCall]:
    """A call that is sent again may be joined to other spans this time, and is still that call."""
    by_app: dict[str, list[Trace]] = defaultdict(list)
    for call in calls:
        if call.step and call.trace.time:
            by_app[storable_text(call.app or default_app)].append(call.trace)
    stored = {
        (app, trace.id)
        for app, given in by_app.items()
        for trace in traces.namesakes(connection, app, given)
    }
    return [call for call in calls if (call.app or default_app, call.trace.id) not in stored]


def _keep_steps(
    workspace: Workspace, earlier: list[Step], new: list[Step], roots: Sequence[Root]
) -> None:
    kept = [*earlier, *(_redacted(workspace, step) for step in new)]
    if not workspace.settings.privacy.keep_text:
        kept = without_spent_text(kept, {root.trace_id for root in roots if root.ends_trace})
    unchanged = set(earlier)
    if changed := [step for step in kept if step not in unchanged]:
        with workspace.database.write() as connection:
            steps.put(connection, changed, datetime.now(UTC))


def _name_owners(workspace: Workspace, roots: Sequence[Root]) -> None:
    """Of the calls that came before their root did, so that `forget` and verdicts find them."""
    with workspace.database.read() as connection:
        found = [(root, span_calls.lacking_owner(connection, root)) for root in roots]
    if names := {app for _, calls in found for app in calls.values()}:
        with workspace.database.write() as connection:
            for app in sorted(names):
                parts.lock(connection, app)
            for root, calls in found:
                span_calls.name_owner(connection, calls, root)


def _redacted(workspace: Workspace, step: Step) -> Step:
    texts = map(storable_text, (step.name, step.arguments, step.result, *step.passages))
    name, arguments, result, *passages = (t or "" for t in redactor(workspace).together(*texts))
    return replace(step, name=name, arguments=arguments, result=result, passages=tuple(passages))


def expire_steps(workspace: Workspace, now: datetime | None = None) -> int:
    """The worker's step. Returns how many spans had waited long enough."""
    kept = _STEPS_KEPT if workspace.settings.privacy.keep_text else _STEPS_KEPT_BRIEFLY
    before = (now or datetime.now(UTC)) - kept
    with workspace.database.read() as connection:
        if not steps.has_any(connection, before):
            return 0
    with workspace.database.write() as connection:
        return steps.remove(connection, before)


def _store_calls(
    workspace: Workspace, calls: Sequence[SpanCall], ids: RowIds, default_app: str
) -> list[str]:
    """Returns a reason for each call that was not stored."""
    reasons = []
    by_app: dict[str, list[Trace | BadRow]] = defaultdict(list)
    with workspace.database.read() as connection:
        allowed = _with_room(workspace, connection, (call.app or default_app for call in calls))
    for call in calls:
        try:
            app = valid_app_name(call.app or default_app)
        except InputError as error:
            reasons.append(f"oodguard.app: {error}")
            continue
        if app in allowed:
            by_app[app].append(ids.named(call.trace))
        else:
            reasons.append(_no_room(workspace, app))
    if by_app:
        with workspace.database.write() as connection:
            for app in sorted(by_app):  # In one order, so that two requests cannot deadlock.
                store_rows(workspace, connection, app, by_app[app])
    return reasons


def _lost_spans(connection: Connection, spans: Spans, default_app: str) -> Iterator[Drops]:
    known, now = {app.name for app in apps.every(connection)}, datetime.now(UTC)
    for digest, resource in spans.too_large.items():
        app = resource_app(resource, protobuf=spans.protobuf)
        yield Drops(digest, app if app in known else default_app, "span_too_large", 1, now)


def _too_large(workspace: Workspace) -> str:
    return (
        f"A span is over {workspace.settings.server.max_span_bytes:,} bytes, or 2,000,000 values. "
        "Have the tracer leave media out, or raise server.max_body_bytes."
    )


def _with_room(workspace: Workspace, connection: Connection, names: Iterable[str]) -> set[str]:
    """Those that exist, and the first that there is room for: each app costs the worker time.

    Requests that arrive together may each take the last place.
    """
    known, wanted = {app.name for app in apps.every(connection)}, dict.fromkeys(names)
    new = [name for name in wanted if name not in known]
    return wanted.keys() - new[max(0, workspace.settings.server.max_apps - len(known)) :]


def _no_room(workspace: Workspace, app: str) -> str:
    return (
        f"There is no app '{app}', and the limit of {workspace.settings.server.max_apps:,} apps "
        "is reached. Send to one that exists and tell its calls apart by tags, or raise "
        "server.max_apps."
    )
