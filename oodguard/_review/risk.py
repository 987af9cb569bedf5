"""Learning risk from verdicts, and keeping the stored risk in line with the model."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sqlalchemy import Connection

from oodguard._core.apps import each_app
from oodguard._core.batches import scattered
from oodguard._core.cache import Cache, bytes_of
from oodguard._core.leases import lease
from oodguard._core.scored import Scored, with_risk
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import traces
from oodguard._review.lessons import lessons_of
from oodguard._review.reviewing import expiry
from oodguard._review.risk_model.fitting import LabelledTrace, fit_model, too_few
from oodguard._review.risk_model.model import RiskModel
from oodguard._review.rules.error_rates import Count
from oodguard._review.store import error_totals, queue, risk_models
from oodguard._review.store.risk_models import ModelRow
from oodguard._scoring.baselines import StoredBaseline, active_baseline, load_baseline
from oodguard._scoring.conformal.baseline import as_if_new
from oodguard._scoring.measures.late import with_late_results
from oodguard._scoring.reassessing import as_scored_by
from oodguard._scoring.store import assessments
from oodguard._scoring.store.assessments import StoredScored
from oodguard._trace.errors import InputError
from oodguard._trace.records import Advance, Period
from oodguard._trace.textless import has_text

# A new model is applied to these newest traces only: older ones no longer compete for review.
_MOST_UPDATED = 20_000
# Traces in one transaction, which holds up scoring while it lasts.
_STEP = 500
# The worker fits again after this many new verdicts, or this share of them, whichever is more.
# Fewer would hardly move the model, and each fit rewrites the stored risk.
_REFIT_AFTER, _REFIT_SHARE = 10, 0.05

# By their documents.
_models = Cache[str, RiskModel](32 * 10**6)


@dataclass(frozen=True, slots=True)
class StoredModel:
    app: str
    version: int
    baseline: int
    created_at: datetime
    model: RiskModel

    def to_dict(self) -> dict[str, Any]:
        """Without the coefficients."""
        described = asdict(self)
        described |= described.pop("model")
        for predictor in (described["full"], described["prompt"]):
            del predictor["terms"], predictor["intercept"]
        return described


def model_in_force(connection: Connection, app: str, baseline: int) -> RiskModel | None:
    row = risk_models.in_force(connection, app, baseline)
    return _parse(row.document) if row else None


def update_risk(connection: Connection, app: str, keys: Collection[int]) -> None:
    """Works out the risk of stored traces again, and so their place in the queue."""
    for page in traces.pages_by_size(connection, sorted(keys)):
        _update(connection, app, assessments.by_keys(connection, page))


def current_model(workspace: Workspace, app: str) -> StoredModel | None:
    """The one for the active baseline. It may have been found not fit for use."""
    with workspace.database.read() as connection:
        stored = apps.find(connection, app)
        row = stored and stored.baseline and risk_models.in_force(connection, app, stored.baseline)
    return _stored(row) if row else None


def list_models(workspace: Workspace, app: str, limit: int) -> list[StoredModel]:
    """Newest first."""
    with workspace.database.read() as connection:
        return list(filter(None, map(_stored, risk_models.newest(connection, app, limit))))


def fit_risk(workspace: Workspace, app: str, advance: Advance | None = None) -> StoredModel:
    """Fits a new version for the active baseline, and applies it to the newest stored traces."""
    baseline = active_baseline(workspace, app)
    with workspace.database.read() as connection:
        counts = error_totals.summed(connection, app, Period())
    if why := too_few(*_judged(counts)):
        raise InputError(
            f"Too few verdicts to learn risk in app '{app}': {why}. Give some with `oodguard "
            "review start`, send feedback, or ingest rows with `correct` or `expected`."
        )
    fitted = _fit(workspace, baseline, counts)
    while count := _apply(workspace, app, baseline.version):
        if advance:
            advance(count)
    return fitted


def learn_risk(workspace: Workspace) -> int:
    """The worker's step: fits where enough has changed, and else applies a part of the last fit."""
    with workspace.database.read() as connection:
        ready = {app.name: app.baseline for app in apps.every(connection) if app.baseline}

    return each_app(ready, lambda app: _learn(workspace, app, ready[app]))


def _learn(workspace: Workspace, app: str, version: int) -> int:
    if not any(_needs(workspace, app, version)):
        return 0
    with lease(workspace, f"risk/{app}") as held:
        if not held:
            return 0
        if _needs(workspace, app, version)[0]:  # Another worker may just have fitted it.
            with workspace.database.read() as connection:
                counts = error_totals.summed(connection, app, Period())
            _fit(workspace, load_baseline(workspace, app, version), counts)
        return _apply(workspace, app, version)


