"""Turning the random samples to the new traffic of an input drift, with their weights kept."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from oodguard._incidents.incident import NewTraffic
from oodguard._incidents.store import incidents
from oodguard._scoring.measures.stored import ODD, PROMPT_AXES
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

NEW_TRAFFIC_SHARE = 0.5
"""Of a sample. Two rates are best compared when they rest on as many calls."""
# It bounds what a sample grows to if the new traffic later takes over.
_MOST_TIMES = 5
# No sampler looks further back.
_LOOKED_BACK = timedelta(days=7)

_scored = assessments.table.c


def chance_of(connection: sa.Connection, app: str, rate: float) -> sa.ColumnElement[float]:
    """Each assessment's chance in a sample of that share: it is taken if its `draw` is lower.

    The sample keeps its size. Store the chance with what is learned, as a `Rating` does.
    """
    cases = []
    for during, traffic in _drifts(connection, app):
        times = min(max(NEW_TRAFFIC_SHARE / traffic.share, 1), _MOST_TIMES)
        if (new := min(rate * times, 1.0)) > rate:
            others = (rate - new * traffic.share) / (1 - traffic.share)
            cases += [(during & is_among(traffic), new), (during, others)]
    plain = sa.literal(rate, sa.Double)
    return sa.case(*cases, else_=plain) if cases else plain


def is_new_traffic(connection: sa.Connection, app: str) -> sa.ColumnElement[bool]:
    """Of an assessment, for a sampler that draws a number of calls and not a share."""
    drifts = _drifts(connection, app)
    return sa.or_(sa.false(), *(during & is_among(traffic) for during, traffic in drifts))


def is_among(traffic: NewTraffic) -> sa.ColumnElement[bool]:
    """`NewTraffic.holds`, of a stored assessment."""
    if traffic.topics:
        return _scored.topic.in_(traffic.topics)
    scores = (sa.func.coalesce(_scored.axes[name, 0].as_float(), 0) for name in PROMPT_AXES)
    return sa.or_(*(score >= ODD for score in scores))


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
