"""Finding what has outlived its retention, and taking the text out of a trace that must stay."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from oodguard._core.scored import numbers_in
from oodguard._core.store.schema import within
from oodguard._evals.probes.store import probes
from oodguard._evals.targets.store import replies
from oodguard._incidents.store import outbox
from oodguard._ingest.store import links, pending, rejected, traces
from oodguard._review.rules.precedence import own_verdict
from oodguard._review.store import current_verdicts, queue, scores, sessions, verdicts
from oodguard._scoring.store import assessments, opinions
from oodguard._scoring.store.assessments import StoredScored
from oodguard._scoring.store.packing import Detail
from oodguard._trace.declaration import Label, Owner, UserText
from oodguard._trace.records import Period, fields_holding, present_fields
from oodguard._trace.textless import without_text
from oodguard._tuning.routing.store import routed

# Each page is one transaction, for which ingest may have to wait.
PAGE = 500
_traces, _scored, _verdicts = traces.table.c, assessments.table.c, verdicts.table.c
_NO_VECTOR = b""
_REWRITTEN = (*fields_holding(UserText, Label), "correct")


class Limits(NamedTuple):
    cutoff: datetime
    """For a trace's own time."""
    settled: datetime
    """For when it was received."""


def expired(
    connection: sa.Connection, app: str, limits: Limits, read_to: int, cleared: Limits | None
) -> dict[int, bool]:
    """A page of old traces that nobody has reviewed, each with whether it was in the queue.

    One that came in late is spared until `settled`, and until the monitors have read it.
    What is past the limits that have been `cleared` is not looked at: the reviewed ones pile up.
    """
    cutoff, settled = limits
    reviewed = sa.exists().where(
        _verdicts.trace == _traces.key, _verdicts.source == "review", _verdicts.undone_at.is_(None)
    )
    query = sa.select(_traces.key, sa.exists().where(queue.table.c.trace == _traces.key))
    query = query.outerjoin_from(traces.table, assessments.table).where(
        _passed_since(app, cleared, limits) if cleared else _traces.app == app,
        _traces.time < cutoff,
        _traces.received_at < settled,
        (_scored.position <= read_to) | (_traces.received_at < cutoff),
        _scored.vector.is_distinct_from(_NO_VECTOR),
        ~reviewed,
    )
    return {key: bool(queued) for key, queued in connection.execute(query.limit(PAGE))}


def _passed_since(app: str, old: Limits, new: Limits) -> sa.ColumnElement[bool]:
    own = sa.select(_traces.key).where(_traces.app == app).correlate(None)
    aged = own.where(within(_traces.time, Period(old.cutoff, new.cutoff)))
    settled = own.where(within(_traces.received_at, Period(old.settled, new.settled)))
    return _traces.key.in_(sa.union_all(aged, settled))


def unscored(connection: sa.Connection, app: str, received_before: datetime) -> Sequence[int]:
    """A page of those that still wait."""
    waiting = pending.table.c
    oldest = sa.select(waiting.trace).where(waiting.app == app).order_by(waiting.trace).limit(PAGE)
    query = sa.select(_traces.key).where(_traces.key.in_(oldest))
    return connection.scalars(query.where(_traces.received_at < received_before)).all()


def drop_text(connection: sa.Connection, rows: Sequence[StoredScored]) -> None:
    """From the traces, which are of one app, and the rows that belong to them."""
    if not rows:
        return
    stripped = {}
    for row in rows:
        own = own_verdict(row.scored.trace)  # It may rest on `expected`, which goes.
        kept = present_fields(without_text(row.scored.trace)) | {"correct": own and own.correct}
        stripped[row.key] = {name: kept.get(name) for name in _REWRITTEN}
    traces.rewrite(connection, rows[0].app, stripped)
    drop_quotes(connection, rows)
    for table in (verdicts.table, current_verdicts.table, scores.table):
        texts = {n: None for n in ("answer", "reasoning", "note", "reason") if n in table.c}
        connection.execute(table.update().where(table.c.trace.in_([*stripped])).values(texts))


def drop_quotes(connection: sa.Connection, rows: Sequence[StoredScored]) -> None:
    """What scoring and probes took from the traces' text."""
    features = {row.key: numbers_in(row.scored.features) for row in rows}

    def bare(key: int, detail: Detail) -> Detail:
        reasons = [(axis, code, code.replace("_", " ")) for axis, code, _ in detail.reasons]
        return detail._replace(reasons=reasons, features=features[key])

    assessments.amend(connection, features, bare)
    for table in (probes.table, opinions.table, replies.table):
        connection.execute(table.delete().where(table.c.trace.in_([row.key for row in rows])))


def anonymise(connection: sa.Connection, keys: Collection[int]) -> None:
    """After `drop_text`, this leaves only the figures that the error estimates read."""
    ids = "response_id", "previous_response_id"
    blank = dict.fromkeys([*fields_holding(Owner, Label), *ids, *links.COLUMNS])
    connection.execute(traces.table.update().where(_traces.key.in_(keys)).values(blank))
    update = assessments.table.update().where(_scored.trace.in_(keys))
    connection.execute(update.values(vector=_NO_VECTOR))
    assessments.amend(connection, keys, lambda _, detail: detail._replace(neighbors=[]))
    connection.execute(
        verdicts.table.update().where(_verdicts.trace.in_(keys)).values(session=None)
    )
    connection.execute(scores.table.delete().where(scores.table.c.trace.in_(keys)))
    led = sessions.table.update().where(sessions.table.c.lead.in_(keys))
    connection.execute(led.values(name=None))
    routed.remove(connection, keys)


def loose_rows(
    connection: sa.Connection, cutoff: datetime, open_subjects: Collection[str]
) -> dict[sa.Table, Sequence[int]]:
    """A page each of old rejected rows, feedback whose trace never came, and finished messages."""
    message = outbox.table.c
    # An open incident's messages say which channels must hear of its end.
    finished = message.due_at.is_(None) & message.subject.not_in(open_subjects)
    old = {
        rejected.table: rejected.table.c.time < cutoff,
        verdicts.table: _verdicts.trace.is_(None) & (_verdicts.time < cutoff),
        scores.table: scores.table.c.trace.is_(None) & (scores.table.c.time < cutoff),
        outbox.table: finished & (message.created_at < cutoff),
    }
    return {
        table: keys
        for table, where in old.items()
        if (keys := connection.scalars(sa.select(table.c.key).where(where).limit(PAGE)).all())
    }


def delete_loose(connection: sa.Connection, rows: Mapping[sa.Table, Sequence[int]]) -> int:
    deletes = (table.delete().where(table.c.key.in_(keys)) for table, keys in rows.items())
    return sum(connection.execute(delete).rowcount for delete in deletes)
