"""The scored calls of each session, and its *lead*: the most suspect, which stands for them all.

A *case* is what is queued and counted: a lead, or a scored trace that is in no session.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from oodguard._core.storable import digest
from oodguard._core.store import apps
from oodguard._core.store.schema import Key, metadata, pages, upsert
from oodguard._ingest.store import traces
from oodguard._review.rules.precedence import CurrentVerdict, for_session
from oodguard._review.rules.sessions import Call
from oodguard._review.store import current_verdicts, verdicts
from oodguard._review.store.error_totals import Contribution
from oodguard._scoring.prior import stratum
from oodguard._scoring.store import assessments

table = sa.Table(
    "review_sessions",
    metadata,
    sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),  # Its first call's.
    sa.Column("lead", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), nullable=False),
    # A digest of the app and the id, in the newest session that has them.
    sa.Column("name", sa.LargeBinary, unique=True),
    sa.Column("shared", sa.Boolean, nullable=False),
    # Of its verdict, which outlives the call that it was given on.
    sa.Column("source", sa.Text),
    sa.Column("correct", sa.Boolean),
    sa.Column("volunteered", sa.Boolean),
    sa.Index(None, "lead"),
)

calls = sa.Table(
    "session_calls",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    # No foreign key: a call that outlives its lead has been counted, and must not become a case.
    sa.Column("session", sa.BigInteger, nullable=False),
    sa.Column("link", sa.Text, nullable=False),
    sa.Index(None, "session"),
)

_held, _scored, _own = traces.table.c, assessments.table.c, current_verdicts.table.c

CASE = sa.case((calls.c.trace.is_(None), _scored.trace), else_=table.c.lead)
IS_FIRST = calls.c.trace.is_(None) | (table.c.key == _scored.trace)
SOURCE, CORRECT, VOLUNTEERED = (
    sa.case((calls.c.trace.is_(None), _own[name]), else_=table.c[name]).label(name)
    for name in ("source", "correct", "volunteered")
)


def with_cases(scored: sa.FromClause = assessments.table) -> sa.Join:
    """Joins what the expressions above need, which tell of the case of each assessment."""
    return (
        scored.outerjoin(calls, calls.c.trace == _scored.trace)
        .outerjoin(table, table.c.key == calls.c.session)
        .outerjoin(current_verdicts.table, _own.trace == _scored.trace)
    )


@dataclass(frozen=True, slots=True)
class Session:
    key: int
    lead: int
    name: bytes | None
    shared: bool
    """Whether its id is one that many sessions use."""


def name_of(app: str, session_id: str) -> bytes:
    return digest([app, session_id])


def named(connection: sa.Connection, names: Collection[bytes]) -> list[Session]:
    return _sessions(connection, table.c.name, names)


def of_calls(connection: sa.Connection, keys: Collection[int]) -> list[Session]:
    found = _paged(connection, sa.select(calls.c.session), calls.c.trace, keys)
    return _sessions(connection, table.c.key, {row.session for row in found})


# Built once: a batch asks for each of its new sessions.
_LAST_BEFORE = (
    traces.of_a_session(sa.bindparam("app", type_=sa.Text), sa.bindparam("session"))
    .where(_held.key < sa.bindparam("before"))
    .order_by(None)
    .order_by(_held.session.desc(), _held.key.desc())
    .limit(1)
)
_LONE_CALL = (
    sa.select(_scored.trace)
    .outerjoin(calls, calls.c.trace == _scored.trace)
    .where(_scored.trace == _LAST_BEFORE.scalar_subquery(), calls.c.trace.is_(None))
)


def lone_call(connection: sa.Connection, app: str, session_id: str, before: int) -> int | None:
    """The last call with that id before the given one, if it was scored as being in no session.

    None for an id too long to be indexed, or each such session would read all the traces.
    """
    given = {"app": app, "session": session_id, "before": before}
    key: int | None = connection.scalar(_LONE_CALL, given)
    return key


def members(connection: sa.Connection, sessions: Iterable[Session]) -> dict[int, list[Call]]:
    """The calls of each, by its key, in order of time."""
    query = sa.select(calls).join(assessments.table, _scored.trace == calls.c.trace)
    query = query.order_by(_scored.time, _scored.trace)
    found = defaultdict(list)
    for row in _paged(connection, query, calls.c.session, [each.key for each in sessions]):
        found[row.session].append(Call(row.trace, row.link))
    return found


def calls_with(connection: sa.Connection, key: int) -> list[int]:
    """All the calls of that trace's session, or else the trace alone."""
    found = members(connection, of_calls(connection, [key]))
    return [call.key for own in found.values() for call in own] or [key]


