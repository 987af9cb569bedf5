"""Storing what tracers export over HTTP. Each piece of an export is one transaction.

An exporter sends spans as they end, and logs by another way, so one call's parts often come in
several requests. What has come waits in the database, where any API process finds it.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection

from oodguard._core.collector import collector_paused
from oodguard._core.copying import copy_with
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.drops import UNREAD, Drops, record_drops
from oodguard._ingest.intake import as_rejected, store_rows
from oodguard._ingest.otlp import wire
from oodguard._ingest.otlp.assembly import Assembly
from oodguard._ingest.otlp.export import APP, SOURCE, Export, Owners, read_export, spans_in
from oodguard._ingest.otlp.layers import asked_in, has_reply, is_cut
from oodguard._ingest.otlp.steps import Content, Evaluation, Frame, Layer, Step
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.receiving import no_room, with_room
from oodguard._ingest.redaction import redactor
from oodguard._ingest.revising import rewritten_fields
from oodguard._ingest.rows.ids import RowIds
from oodguard._ingest.rows.logged_call import label
from oodguard._ingest.span_secrets import SpanSecrets
from oodguard._ingest.store import parts, pending, rejected, span_calls, steps, traces
from oodguard._ingest.store.span_calls import Known
from oodguard._ingest.twins import twins_of
from oodguard._ingest.waiting import drop_forgotten, keep_steps, kept_for
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Trace, valid_app_name
from oodguard._trace.scores import Score
from oodguard._trace.textless import has_text

_Rows = list[tuple[str | None, Trace | BadRow]]

# Spans whose logs are stored in one transaction.
_ORPHANS = 500
# Stored calls that are searched for a new secret, or a long trace would take quadratic time.
_MOST_STRUCK = 512


@dataclass(frozen=True, slots=True)
class Pieces:
    """One OTLP export, in pieces that are exports themselves."""

    bodies: Iterable[bytes]
    """They may be gone through twice."""
    signal: wire.Signal
    protobuf: bool
    too_large: Mapping[str, bytes] = field(default_factory=dict)
    """By the digest of each record that was left out, an export of its resource alone."""

    def decoded(self, body: bytes) -> Mapping[str, Any]:
        return wire.decode(body, self.signal, protobuf=self.protobuf)


def receive_export(workspace: Workspace, pieces: Pieces, *, default_app: str) -> tuple[int, str]:
    """Returns how many records were rejected, and why one was."""
    owners, reasons = None, [_too_large(workspace)] * len(pieces.too_large)
    if not isinstance(pieces.bodies, list):
        owners = Owners(span for body in pieces.bodies for span in spans_in(pieces.decoded(body)))
    unread: dict[object, str] = {}
    bad: list[str] = []
    database = workspace.database
    for body in pieces.bodies:
        with collector_paused():
            export = read_export(pieces.decoded(body), owners)
            reasons += _admitted(workspace, export, default_app)
            ids = RowIds(hashlib.sha256(body).hexdigest())
            loose = [(app, ids.named(r) if isinstance(r, Trace) else r) for app, r in export.loose]
            bad += [row.reason for _, row in loose if isinstance(row, BadRow)]
            if loose or _bears_on_a_call(workspace, export):
                with database.write() as connection, steps.locked(connection, export.trace_ids):
                    unread |= _store(workspace, connection, export, loose)
    if reasons:
        # Few exporters show a partial success, so `doctor` must. One row is kept a reason.
        row = BadRow(source=SOURCE, line=None, reason=reasons[0], text=reasons[0])
        with workspace.database.write() as connection:
            store_rows(workspace, connection, default_app, [row])
            record_drops(connection, _lost(connection, pieces, default_app))
    reasons += [*bad, *filter(None, unread.values())]
    return len(reasons), reasons[0] if reasons else ""


def _admitted(workspace: Workspace, export: Export, default_app: str) -> list[str]:
    """Names each step's app, and takes out the calls that it cannot have. Returns why, for each."""
    export.steps = [copy_with(step, app=step.app or default_app) for step in export.steps]
    export.loose = [(app or default_app, row) for app, row in export.loose]
    wanted = [str(s.app) for s in export.steps if isinstance(s, Layer | Content | Evaluation)]
    wanted += [str(app) for app, _ in export.loose]
    refused = {}
    for app in dict.fromkeys(wanted):
        try:
            valid_app_name(app)
        except InputError as error:
            refused[app] = f"{APP}: {error}"
    valid = [app for app in wanted if app not in refused]
    with workspace.database.read() as connection:
        full = {*valid} - with_room(workspace, connection, valid)
    refused |= {app: no_room(workspace, app) for app in full}
    export.steps = [step for step in export.steps if step.app not in refused]
    export.loose = [(app, row) for app, row in export.loose if app not in refused]
    return [refused[app] for app in wanted if app in refused]


def _bears_on_a_call(workspace: Workspace, export: Export) -> bool:
    """Most spans of most services have nothing to do with a model."""
    if any(not isinstance(step, Frame) or step.session or step.user for step in export.steps):
        return True
    with workspace.database.read() as connection:
        return bool(steps.apps_in(connection, export.trace_ids))


