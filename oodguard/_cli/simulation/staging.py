"""Running the simulated fortnight through the real pipeline, in a data folder of its own."""

import shutil
from dataclasses import replace
from pathlib import Path
from random import Random

from oodguard._cli.simulation.simulator import Simulation
from oodguard._core.settings.monitoring import DriftSettings
from oodguard._core.settings.server import DashboardSettings
from oodguard._core.settings.settings import Settings
from oodguard._core.vectors import Remembering
from oodguard._core.workspace import Workspace
from oodguard._drift import rebaselining
from oodguard._incidents.deploys import mark_deploy
from oodguard._ingest.intake import admit
from oodguard._reports.forms import to_html
from oodguard._reports.sending import publish
from oodguard._reports.writing import report_on
from oodguard._review import reviewing
from oodguard._review.rules.filters import Filter
from oodguard._scoring import sampling
from oodguard._server.dashboard.timeline import DEMO_MARKER
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Period
from oodguard._wiring import workspace_for

APP = DEFAULT_APP

# So that the demo runs beside `serve`.
_ON_A_FREE_PORT = DashboardSettings(port=0)
# A level of 1% takes five times the permutations, which would be a fifth of the demo's time.
_QUICK = DriftSettings(level=0.05)
# The shop grades a part of its traffic, which teaches the risk model. The rest is left to review.
_GRADED_SHARE = 0.2
_LEFT_TO_REVIEW = 12


def demo_workspace(users: Settings) -> Workspace:
    """Empty, and with none of the user's database, channels, connectors or probe targets."""
    home = users.home / "demo"
    if home.exists() and not (home / DEMO_MARKER).exists():
        raise InputError(f"{home} is not the demo's own folder. Move it away, and run this again.")
    try:
        users.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(mode=0o700)
        (home / DEMO_MARKER).write_text("`oodguard demo` replaces this folder each time it runs.\n")
    except OSError as error:
        raise InputError(
            f"Cannot create {home}: {error.strerror}. Set OODGUARD_HOME to a writable folder."
        ) from None
    workspace = workspace_for(
        Settings(home=home, embedding=users.embedding, dashboard=_ON_A_FREE_PORT, drift=_QUICK)
    )
    # The first week is both fitted and scored. Embedding it once saves a third of the time.
    workspace.embedder = Remembering(workspace.embedder)
    return workspace


def store_traffic(workspace: Workspace, simulation: Simulation) -> None:
    for deploy in simulation.story.deploys:
        mark_deploy(workspace, APP, deploy.version, time=deploy.time, note=deploy.note)
    rng = Random(0)
    traces = [
        trace if rng.random() < _GRADED_SHARE else replace(trace, correct=None, expected=None)
        for trace in simulation.traces
    ]
    with workspace.database.write() as connection:
        admit(workspace, connection, APP, traces, backfill=True)
        for app, calls in simulation.services.items():
            admit(workspace, connection, app, calls, backfill=True)


def quiet_week(workspace: Workspace, simulation: Simulation) -> dict[str, sampling.Sample]:
    week = simulation.story.baseline
    apps = (APP, *simulation.services)
    return {app: rebaselining.sample_period(workspace, app, week) for app in apps}


def review_some(workspace: Workspace, simulation: Simulation) -> None:
    """A simulated reviewer, who knows the truth, leaves the end of the queue to the visitor."""
    truth = {trace.id: trace.correct for trace in simulation.traces}
    for item in reviewing.list_items(workspace, Filter(app=APP))[:-_LEFT_TO_REVIEW]:
        reviewing.give_verdict(workspace, item.key, "simulation", correct=truth[item.trace_id])


def publish_report(workspace: Workspace, app: str) -> Path:
    """Stores the second week's report for the dashboard, and returns a copy to open."""
    report = report_on(workspace, app, Period())
    path = workspace.settings.home / ("report.html" if app == APP else f"report-{app}.html")
    publish(workspace, report)
    path.write_text(to_html(report), encoding="utf-8")
    return path