def save(
    connection: sa.Connection, sessions: Sequence[Session], places: Mapping[Call, int]
) -> None:
    """`places` has the session of each call that is new, or has moved."""
    _upsert(connection, table, [asdict(each) for each in sessions])
    rows = [{"trace": c.key, "session": key, "link": c.link} for c, key in places.items()]
    _upsert(connection, calls, rows)


def most_suspect(connection: sa.Connection, sessions: Iterable[Session]) -> dict[int, int]:
    """The call that should lead each. A session is thus flagged if any of its calls is."""
    rank = _scored.flagged, _scored.priority.is_not(None), _scored.forecast, _scored.trace
    query = sa.select(calls.c.session, calls.c.trace).order_by(*rank)
    query = query.join(assessments.table, _scored.trace == calls.c.trace)
    rows = _paged(connection, query, calls.c.session, [each.key for each in sessions])
    return {row.session: row.trace for row in rows}


def judged_calls(
    connection: sa.Connection, sessions: Iterable[Session]
) -> dict[int, dict[int, CurrentVerdict]]:
    """By session and by call, the verdicts that say right or wrong."""
    query = sa.select(calls.c.session, calls.c.trace, *current_verdicts.COLUMNS)
    query = query.join(current_verdicts.table, _own.trace == calls.c.trace)
    query = query.where(_own.correct.is_not(None))
    found: defaultdict[int, dict[int, CurrentVerdict]] = defaultdict(dict)
    rows = _paged(connection, query, calls.c.session, [each.key for each in sessions])
    whole = verdicts.on_sessions(connection, [row.trace for row in rows])
    for row in rows:
        own = current_verdicts.from_row(row)
        found[row.session][row.trace] = for_session(own, whole.get(row.trace, ()))
    return found


def suspect_since_judged(connection: sa.Connection, keys: Collection[int]) -> set[int]:
    """Those of these sessions in which a suspect came after the last call that has a verdict."""
    query = sa.select(calls.c.session, _own.correct).select_from(with_cases())
    query = query.where(_scored.priority.is_not(None) | _own.correct.is_not(None))
    rows = _paged(connection, query.order_by(_scored.time, _scored.trace), calls.c.session, keys)
    last = {row.session: row.correct for row in rows}
    return {key for key, correct in last.items() if correct is None}


def update(connection: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row has the key as `session`."""
    if rows:
        connection.execute(table.update().where(table.c.key == sa.bindparam("session")), rows)


def cases_of(connection: sa.Connection, keys: Collection[int]) -> dict[int, int]:
    """For those of the traces that are scored, unless the lead has been deleted."""
    query = sa.select(_scored.trace, CASE.label("stands_for")).select_from(with_cases())
    rows = _paged(connection, query.where(CASE.is_not(None)), _scored.trace, keys)
    return {row.trace: row.stands_for for row in rows}


def contributions(connection: sa.Connection, keys: Collection[int]) -> list[Contribution]:
    """What the cases of these traces add to the error totals."""
    columns = (_scored[name] for name in ("time", "flagged", "failed_check", "forecast"))
    query = sa.select(*columns, SOURCE, CORRECT).select_from(with_cases())
    return [
        Contribution(
            row.time,
            stratum(flagged=row.flagged, failed_check=row.failed_check),
            row.forecast,
            row.source,
            row.correct,
        )
        for row in _paged(connection, query, _scored.trace, {*cases_of(connection, keys).values()})
    ]


def newest_call(
    connection: sa.Connection, session_id: str, app: str | None
) -> sa.Row[int, str] | None:
    """Its `key` and `app`, scored or not."""
    query = sa.select(_held.key, _held.app).order_by(_held.key.desc()).limit(1)
    names = [app] if app else [each.name for each in apps.every(connection)]
    found = (connection.execute(query.where(traces.in_session(n, session_id))) for n in names)
    return max((row for rows in found for row in rows), key=lambda row: row.key, default=None)


def _sessions(
    connection: sa.Connection, column: sa.ColumnElement[Any], values: Collection[object]
) -> list[Session]:
    query = sa.select(table.c.key, table.c.lead, table.c.name, table.c.shared).order_by(table.c.key)
    return [Session(**row._asdict()) for row in _paged(connection, query, column, values)]


def _paged(
    connection: sa.Connection,
    query: sa.Select[Any],
    column: sa.ColumnElement[Any],
    values: Iterable[object],
) -> list[sa.Row[Any]]:
    found = (connection.execute(query.where(column.in_(page))) for page in pages(values))
    return [row for page in found for row in page]


def _upsert(connection: sa.Connection, into: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        insert = upsert(connection, into)
        given = {name: insert.excluded[name] for name in rows[0]}
        connection.execute(
            insert.on_conflict_do_update(index_elements=into.primary_key, set_=given), rows
        )
