"""The mode that keeps scores but no text: text goes as soon as the monitors have read it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from oodguard._admin.retention import GRACE
from oodguard._admin.store import erasure, expiry
from oodguard._core.apps import each_app
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._drift.store import monitor_states
from oodguard._ingest.drops import record_expiry
from oodguard._ingest.store import pending, positions, traces
from oodguard._scoring.baselines import load_baseline
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import StoredScored
from oodguard._trace.errors import NoBaselineError
from oodguard._trace.textless import has_text


def drop_text(workspace: Workspace, now: datetime | None = None) -> int:
    """The worker's step: one batch for each app. Returns 0 when there was nothing to do."""
    if workspace.settings.privacy.keep_text:
        return 0
    with workspace.database.read() as connection:
        dropped_to = positions.every(connection)
        every, waiting = apps.every(connection), pending.apps_with_any(connection)
    scored = {a.name for a in every if a.position > int(dropped_to.get(_cursor(a.name), 0))}
    given_up = (now or datetime.now(UTC)) - GRACE

    def step(app: str) -> int:
        read = _drop_read(workspace, app, given_up) if app in scored else 0
        return read + (_drop_unscored(workspace, app, given_up) if app in waiting else 0)

    done = each_app(sorted(scored | waiting), step)
    workspace.database.empty_log()  # Even if idle: a long read may have held it up last time.
    return done


def _cursor(app: str) -> str:
    return f"{app} (text dropped)"


def _drop_read(workspace: Workspace, app: str, given_up: datetime) -> int:
    """Monitors that are stuck must not keep the text for good, so they are waited for a day."""
    cursor = _cursor(app)
    with workspace.database.read() as connection:
        done, progress = positions.of(connection, cursor), monitor_states.progress(connection, app)
        batch = assessments.after(connection, app, int(done or 0), expiry.PAGE)
        if not batch:
            return 0
        received = monitor_states.received(connection, app, batch[0].position, batch[-1].position)
    last = max([progress.position, *(row for row, time in received.items() if time < given_up)])
    if not (read := [row for row in batch if row.position <= last]):
        return 0
    rows = [row for row in read if has_text(row.scored.trace)]
    measured = _measured(workspace, app, progress.baseline, rows)
    with workspace.database.write() as connection:
        erasure.lock(connection, app)
        if positions.of(connection, cursor) == done:  # Else another worker was quicker.
            expiry.drop_text(connection, measured)
            positions.move(connection, cursor, done, str(read[-1].position))
    return len(read)


def _measured(
    workspace: Workspace, app: str, version: int | None, rows: Sequence[StoredScored]
) -> Sequence[StoredScored]:
    """With the columns that an incident's description will need, while there is text to measure."""
    try:
        baseline = load_baseline(workspace, app, version).fitted
    except NoBaselineError:
        return rows
    ours = {row.key: row.scored for row in rows if row.scored.assessment.baseline == version}
    measured = dict(zip(ours, baseline.measured([*ours.values()]), strict=True))
    return [replace(row, scored=measured.get(row.key, row.scored)) for row in rows]


def _drop_unscored(workspace: Workspace, app: str, given_up: datetime) -> int:
    """A trace that cannot be scored would otherwise keep its text for good."""
    with workspace.database.read() as connection:
        keys = expiry.unscored(connection, app, given_up)
    if keys:
        with workspace.database.write() as connection:
            erasure.lock(connection, app)
            keys = expiry.unscored(connection, app, given_up)
            record_expiry(connection, app, keys)
            traces.delete(connection, keys)
    return len(keys)
