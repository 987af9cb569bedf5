"""Which calls a judge has still to judge, and what its judgements add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import within
from oodguard._ingest.store import traces
from oodguard._review.rules.agreement import JudgedShare, Judgements
from oodguard._review.store import queue, scores, sessions
from oodguard._scoring.prior import STRATA, stratum
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

_scored, _given, _items = assessments.table.c, scores.table.c, queue.table.c
_lead, _later = assessments.table.alias("lead_call"), sessions.calls.alias("later_call")
_IS_LAST = ~sa.exists().where(
    _later.c.session == sessions.calls.c.session, _later.c.trace > _scored.trace
)


@dataclass(frozen=True, slots=True)
class AppJudge:
    """One version of a judge, in one app."""

    app: str
    name: str
    version: str
    of_sessions: bool
    """A session is judged at its last call, so one that goes on later is a new candidate."""

    @property
    def gave(self) -> sa.ColumnElement[bool]:
        """Of a row of `scores`."""
        return (
            (_given.judge == self.version) & (_given.app == self.app) & (_given.name == self.name)
        )

    @property
    def speaks_for_case(self) -> sa.ColumnElement[bool]:
        """Of the one call whose judgement is compared with the verdict on its case."""
        return _IS_LAST if self.of_sessions else _scored.trace == sessions.CASE


def first_since(connection: sa.Connection, app: str, after: int, since: datetime) -> int | None:
    """The first position after that one whose call is no older than `since`."""
    query = sa.select(sa.func.min(_scored.position)).where(_scored.app == app)
    first: int | None = connection.scalar(
        query.where(_scored.position > after, _scored.time >= since)
    )
    return first


def count_between(connection: sa.Connection, judge: AppJudge, after: int, until: int) -> int:
    """The calls or sessions that `drawn_between` draws from."""
    return connection.scalar(_units(judge, after, until, sa.func.count())) or 0


def drawn_between(
    connection: sa.Connection,
    judge: AppJudge,
    after: int,
    until: int,
    chance: sa.ColumnElement[float],
    limit: int,
) -> list[tuple[int, int, float]]:
    """The key, position and chance of the first few that the sample takes."""
    query = _units(judge, after, until, _scored.trace, _scored.position, chance)
    query = query.where(_scored.draw < chance).order_by(_scored.position)
    return [*map(tuple, connection.execute(query.limit(limit)))]


def queued_between(
    connection: sa.Connection, judge: AppJudge, after: int, until: int, since: datetime, limit: int
) -> Sequence[int]:
    """The unjudged calls that speak for the blind sample, or for picks still open since then."""
    cases = sa.select(_items.trace).where(
        _items.app == judge.app,
        _items.sampled | (_items.reviewed_at.is_(None) & (_items.added_at > since)),
    )
    # From the few items to their calls, so that the plan does not start at the many assessments.
    calls = sa.select(sessions.calls.c.trace).join(
        sessions.table, sessions.table.c.key == sessions.calls.c.session
    )
    keys = sa.union(cases, calls.where(sessions.table.c.lead.in_(cases)).correlate(None))
    query = sa.select(_scored.trace).select_from(sessions.with_cases())
    query = query.join(traces.table, traces.table.c.key == _scored.trace).where(
        _scored.trace.in_(keys),
        _scored.position.between(after + 1, until),
        judge.speaks_for_case,
        traces.HAS_TEXT,
        ~sa.exists().where(_given.trace == _scored.trace, judge.gave),
    )
    return connection.scalars(query.order_by(_scored.position).limit(limit)).all()


def newest(
    connection: sa.Connection, app: str, period: Period, limit: int, *, of_sessions: bool
) -> Sequence[int]:
    """The newest calls that have their text, or the last calls of the newest sessions."""
    held = traces.table.c
    query = sa.select(held.key).where(held.app == app, within(held.time, period), traces.HAS_TEXT)
    if of_sessions:  # Only scored calls are known to be in one.
        calls = sessions.with_cases(traces.table.join(assessments.table))
        query = query.select_from(calls).where(_IS_LAST)
    return connection.scalars(query.order_by(held.time.desc(), held.key.desc()).limit(limit)).all()


def in_period(connection: sa.Connection, judge: AppJudge, bad: float, period: Period) -> Judgements:
    """`bad` is the score of the answer that faults a case."""
    judged = scores.table.join(assessments.table, _scored.trace == _given.trace)
    cases = sa.select().select_from(
        sessions.with_cases(judged).join(_lead, _lead.c.trace == sessions.CASE)
    )
    cases = cases.where(judge.gave, judge.speaks_for_case, within(_lead.c.time, period))
    weight, groups = 1 / _given.chance, (_lead.c.flagged, _lead.c.failed_check, _given.value)
    sums = sa.func.sum(weight), sa.func.sum(weight * (weight - 1)), sa.func.min(_lead.c.time)
    drawn = cases.where(_given.chance.is_not(None), sessions.CORRECT.is_(None))
    traffic, starts = dict.fromkeys(STRATA, JudgedShare()), []
    for flagged, failed, value, total, squares, start in connection.execute(
        drawn.add_columns(*groups, *sums).group_by(*groups)
    ):
        share = JudgedShare(total, total * (value == bad), squares)
        traffic[stratum(flagged=flagged, failed_check=failed)] += share
        starts.append(start)
    items = cases.join(queue.table, _items.trace == _lead.c.trace).where(_items.sampled)
    # Reviewed items outlive retention, and the judge's own sample of their days does not.
    items = items.where(within(_lead.c.time, Period(min(starts, default=None))))
    rows = connection.execute(items.add_columns(_lead.c.trace, _given.value))
    faults = {key: None if value is None else value == bad for key, value in rows}
    return Judgements(judge.name, faults, traffic)


def is_blind(connection: sa.Connection, item: int, share_of_picks: float) -> bool:
    """Whether the item is of the blind sample, or of that random share of the picks."""
    query = sa.select(_items.sampled | (_items.lot < share_of_picks))
    return bool(connection.scalar(query.where(_items.trace == item)))


def problems_since(
    connection: sa.Connection, judge: AppJudge, since: datetime
) -> dict[str | None, int]:
    """How many judgements had each problem. Those that were read are under None."""
    query = sa.select(_given.problem, sa.func.count()).where(judge.gave, _given.time >= since)
    return dict(connection.execute(query.group_by(_given.problem)).all())


def _units(judge: AppJudge, after: int, until: int, *columns: Any) -> sa.Select[Any]:
    calls = assessments.table.outerjoin(sessions.calls, sessions.calls.c.trace == _scored.trace)
    query = sa.select(*columns).select_from(calls if judge.of_sessions else assessments.table)
    query = query.where(_scored.app == judge.app, _scored.position.between(after + 1, until))
    return query.where(_IS_LAST) if judge.of_sessions else query
