"""Looking into a stored baseline, and fitting a candidate."""

from collections.abc import Sequence
from dataclasses import dataclass

from oodguard._core.scored import Scored
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift import rebaselining
from oodguard._scoring import baselines
from oodguard._scoring.conformal.topics import Topic
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._server.dashboard.browsing import json_lines
from oodguard._trace.records import Advance, Period

_ODDEST = 6


@dataclass(frozen=True, slots=True)
class Contents:
    notes: Sequence[str]
    topics: Sequence[Topic]
    oddest: Sequence[Scored]


def contents(workspace: Workspace, app: str, version: int) -> Contents:
    fitted = baselines.load_baseline(workspace, app, version).fitted
    return Contents(fitted.notes, fitted.topics, fitted.oddest(_ODDEST))


def members(workspace: Workspace, app: str, version: int) -> str:
    """As JSON Lines, which `baseline fit` reads back."""
    fitted = baselines.load_baseline(workspace, app, version).fitted
    return json_lines((trace, None) for trace in fitted.members)


def previous_version(workspace: Workspace, app: str) -> int | None:
    """Where a rollback would lead."""
    with workspace.database.read() as connection:
        stored = apps.find(connection, app)
    return stored.previous_baseline if stored else None


def fit_candidate(
    workspace: Workspace,
    app: str,
    period: Period,
    *,
    with_incidents: bool,
    advance: Advance | None = None,
) -> tuple[BaselineInfo, Sequence[str]]:
    """The candidate, and what was left out of it."""
    taken = rebaselining.sample_period(workspace, app, period, with_incidents=with_incidents)
    return baselines.fit(workspace, app, taken, candidate=True, advance=advance).info, taken.notes
