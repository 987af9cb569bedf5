"""The one door through which traces enter the store."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from oodguard._core.storable import storable_trace
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.misdated import redated
from oodguard._ingest.redaction import redactor
from oodguard._ingest.repeats import arrivals, not_yet_stored
from oodguard._ingest.store import pending, totals, traces
from oodguard._ingest.tombstones import living_arrivals
from oodguard._trace.records import Trace, valid_app_name


@dataclass(frozen=True, slots=True)
class Admitted:
    added: int
    repeated: int


def admit(
    workspace: Workspace,
    connection: Connection,
    app: str,
    incoming: Iterable[Trace],
    *,
    backfill: bool = False,
) -> Admitted:
    """Stores traces in the caller's transaction, and queues them for scoring.

    A trace with the same id, stated time and content as a stored one is a repeat, and adds
    nothing. One with no id is always new. One that has been forgotten counts as a repeat.
    `backfill` puts even recent traces behind live traffic.
    """
    now, given = datetime.now(UTC), list(incoming)
    if not given:
        return Admitted(0, 0)
    living = living_arrivals(workspace, connection, arrivals(connection, app, given))
    apps.ensure(connection, valid_app_name(app), now)
    redact = redactor(workspace).trace
    fresh = {
        each.identity.stated: redact(_dated(each.trace, now))
        for each in not_yet_stored(connection, app, living)
    }
    keys = traces.add(connection, app, fresh, now)
    pending.add(connection, app, keys.values(), backfill=backfill)
    totals.add(connection, app, ((fresh[new].time or now, "received", 1) for new in keys))
    admitted = {key: fresh[identity] for identity, key in keys.items()}
    # Last, since it may lock the app: every writer takes this total's row before that lock.
    workspace.hooks.on_admitted(connection, app, admitted)
    return Admitted(added=len(keys), repeated=len(given) - len(keys))


def prepare(workspace: Workspace, trace: Trace) -> Trace:
    """A trace as it would be stored. Baselines and checks go through this too, to stay alike."""
    return redactor(workspace).trace(storable_trace(trace))


def _dated(trace: Trace, now: datetime) -> Trace:
    return redated(trace, now) if trace.time else replace(trace, time=now)
