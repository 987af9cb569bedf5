"""The figures behind `/metrics`. None of them scans the stored traces."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection

from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._admin.blind_spots.survey import blind_spots
from oodguard._admin.store import responses
from oodguard._core.store import apps, heartbeats
from oodguard._core.workspace import Workspace
from oodguard._ingest.overload import scored_share
from oodguard._ingest.store import drops, pending, rejected, totals, traces
from oodguard._scoring.store import baselines
from oodguard._trace.records import Period

# Each app has dozens of series, and Prometheus pays for every one.
MOST_APPS = 200


@dataclass(frozen=True, slots=True)
class AppMeasures:
    name: str
    totals: Counter[str]
    backlog: pending.Backlog
    scored_share: float | None
    rejected: int
    last_received: datetime | None
    baseline: baselines.BaselineInfo | None


@dataclass(frozen=True, slots=True)
class Metrics:
    app_count: int
    apps: list[AppMeasures]
    """The oldest `MOST_APPS`, so that a client that makes up names displaces no real one."""
    drops: dict[tuple[str, str], int]
    heartbeats: list[heartbeats.Heartbeat]
    responses: list[responses.Responses]
    blind_spots: list[BlindSpot]


def measure(workspace: Workspace) -> Metrics:
    spots = blind_spots(workspace, datetime.now(UTC))
    with workspace.database.read() as connection:
        every = sorted(apps.every(connection), key=lambda app: app.created_at)
        bad_rows = rejected.counts(connection)
        return Metrics(
            app_count=len(every),
            apps=[
                _measure_app(connection, app.name, bad_rows.get(app.name, 0))
                for app in every[:MOST_APPS]
            ],
            drops=drops.summed(connection, Period()),
            heartbeats=[
                beat
                for name, beat in heartbeats.every(connection).items()
                if not name.startswith((heartbeats.STOPPED, heartbeats.SETTINGS))
            ],
            responses=responses.every(connection),
            blind_spots=spots,
        )


def _measure_app(connection: Connection, app: str, bad_rows: int) -> AppMeasures:
    return AppMeasures(
        name=app,
        totals=totals.ever(connection, app),
        backlog=pending.backlog(connection, app),
        scored_share=scored_share(connection, app, datetime.now(UTC)),
        rejected=bad_rows,
        last_received=traces.last_received(connection, app),
        baseline=baselines.find(connection, app),
    )
