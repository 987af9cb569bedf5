"""Checks of what has arrived, what was turned away, and what waits."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from oodguard._admin.doctor.checks import CheckResult
from oodguard._admin.status import status
from oodguard._admin.store import responses
from oodguard._core.formatting import app_flag, counted
from oodguard._core.periods import ago
from oodguard._core.workspace import Workspace
from oodguard._drift.episodes.rated import unwatched
from oodguard._drift.store import monitor_states
from oodguard._ingest.drops import MENDS, UNREAD, is_lost, known_reason
from oodguard._ingest.store import drops, rejected, traces
from oodguard._scoring.baselines import active_baseline, embedder_for
from oodguard._scoring.store import history
from oodguard._trace.records import Period

# Long enough to cover what was tried just before asking.
_RECENT = timedelta(hours=1)
# One file or request may end in bad rows. Those that come this long after any good one stand alone.
_LATE = timedelta(minutes=5)
_GROWING = (
    "It is provisional: it grows by itself until it covers a week. Until then a collapse and "
    "failing calls page, and other changes are tickets."
)
_REFUSALS = {
    400: "Their bodies cannot be decoded. Check the client's Content-Type and compression.",
    401: "Give the client an active token; see `oodguard token list`.",
    403: "Give the client a token with the route's scope or, behind a proxy, set public_url.",
    404: "If that is a tracer, its endpoint must end in /v1/traces or /v1/logs, once.",
    413: "Send smaller batches, or raise server.max_body_bytes.",
    415: "Set the client's Content-Type to application/json.",
    422: "The reply names the field at fault; /docs describes each.",
    500: "The server's log has the cause. Please report it.",
    503: "Clients retry these. If they go on, the database is too slow or the load too high.",
}


def refusals(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    with workspace.database.read() as connection:
        recent = [each for each in responses.every(connection) if now - each.last_at < _RECENT]
    working = {each.route for each in recent if each.status == 200}
    for code, mend in _REFUSALS.items():
        if refused := [each for each in recent if each.status == code]:
            routes = sorted(each.route for each in refused)
            # Anyone can ask for an unknown address, and one bad client is not all of them.
            shut_out = any(route.startswith("/v1/") and route not in working for route in routes)
            # An exporter throws such a batch away, however many others get through.
            lost = code in (400, 413) and not {"/v1/traces", "/v1/logs"}.isdisjoint(routes)
            named = ", ".join(routes).replace("other", "an unknown address or host")
            last = max(each.last_at for each in refused)
            message = (
                f"The API answered requests for {named} with HTTP {code}, last {ago(last, now)}."
            )
            yield CheckResult("problem" if shut_out or lost else "note", message, mend)


def unchecked_calls(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    with workspace.database.read() as connection:
        counts = drops.summed(connection, Period(now - timedelta(hours=24)))
    for (app, reason), count in sorted(counts.items()):
        if not (is_lost(reason) or reason == UNREAD):
            calls = counted(count, "call")
            message = f"In the last day the SDK could not check {calls} of app '{app}' ({reason})."
            yield CheckResult("note", message, MENDS[known_reason(reason)])


def rejected_rows(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    with workspace.database.read() as connection:
        for app, count in sorted(rejected.counts(connection).items()):
            last = max(rejected.newest(connection, app, 100), key=lambda row: row.time)
            stored = traces.last_received(connection, app)
            # A few bad rows among good ones are to be expected. Only bad ones are not.
            only_bad = stored is None or last.time - stored > _LATE
            yield CheckResult(
                "problem" if only_bad else "note",
                f"App '{app}' has {counted(count, 'rejected row')}. The last came "
                f"{ago(last.time, now)} from {last.source}: {last.reason}",
                f"Mend the sender. `oodguard rejected list{app_flag(app)}` shows the rows.",
            )


def arrivals(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    arrived = [(app, app.last_received) for app in status(workspace).apps if app.last_received]
    if not arrived:
        yield CheckResult(
            "unknown",
            "No trace has been stored yet.",
            "Put @oodguard.watch on the function that calls your model, with this OODGUARD_HOME; "
            f"or export OTLP/HTTP, with content, to {workspace.settings.server.url}/v1/traces; "
            "or run `oodguard ingest FILE`.",
        )
    for app, last in arrived:
        received = counted(app.ever["received"], "trace")
        message = f"App '{app.app}' has {received}; the last came {ago(last, now)}."
        if now - last < _RECENT:
            yield CheckResult("ok", message)
        else:
            yield CheckResult("note", message, "If more are due, run this where the service runs.")


def baseline(workspace: Workspace, now: datetime) -> Iterator[CheckResult]:
    for app in status(workspace).apps:
        if app.baseline:
            active = active_baseline(workspace, app.app)
            embedder_for(workspace, active)
            message = f"App '{app.app}' is scored against baseline {app.baseline.version}."
            yield (
                CheckResult("note", message, _GROWING)
                if app.baseline.provisional
                else CheckResult("ok", message)
            )
            for name in ("latency", "cost"):
                if not active.fitted.measures.fitted.get(name):
                    yield from _unwatched(workspace, app.app, name, now)
            with workspace.database.read() as connection:
                reasons = [*unwatched(monitor_states.levels_state(connection, app.app))]
            if reasons:
                message = f"Not all ratings of app '{app.app}' are watched: {'; '.join(reasons)}."
                yield CheckResult("note", message)


def _unwatched(workspace: Workspace, app: str, name: str, now: datetime) -> Iterator[CheckResult]:
    with workspace.database.read() as connection:
        newest = history.newest(connection, app, now, None, 1)
    if any(getattr(each.scored.trace, name) for each in newest):
        yield CheckResult(
            "note",
            f"The {name} of app '{app}' is not watched, since its baseline has too little of it.",
            f"Fit one to newer traffic: `oodguard baseline fit --since 7d{app_flag(app)}`.",
        )
