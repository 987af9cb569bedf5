"""What the monitors of every app have waiting, in one query."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from oodguard._core.store import apps
from oodguard._core.store.apps import App
from oodguard._drift.store import monitor_states
from oodguard._incidents.incident import RATED_KINDS
from oodguard._incidents.store import incidents
from oodguard._scoring.store import ratings


class Needs(NamedTuple):
    app: App
    saved_to: int
    """The position up to which the saved state has read every trace."""
    new_baseline: bool
    ratings: bool
    """Some are unread, or the active baseline may accept an incident of theirs."""
    waking: bool
    """An incident's silence has run out."""


_app, _state, _incident = apps.table.c, monitor_states.table.c, incidents.table.c
_open = sa.exists().where(_incident.app == _app.name, _incident.resolved_at.is_(None))
_rated = _open.where(
    _incident.kind.in_(RATED_KINDS), _incident.baseline.is_distinct_from(_app.baseline)
)
_EVERY = (
    sa.select(
        apps.table,
        sa.func.coalesce(_state.position, 0),
        _state.baseline.is_distinct_from(_app.baseline),
        ratings.any_unread(_app.name) | _rated,
        _open.where(_incident.silenced_until <= sa.bindparam("now")),
    )
    .outerjoin_from(apps.table, monitor_states.table)
    .where(_app.baseline.is_not(None))
    .order_by(_app.name)
)


def of_every_app(connection: sa.Connection, now: datetime) -> list[Needs]:
    """Of those that have a baseline."""
    rows = connection.execute(_EVERY, {"now": now})
    return [Needs(App(*row[:-4]), row[-4], *map(bool, row[-3:])) for row in rows]
