"""The calls that acted on a router's choice, and the vectors of those that it learns from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.schema import Key, metadata, pages, within
from oodguard._ingest.store import traces
from oodguard._review.store import current_verdicts, queue
from oodguard._scoring.store import assessments
from oodguard._sdk.choice import Field, logged_choices
from oodguard._trace.records import Period, Trace, answered_by_fallback
from oodguard._tuning.routing.bandit.cost import output_tokens
from oodguard._tuning.routing.store import routers

table = sa.Table(
    "routed",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("field", sa.Text, primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("choice", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("fingerprint", sa.Text),
    sa.Column("vector", sa.LargeBinary),
    sa.Index(None, "app", "field", "trace"),
)

_routed, _verdicts = table.c, current_verdicts.table.c
_items, _scored = queue.table.c, assessments.table.c
# Bounds the work after a long stop. The newest verdicts teach the most.
_MOST_AWAITING = 5_000
# Flagged prompts are the hard ones, and only the safe choice gets them: it would take the blame.
_TEACHES = _routed.reason != "flagged"


@dataclass(frozen=True, slots=True)
class ChoiceCounts:
    choice: str
    reason: str
    calls: int
    judged: int
    right: int
    tokens: int


def add(connection: sa.Connection, app: str, by_key: Mapping[int, Trace]) -> None:
    """Notes those of some new traces that were routed."""
    rows = [
        {"trace": key, "field": field, "app": app, "choice": str(choice)}
        | {"reason": choice.reason, "tokens": output_tokens(trace)}
        for key, trace in by_key.items()
        if trace.tags and not answered_by_fallback(trace)
        for field, choice in logged_choices(trace)
    ]
    if rows:
        routers.ensure(connection, app, {str(row["field"]) for row in rows}, datetime.now(UTC))
        connection.execute(table.insert(), rows)


def remove(connection: sa.Connection, keys: Collection[int]) -> None:
    connection.execute(table.delete().where(_routed.trace.in_(keys)))


def outcomes(
    connection: sa.Connection, app: str, field: Field, limit: int
) -> list[tuple[int, bool, str | None]]:
    """The newest judged calls: key, whether it was right, and whose vector it has, if any."""
    query = (
        sa.select(_routed.trace, _verdicts.correct, _routed.fingerprint)
        .join_from(table, current_verdicts.table, _verdicts.trace == _routed.trace)
        .outerjoin(queue.table, _items.trace == _routed.trace)
        .outerjoin(assessments.table, _scored.trace == _items.trace)
        .where(_of(app, field), _TEACHES, _verdicts.correct.is_not(None), _is_a_fair_draw(app))
        .order_by(_routed.trace.desc())
    )
    return [(key, right, theirs) for key, right, theirs in connection.execute(query.limit(limit))]


def _is_a_fair_draw(app: str) -> sa.ColumnElement[bool]:
    """The review queue seeks out wrong answers, which would count against their choice.

    So a call that was judged only as a pick is left out, and the suspects in the random sample are
    thinned to the chance that other calls had.
    """
    items, scored = queue.table.alias(), assessments.table.alias()
    usual_chance = (
        sa.select(sa.func.avg(items.c.chance))
        .join_from(items, scored, items.c.trace == scored.c.trace)
        .where(items.c.app == app, items.c.sampled, ~scored.c.flagged, ~scored.c.failed_check)
        .scalar_subquery()
    )
    thinned = ~_scored.failed_check | (_scored.draw * _items.chance <= usual_chance)
    return _items.trace.is_(None) | _verdicts.volunteered | (_items.sampled & thinned)


def embedded(
    connection: sa.Connection, field: Field, fingerprint: str, keys: Sequence[int]
) -> list[sa.Row[Any]]:
    """The `trace`, `choice`, `tokens` and `vector` of those that have one, newest first."""
    query = sa.select(_routed.trace, _routed.choice, _routed.tokens, _routed.vector).where(
        _routed.field == field, _routed.fingerprint == fingerprint, _routed.vector.is_not(None)
    )
    rows = (
        row
        for page in pages(keys)
        for row in connection.execute(query.where(_routed.trace.in_(page)))
    )
    return sorted(rows, key=lambda row: -row.trace)


def awaiting_vectors(connection: sa.Connection, app: str, field: Field) -> list[int]:
    """Those of the newest calls that have none, judged or not."""
    newest = sa.select(_routed.trace, _routed.fingerprint).where(_of(app, field), _TEACHES)
    rows = connection.execute(newest.order_by(_routed.trace.desc()).limit(_MOST_AWAITING))
    return [key for key, fingerprint in rows if fingerprint is None]


def set_vectors(
    connection: sa.Connection, field: Field, fingerprint: str, vectors: Mapping[int, bytes | None]
) -> None:
    """None is for a call whose text has gone."""
    update = table.update().where(_routed.trace == sa.bindparam("key"), _routed.field == field)
    rows = [{"key": key, "fingerprint": fingerprint, "vector": v} for key, v in vectors.items()]
    if rows:
        connection.execute(update, rows)


def tallies(
    connection: sa.Connection, app: str, field: Field, period: Period
) -> list[ChoiceCounts]:
    right = sa.func.count(sa.case((_verdicts.correct, 1)))
    counts = (sa.func.count(), sa.func.count(_verdicts.correct), right, sa.func.sum(_routed.tokens))
    query = (
        sa.select(_routed.choice, _routed.reason, *counts)
        .join_from(table, traces.table)
        .outerjoin(current_verdicts.table, _verdicts.trace == _routed.trace)
        .where(_of(app, field), within(traces.table.c.time, period))
        .group_by(_routed.choice, _routed.reason)
    )
    return [ChoiceCounts(row[0], row[1], *map(int, row[2:])) for row in connection.execute(query)]


def _of(app: str, field: Field) -> sa.ColumnElement[bool]:
    return (_routed.app == app) & (_routed.field == field)