def _store(
    workspace: Workspace, connection: Connection, export: Export, rows: _Rows
) -> dict[object, str]:
    """Returns why each of its model spans is unread so far, or nothing for one that is read."""
    secret = parts.app_key(connection, "")
    waiting_in = steps.apps_in(connection, export.trace_ids)
    unnamed = _lacking_owners(connection, export)
    lacking_in = (app for _, calls in unnamed for app in calls.values())
    _lock_apps(connection, export.steps, {*waiting_in, *lacking_in, *(app for app, _ in rows)})
    earlier = _earlier(connection, export, secret, any_waits=bool(waiting_in))
    _name_owners(connection, unnamed, earlier)

    secrets = SpanSecrets(redactor(workspace), secret)
    secrets.note(export, earlier)
    if waiting_in and secrets.with_news:
        earlier += (before := steps.of_traces(connection, secrets.with_news, logs=True))
        _strike_stored(connection, secrets, before)
    assembly = Assembly(earlier, secret)
    assembly.add(export)
    calls = assembly.settle(lambda spans: _recalled(connection, spans))
    assembly.restore([*secrets.struck_steps(assembly.steps(Step))])
    spans = [*assembly.steps(Layer)]
    sent = {step.key for step in export.steps if isinstance(step, Layer)}
    rows = [*rows, *((span.app, secrets.struck_call(span, call)) for span, call in calls)]
    rows += [(s.app, _unread_row(s)) for s in spans if s.unread and s.key in sent]
    _store_rows(workspace, connection, rows)
    now_read = {span.key for span in spans if not span.unread}
    for span in (s for s in earlier if isinstance(s, Layer) and s.unread and s.key in now_read):
        rejected.withdraw(connection, str(span.app), as_rejected(_unread_row(span)).id)
    record_drops(connection, _without_reply(calls, spans))
    drop_forgotten(connection, assembly)
    _store_scores(workspace, connection, assembly)
    keep_steps(workspace, connection, assembly, earlier)
    return {
        s.key: s.unread.reason if s.unread else "" for s in spans if s.key in sent or not s.unread
    }


def _lacking_owners(connection: Connection, export: Export) -> list[tuple[Frame, dict[int, str]]]:
    """Also a long run's first calls, whose steps have gone, so that `forget` finds them."""
    roots = (step for step in export.steps if isinstance(step, Frame) and step.is_root)
    return [(r, span_calls.lacking_owner(connection, r)) for r in roots if r.session or r.user]


def _name_owners(
    connection: Connection, unnamed: list[tuple[Frame, dict[int, str]]], earlier: list[Step]
) -> None:
    """A call that has the SDK's id is known to be a root's only by its span."""
    keys: dict[str, list[int]] = {root.trace_id: [] for root, _ in unnamed}
    spans = [step for step in earlier if isinstance(step, Layer) and step.trace_id in keys]
    twins = twins_of(connection, spans)
    for span in spans:
        keys[span.trace_id] += [twins[span.call].key] if span.call in twins else []
    for root, lacking in unnamed:
        span_calls.name_owner(connection, [*lacking, *keys[root.trace_id]], root)


def _lock_apps(
    connection: Connection, own: Iterable[Step], more: Iterable[str | None] = ()
) -> None:
    """A call's layers may be in any trace of its app. In one order, so that none deadlock."""
    wanted = {*more, *(step.app for step in own if not isinstance(step, Frame))}
    for app in sorted(filter(None, wanted)):
        parts.lock(connection, app)


def _earlier(
    connection: Connection, export: Export, secret: bytes, *, any_waits: bool
) -> list[Step]:
    """The steps of its traces, and the model spans of others that may be layers of its calls."""
    found: list[Step] = []
    keys = {step.key for step in export.steps if isinstance(step, Layer | Content)}
    if any_waits:
        found += steps.of_traces(connection, export.trace_ids)
        found += steps.logs_of(connection, keys)
    sent = (step for step in export.steps if isinstance(step, Layer))
    new = [copy_with(span, asked=asked_in(export.calls[span.key], secret)) for span in sent]
    filled = (step for step in found if isinstance(step, Layer) and step.key in keys)
    scores = (step for step in export.steps if isinstance(step, Evaluation))
    return [*steps.alike(connection, [*new, *filled, *scores]), *found]


def _strike_stored(connection: Connection, secrets: SpanSecrets, earlier: Iterable[Step]) -> None:
    """A call may have repeated a secret before the span that names it came."""
    spans = sorted((s for s in earlier if isinstance(s, Layer) and s.call), key=attrgetter("end"))
    for app in {str(span.app) for span in spans}:
        changes = {}
        for span, old in _stored(connection, [s for s in spans[-_MOST_STRUCK:] if s.app == app]):
            if (struck := secrets.struck(span, old.trace)) != old.trace:
                changes[old.key] = rewritten_fields(struck)
        traces.rewrite(connection, app, changes)
        # An assessment's reasons may quote it.
        span_calls.mark_revised(connection, app, {*changes} - pending.free(connection, [*changes]))


