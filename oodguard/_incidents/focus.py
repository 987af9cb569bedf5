"""Turning the random samples to the new traffic of an input drift, with their weights kept."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from oodguard._incidents.incident import NewTraffic
from oodguard._incidents.store import incidents
from oodguard._scoring.store import assessments, ratings
from oodguard._trace.records import Period

# No sampler looks further back.
_LOOKED_BACK = timedelta(days=7)

_scored = assessments.table.c


def chance_of(connection: sa.Connection, app: str, rate: float) -> sa.ColumnElement[float]:
    """Each assessment's chance in a sample of that share: it is taken if its `draw` is lower.

    The sample keeps its size. Store the chance with what is learned, as a `Rating` does.
    """
    cases = []
    for during, traffic in _drifts(connection, app):
        own, others = traffic.chances(rate)
        cases += [(during & _is_among(traffic), own), (during, others)]
    plain = sa.literal(rate, sa.Double)
    return sa.case(*cases, else_=plain) if cases else plain


def new_traffic_after(connection: sa.Connection, app: str, position: int) -> Sequence[int]:
    """The keys of its calls, for a sampler that draws a number of calls and not a share."""
    if not (
        drifts := [during & _is_among(traffic) for during, traffic in _drifts(connection, app)]
    ):
        return []
    query = sa.select(_scored.trace).where(_scored.app == app, _scored.position > position)
    return connection.scalars(query.where(sa.or_(*drifts))).all()


def _is_among(traffic: NewTraffic) -> sa.ColumnElement[bool]:
    """`NewTraffic.holds`, of a stored assessment."""
    return _scored.topic.in_(traffic.topics) if traffic.topics else ratings.IS_ODD


def _drifts(connection: sa.Connection, app: str) -> list[tuple[sa.ColumnElement[bool], NewTraffic]]:
    """The newest first. A call's chance must never change, so each counts from its opening to
    its end, also once it has ended."""
    found = []
    for each in incidents.during(connection, app, Period(datetime.now(UTC) - _LOOKED_BACK)):
        if each.new_traffic and each.row:
            during = _scored.position > each.row
            if each.resolved_at:
                during &= _scored.time <= each.resolved_at
            found.append((during, each.new_traffic))
    return found[::-1]
