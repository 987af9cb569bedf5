"""Which stored traces are next for a second opinion."""

import sqlalchemy as sa

from oodguard._core.settings.probes import OpinionSettings
from oodguard._core.store.apps import App
from oodguard._evals.targets.picking import Pick, in_turns, not_done, random_sample, suspects
from oodguard._ingest.store import traces
from oodguard._review.store import queue
from oodguard._scoring.store import assessments, opinions
from oodguard._scoring.suspicion.weighing import SUSPECT

_scored = assessments.table.c
_HAS_TEXT = sa.exists().where(traces.table.c.key == _scored.trace, traces.HAS_TEXT)
_AWAITS_REVIEW = _scored.trace.in_(
    sa.select(queue.table.c.trace).where(queue.table.c.reviewed_at.is_(None))
)


def waiting(
    connection: sa.Connection, app: App, settings: OpinionSettings, limit: int
) -> list[Pick]:
    """Those never tried come first.

    Every item of the review queue gets one, or having one would tell a pick from the blind sample.
    """
    rate, worst_first = settings.sample_rate, _scored.suspicion.desc()
    others = (_scored.suspicion >= SUSPECT, _AWAITS_REVIEW) if settings.suspects else ()
    for untried in not_done(opinions.table):
        undone = untried & _HAS_TEXT
        lines = [random_sample(connection, app, rate, undone, limit)]
        lines += (suspects(connection, app, rate, undone & x, worst_first, limit) for x in others)
        if picks := [*dict.fromkeys(in_turns(*lines))]:
            return picks[:limit]
    return []
