"""Answers from the data folder, in this process. The one SDK module that needs a full install."""

import os

from oodguard._core.settings.settings import load_settings
from oodguard._core.workspace import Workspace
from oodguard._scoring.assessing import assess
from oodguard._sdk import environment
from oodguard._sdk.choice import Choice, Menu
from oodguard._trace.records import Assessment, Trace
from oodguard._wiring import workspace_for

_workspaces: dict[tuple[int, str | None], Workspace] = {}


def assess_here(app: str, trace: Trace) -> Assessment:
    return assess(_workspace(), app, [trace])[0].assessment


def choose_here(app: str, query: Trace, menu: Menu) -> Choice:
    from oodguard._tuning.routing.choosing import choose  # Spares a mere check river's import.

    return choose(_workspace(), app, query, menu)


def opinion_here(app: str, trace: Trace, seconds: float) -> tuple[bool, str | None]:
    from oodguard._evals.opinions.on_request import opinion_now

    opinion = opinion_now(_workspace(), app, trace, seconds)
    return opinion.disagrees, opinion.problem


def _workspace() -> Workspace:
    key = (os.getpid(), environment.home_variable())  # A child needs its own connections.
    return _workspaces.get(key) or _workspaces.setdefault(key, workspace_for(load_settings()))
