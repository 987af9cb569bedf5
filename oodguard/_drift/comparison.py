"""Testing a file's traffic, or a stored period, against an app's baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from oodguard._core import periods
from oodguard._core.workspace import Workspace
from oodguard._drift.window.observations import sample_window
from oodguard._drift.window.results import DriftResult
from oodguard._drift.window.verdict import check_level, compare_window
from oodguard._ingest.redaction import require_text
from oodguard._ingest.store import traces
from oodguard._scoring.assessing import assess
from oodguard._scoring.baselines import StoredBaseline, active_baseline
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Period, Trace

_DEFAULT_SPAN = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Window:
    """The traces to test, and what they are tested against."""

    baseline: StoredBaseline
    traces: list[Trace]
    rows: int
    """How many there were before sampling."""
    source: str


def file_window(
    workspace: Workspace, app: str, incoming: Iterable[Trace], source: str, period: Period
) -> Window:
    baseline = _baseline(workspace, app)
    if period != Period():
        incoming = (trace for trace in incoming if _within(trace, period, source))
        source = f"{source} {periods.describe(period)}"
    return Window(baseline, *sample_window(incoming), source)


def stored_window(workspace: Workspace, app: str, period: Period) -> Window:
    """Without a start, the seven days up to the period's newest trace."""
    require_text(workspace, "Test a file instead, or see `oodguard incident list`.")
    baseline = _baseline(workspace, app)
    with workspace.database.read() as connection:
        if not period.since and (newest := traces.newest_time(connection, app, period)):
            period = replace(period, since=newest - _DEFAULT_SPAN)
        taken = sample_window(stored.trace for stored in traces.stream(connection, app, period))
    return Window(baseline, *taken, f"traffic stored {periods.describe(period)}")


def check_drift(
    workspace: Workspace, window: Window, advance: Advance | None = None
) -> DriftResult:
    """Stored traces are scored again: their assessments may be missing or from another baseline."""
    baseline = replace(window.baseline, fitted=window.baseline.fitted.in_full)
    scored = assess(workspace, baseline.info.app, window.traces, baseline=baseline, advance=advance)
    level, rng = workspace.settings.drift.level, np.random.default_rng(0)
    result = compare_window(baseline.fitted, scored, level=level, rng=rng)
    notes = list(result.notes)
    if window.rows > len(scored):
        notes.insert(
            0, f"Tested a random {len(scored):,} of {window.rows:,} rows, one from a session."
        )
    if baseline.provisional:
        notes.append("The baseline is provisional: it is the app's first traffic, unchecked.")
    return replace(result, rows=window.rows, notes=tuple(notes))


def _baseline(workspace: Workspace, app: str) -> StoredBaseline:
    """Whatever can be refused is refused before a long read."""
    check_level(workspace.settings.drift.level)
    return active_baseline(workspace, app)


def _within(trace: Trace, period: Period, source: str) -> bool:
    if trace.time is None:
        raise InputError(
            f"{source} has rows without a time, so --since and --until cannot choose among them. "
            "Name the column with --map time=COLUMN, or test the whole file."
        )
    return trace.time in period