def _needs(workspace: Workspace, app: str, version: int) -> tuple[bool, bool]:
    """Whether a fit is due, and whether the last has yet to be applied."""
    with workspace.database.read() as connection:
        judged, wrong = error_totals.judged_and_wrong(connection, app)
        row = risk_models.in_force(connection, app, version)
    if row and _parse(row.document):
        changed = max(abs(judged - row.judged), abs(wrong - row.wrong))
        due = changed >= max(_REFIT_AFTER, _REFIT_SHARE * row.judged)
    else:
        due = not too_few(judged, wrong)
    return due, bool(row and row.applied_to is not None)


def _judged(counts: Sequence[Count]) -> tuple[int, int]:
    return sum(c.traces for c in counts if c.source), sum(c.wrong for c in counts)


def _fit(workspace: Workspace, baseline: StoredBaseline, counts: Sequence[Count]) -> StoredModel:
    app = baseline.info.app
    with workspace.database.read() as connection:
        lessons, notes = lessons_of(connection, app, counts)
        # In a scattered order, so that the first are a fair sample if they cannot all be held.
        in_line = sorted(lessons, key=lambda lesson: scattered(lesson.calls[-1]))
        keys = dict.fromkeys(key for lesson in in_line for key in lesson.calls)
        stored = assessments.sample(connection, keys)
    scored = _against(workspace, baseline, stored)
    examples = [
        LabelledTrace(calls[-1], lesson.wrong, lesson.weight, calls[:-1])
        for lesson in lessons
        if (calls := [scored[key] for key in lesson.calls if key in scored])
    ]
    model = replace(fit_model(examples, np.random.default_rng(0)), notes=notes)
    judged, wrong = _judged(counts)
    with workspace.database.write() as connection:
        position = apps.lock(connection, app).position
        row = ModelRow(
            app=app,
            version=sum(last.version for last in risk_models.newest(connection, app, 1)) + 1,
            baseline=baseline.version,
            created_at=datetime.now(UTC),
            judged=judged,
            wrong=wrong,
            applied_to=max(0, position - _MOST_UPDATED),
            document=model.to_json(),
        )
        risk_models.add(connection, row)
    return StoredModel(app, row.version, row.baseline, row.created_at, model)


def _against(
    workspace: Workspace, baseline: StoredBaseline, stored: Sequence[StoredScored]
) -> dict[int, Scored]:
    """The traces as this baseline sees them, so that a new baseline inherits the verdicts."""
    fitted, old = baseline.fitted, [each.scored for each in stored]
    new = as_if_new(fitted, [each.trace for each in old])
    readable = [row for row, each in enumerate(old) if row not in new and has_text(each.trace)]
    again = as_scored_by(workspace, baseline, [old[row] for row in readable])
    new |= zip(readable, fitted.measured(again), strict=True)
    return {
        each.key: with_late_results(each.scored, new.get(row, each.scored))
        for row, each in enumerate(stored)
        if row in new or each.scored.assessment.baseline == baseline.version
    }


def _apply(workspace: Workspace, app: str, baseline: int) -> int:
    """Brings a part of the stored risk in line, ending with the queue. Returns 0 when done."""
    with workspace.database.read() as connection:
        row = risk_models.in_force(connection, app, baseline)
    if not row or row.applied_to is None:
        return 0
    with workspace.database.write() as connection:
        if part := assessments.after(connection, app, row.applied_to, _STEP):
            _update(connection, app, part)
        if not (more := part and assessments.after(connection, app, part[-1].position, 1)):
            waiting = queue.waiting(connection, app, expiry(workspace))
            update_risk(connection, app, [item.key for item in waiting][:_MOST_UPDATED])
        risk_models.set_applied(connection, row, part[-1].position if more else None)
    return len(part) or 1


def _update(connection: Connection, app: str, stored: Sequence[StoredScored]) -> None:
    versions = {each.scored.assessment.baseline for each in stored}
    models = {version: model_in_force(connection, app, version or 0) for version in versions}
    updated = {s.key: with_risk(models[s.scored.assessment.baseline], s.scored) for s in stored}
    assessments.set_risk(connection, updated)


def _parse(document: str) -> RiskModel | None:
    if not (model := _models.get(document)) and (model := RiskModel.from_json(document)):
        _models.put(document, model, bytes_of([document, model]))
    return model


def _stored(row: ModelRow) -> StoredModel | None:
    model = _parse(row.document)
    return StoredModel(row.app, row.version, row.baseline, row.created_at, model) if model else None
