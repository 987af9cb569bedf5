"""The state of each app at a glance."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._admin.blind_spots.survey import blind_spots, worker_seen
from oodguard._core.apps import require_app
from oodguard._core.formatting import counted
from oodguard._core.store import apps, heartbeats
from oodguard._core.workspace import Workspace
from oodguard._incidents.incident import Incident
from oodguard._incidents.store import incidents, outbox
from oodguard._ingest.overload import scored_share
from oodguard._ingest.store import drops, pending, totals, traces
from oodguard._scoring.store import baselines
from oodguard._scoring.warm_up import warm_up_of
from oodguard._trace.errors import DamagedError
from oodguard._trace.records import Period

_RECENT = timedelta(hours=24)


@dataclass(frozen=True, slots=True, kw_only=True)
class AppStatus:
    app: str
    stage: str
    """How far it has come with its baseline."""
    blind_spots: list[BlindSpot]
    """Those that keep its live traffic, or some of it, from being watched."""
    baseline: baselines.BaselineInfo | None = None
    incidents: list[Incident] = field(default_factory=list)
    """Those that are not resolved."""
    ever: Counter[str] = field(default_factory=Counter)
    last_day: Counter[str] = field(default_factory=Counter)
    last_received: datetime | None = None
    backlog: pending.Backlog = field(default_factory=pending.Backlog)
    scored_share: float | None = None
    """Of its latest live traffic."""
    set_aside: list[tuple[str, str]] = field(default_factory=list)
    """The newest few, as id and reason."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Calls that could not be kept or could not be checked, by reason."""

    @property
    def state(self) -> str:
        if not (self.baseline and self.blind_spots):
            return self.stage
        worst = min(self.blind_spots, key=lambda spot: spot.severity == "ticket")
        # Damage, or a job's failure, may concern only another app.
        partial = worst.severity == "ticket" or worst.reason in ("damage", "jobs")
        return f"not {'fully ' * partial}watched ({worst.title.lower()})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    database: str
    worker_seen: datetime | None
    worker_running: bool
    blind_spots: list[BlindSpot]
    undelivered: Counter[str]
    """Recent alerts, by channel."""
    apps: list[AppStatus]

    @property
    def problems(self) -> list[str]:
        """Without a missing worker, which `worker_running` tells of."""
        faults = (s for s in self.blind_spots if s.severity != "note" and s.reason != "worker")
        return [*map(str, faults)] + [
            f"{counted(count, 'alert')} did not reach {channel}; see `oodguard alert list`."
            for channel, count in self.undelivered.items()
        ]


def status(workspace: Workspace, app: str | None = None) -> Status:
    now = datetime.now(UTC)
    spots = [each for each in blind_spots(workspace, now) if each.app in (None, app or each.app)]
    with workspace.database.read() as connection:
        names = [each.name for each in apps.every(connection)]
        if app is not None:
            require_app(connection, app)
        seen = worker_seen(beats := heartbeats.every(connection))
        undelivered = outbox.undelivered(connection, now - _RECENT)
        dropped = drops.summed(connection, Period())
    found = []
    for name in [app] if app else names:
        try:
            with workspace.database.read() as connection:
                one = _of_app(workspace, connection, name, spots, now)
            own = {reason: count for (of, reason), count in dropped.items() if of == name}
            found.append(replace(one, dropped=own))
        except DamagedError as error:
            damage = BlindSpot("damage", "page", str(error))
            spots += [damage] if damage not in spots else []
            found.append(AppStatus(app=name, stage="cannot be read", blind_spots=[damage]))
    return Status(
        database=workspace.database.location,
        worker_seen=seen.time if seen else None,
        worker_running=heartbeats.is_running("worker", seen, beats, now),
        blind_spots=spots,
        undelivered=undelivered,
        apps=found,
    )


def _of_app(
    workspace: Workspace, connection: Connection, app: str, spots: list[BlindSpot], now: datetime
) -> AppStatus:
    baseline = baselines.find(connection, app)
    if baseline:
        stage = "watching, on a provisional baseline" if baseline.provisional else "watching"
    elif baselines.latest_version(connection, app):
        stage = "waiting for a baseline to be activated"
    elif (warm_up := warm_up_of(workspace, connection, app)).stuck:
        stage = "stuck in its warm-up"
    else:
        stage = f"warming up, {warm_up.collected:,} of {warm_up.needed:,}"
    return AppStatus(
        app=app,
        stage=stage,
        blind_spots=[each for each in spots if _hides(each, app)],
        baseline=baseline,
        incidents=incidents.unresolved(connection, app),
        ever=totals.ever(connection, app),
        last_day=totals.summed(connection, app, Period(now - _RECENT)),
        last_received=traces.last_received(connection, app),
        backlog=pending.backlog(connection, app),
        scored_share=scored_share(connection, app, now),
        set_aside=pending.set_aside_reasons(connection, app, limit=3),
    )


def _hides(spot: BlindSpot, app: str) -> bool:
    if spot.app is None:
        return spot.severity == "page" or spot.reason == "worker"
    return spot.app == app and spot.severity != "note"