def _stored(connection: Connection, spans: Collection[Layer]) -> Iterator[tuple[Layer, Known]]:
    """Their calls, each with its last span. One that the SDK recorded too has the SDK's id."""
    twins = twins_of(connection, spans)
    by_app: dict[str, dict[str, Layer]] = defaultdict(dict)
    for span in spans:
        if span.call:
            by_app[str(span.app)][twins[span.call].id if span.call in twins else span.call] = span
    for app, by_id in by_app.items():
        for name, known in span_calls.by_ids(connection, app, by_id).items():
            yield by_id[str(name)], known


def _without_reply(calls: list[tuple[Layer, Trace]], spans: list[Layer]) -> Iterator[Drops]:
    """The calls whose reply was cut before any of it could be read, at every layer so far."""
    cut = {s.call: s.app for s, call in calls if is_cut(call) and not has_reply(call)}
    answered = {span.call for span in spans if span.answered} if cut else ()
    for name, app in cut.items():
        if name not in answered:
            yield Drops(f"cut {app} {name}", str(app), UNREAD, 1, datetime.now(UTC))


def _recalled(connection: Connection, spans: Collection[Layer]) -> dict[str, Trace]:
    return {str(s.call): c.trace for s, c in _stored(connection, spans) if has_text(c.trace)}


def _unread_row(span: Layer) -> BadRow:
    assert span.unread
    return replace(span.unread, text=f"span {span.own_id}")


def _store_rows(workspace: Workspace, connection: Connection, rows: _Rows) -> None:
    by_app: dict[str, list[Trace | BadRow]] = defaultdict(list)
    for app, row in rows:
        by_app[app or DEFAULT_APP].append(row)
    for app in sorted(by_app):  # In one order, so that two writers cannot deadlock.
        store_rows(workspace, connection, app, by_app[app])


def _store_scores(workspace: Workspace, connection: Connection, assembly: Assembly) -> None:
    """One that names only a span waits for it, since that may be a second layer or an agent."""
    scores, given = [], [*assembly.scores()]
    twins = twins_of(connection, (span for _, span in given if span))
    for score, span in given:
        if span or score.response_id or traces.named(connection, score.own_id, None):
            found = _score(score, span)
            twin = twins.get(found.trace_id)
            scores.append(replace(found, trace_id=twin.id) if twin else found)
            assembly.discard(score)
            assembly.restore([replace(score, used=True)] if score.reason else [])
    if scores:
        workspace.hooks.on_feedback(workspace, connection, scores)


def _score(score: Evaluation, span: Layer | None) -> Score:
    """An evaluator is often a service of its own, so its app says nothing of the call's."""
    return Score(
        app=span.app if span else None,
        trace_id=(span and span.call) or score.response_id or score.own_id,
        time=datetime.now(UTC),
        name=score.name,
        value=score.value,
        reason=score.reason,
    )


def expire_steps(workspace: Workspace, now: datetime | None = None) -> int:
    """The worker's step: stores what has waited long enough, and drops what is old."""
    now = now or datetime.now(UTC)
    before = now - kept_for(workspace)
    with workspace.database.read() as connection:
        if not steps.has_any(connection, before, now):
            return 0
        trace_ids = {step.trace_id for step in steps.due(connection, now, _ORPHANS)}
    with workspace.database.write() as connection, steps.locked(connection, trace_ids):
        # Read again, since their spans may just have come.
        due = [step for step in steps.due(connection, now, _ORPHANS) if step.trace_id in trace_ids]
        _lock_apps(connection, due)
        keys = dict.fromkeys(step.key for step in due if isinstance(step, Content))
        logs = steps.logs_of(connection, keys)
        assembly = Assembly(logs)
        _store_rows(workspace, connection, [*assembly.orphans(keys)])
        keep_steps(workspace, connection, assembly, logs)
        if scores := [step for step in due if isinstance(step, Evaluation)]:
            workspace.hooks.on_feedback(workspace, connection, [_score(s, None) for s in scores])
            steps.discard(connection, scores)
        more_due = steps.due(connection, now, 1)
        return len(due) + (0 if more_due else steps.remove(connection, before))


def _lost(connection: Connection, pieces: Pieces, default_app: str) -> Iterator[Drops]:
    known, now = {app.name for app in apps.every(connection)}, datetime.now(UTC)
    for digest, resource in pieces.too_large.items():
        [group] = pieces.decoded(resource)[pieces.signal.resources]
        app = label(wire.resource_of(group).get(APP))
        yield Drops(digest, app if app in known else default_app, "span_too_large", 1, now)


def _too_large(workspace: Workspace) -> str:
    return (
        f"A span or log is over {workspace.settings.server.max_span_bytes:,} bytes, or 2,000,000 "
        "values. Have the tracer leave media out, or raise server.max_body_bytes."
    )
