"""The traces that advice may read: first their prompts alone, to choose a sample by."""

from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import within
from oodguard._ingest.store import traces
from oodguard._review.store import current_verdicts
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

_TRACES, _VERDICTS = traces.table, current_verdicts.table


def judged_prompts(
    connection: sa.Connection, app: str, period: Period, limit: int
) -> Iterator[tuple[int, str]]:
    """Keys and prompts of the newest traces that are known to be right or wrong.

    Where `expected` gives verdicts, also of those for which it could not give one.
    """
    verdicts = sa.select(_VERDICTS.c.trace).where(_VERDICTS.c.app == app)
    wanted = current_verdicts.is_judged(_TRACES.c.key)
    if connection.scalar(verdicts.where(_VERDICTS.c.source == "expected").limit(1)):
        wanted |= _TRACES.c.expected.is_not(None)
    elif not connection.scalar(verdicts.offset(limit).limit(1)):
        # A few verdicts in much traffic are found sooner from their own table.
        query = sa.select(_TRACES.c.key).where(_TRACES.c.key.in_(verdicts))
        return _prompts(connection, query.where(wanted, within(_TRACES.c.time, period)))
    return _prompts(connection, _newest(app, period).where(wanted).limit(limit))


def prompts_with_context(
    connection: sa.Connection, app: str, period: Period, among: int
) -> Iterator[tuple[int, str]]:
    """Keys and prompts of those with a context, judged or not, `among` the newest traces."""
    newest = _newest(app, period).add_columns(_TRACES.c.context.is_not(None).label("has_context"))
    found = newest.limit(among).subquery()
    having = _TRACES.c.key.in_(sa.select(found.c.key).where(found.c.has_context))
    query = sa.select(_TRACES.c.key).where(having)
    return _prompts(connection, query.order_by(_TRACES.c.time.desc(), _TRACES.c.key.desc()))


def topics_of(connection: sa.Connection, keys: Collection[int]) -> dict[int, tuple[int, int]]:
    """For each trace that was scored, the baseline's version and its nearest topic there."""
    scored = assessments.table.c
    query = sa.select(scored.trace, scored.baseline, scored.topic).where(scored.trace.in_(keys))
    return {row.trace: (row.baseline, row.topic) for row in connection.execute(query)}


def _newest(app: str, period: Period) -> sa.Select[Any]:
    query = sa.select(_TRACES.c.key)
    query = query.where(_TRACES.c.app == app, within(_TRACES.c.time, period))
    return query.order_by(_TRACES.c.time.desc(), _TRACES.c.key.desc())


def _prompts(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[tuple[int, str]]:
    query = query.execution_options(yield_per=traces.FETCHED)
    return ((row.key, prompt) for row, prompt in traces.with_text(connection, query, "prompt"))
