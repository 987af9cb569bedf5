"""Traces as one baseline scores them, redoing no more of what is stored than it must."""

from collections.abc import Sequence

import numpy as np

from oodguard._core.scored import Scored
from oodguard._core.workspace import Workspace
from oodguard._scoring.assessing import assess, stamped
from oodguard._scoring.baselines import StoredBaseline, load_baseline
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._trace.errors import InputError, NotFoundError
from oodguard._trace.records import Advance, Trace


def as_scored_by(
    workspace: Workspace,
    baseline: StoredBaseline,
    rows: Sequence[Trace | Scored],
    advance: Advance | None = None,
) -> list[Scored]:
    """In order. A row is a trace that has no result yet, or a stored result. Stores nothing."""
    app, fitted = baseline.info.app, baseline.fitted
    numbers = {row.assessment.baseline for row in rows if isinstance(row, Scored)}
    makers = {number: _stored(workspace, app, number) for number in numbers}
    results: dict[int, Scored] = {}
    embedded: dict[int, Scored] = {}
    unread: dict[int, Trace] = {}
    for at, row in enumerate(rows):
        if isinstance(row, Trace):
            unread[at] = row
        elif not (maker := makers[row.assessment.baseline]):
            unread[at] = row.trace
        elif row.assessment.baseline == baseline.version and maker.screen is fitted.screen:
            results[at] = row
        elif vector_serves(maker, fitted, row.trace):
            embedded[at] = row
        else:
            unread[at] = row.trace
    if embedded:
        vectors = np.array([row.vector for row in embedded.values()])
        again = fitted.rescore([row.trace for row in embedded.values()], vectors)
        results.update(zip(embedded, stamped(again, baseline.version, None), strict=True))
    if advance:
        advance(len(results))
    if unread:
        fresh = assess(workspace, app, [*unread.values()], baseline=baseline, advance=advance)
        results.update(zip(unread, fresh, strict=True))
    return [results[at] for at in range(len(rows))]


def _stored(workspace: Workspace, app: str, version: int | None) -> FittedBaseline | None:
    try:
        return load_baseline(workspace, app, version).fitted
    except (InputError, NotFoundError):  # Erased by `forget`, or its model is gone.
        return None


def vector_serves(old: FittedBaseline, new: FittedBaseline, trace: Trace) -> bool:
    """Whether the vector that was stored under one baseline is all that another needs.

    Not if the embedder or what it is given has changed. A screen's estimates are its own.
    """
    if old.screen or new.screen or new.needs_model(trace):
        return False
    return (old.fingerprint, old.embedded(trace)) == (new.fingerprint, new.embedded(trace))
