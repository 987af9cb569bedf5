"""The ratings of each app's traces: the one way in for whatever is learned of an answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, get_args

import sqlalchemy as sa

from oodguard._core.scored import Scored
from oodguard._core.store.schema import Key, UtcTime, metadata, upsert
from oodguard._ingest.store import deferred, traces
from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.measures.stored import ODD, PROMPT_AXES
from oodguard._scoring.rated import Point, Rated, prompt_hash
from oodguard._scoring.ratings import Rater, Rating, Series, own_ratings
from oodguard._scoring.store import assessments
from oodguard._scoring.store.packing import HALF, unpack_vectors

# It bounds the work for an app that makes up a name for each call.
_MOST_NAMES = 200
_UNREAD = sa.text("NOT read")

table = sa.Table(
    "ratings",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("rater", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("time", UtcTime, nullable=False),  # The trace's.
    sa.Column("value", sa.Double),
    sa.Column("chance", sa.Double),
    sa.Column("good", sa.Text),
    # By the monitors, which set it in the transaction that saves their state.
    sa.Column("read", sa.Boolean, nullable=False, default=False),
    sa.Index(None, "app", "rater", "name", "time"),
    sa.Index("ix_ratings_unread", "app", "time", sqlite_where=_UNREAD, postgresql_where=_UNREAD),
)

_own, _scored = table.c, assessments.table.c

IS_ODD = sa.or_(*(sa.func.coalesce(_scored.axes[a, 0].as_float(), 0) >= ODD for a in PROMPT_AXES))
"""Of an assessment: whether its prompt is unusual on some axis."""

_RATED = (
    sa.select(table, _scored.position, _scored.vector, _scored.topic, traces.table.c.session)
    .add_columns(IS_ODD.label("odd"), deferred.has(_own.trace).label("deferred"))
    .join_from(table, assessments.table, _scored.trace == _own.trace)
    .join(traces.table, traces.table.c.key == _own.trace)
)


def add(
    connection: sa.Connection, app: str, key: int, rating: Rating, shown: LateResult | None = None
) -> None:
    """For a trace that is stored, scored or not. `shown` joins its assessment, if it has one.

    It replaces the trace's earlier rating in that series, and the monitors count only one of them.
    """
    time = sa.select(traces.table.c.time).where(traces.table.c.key == key).scalar_subquery()
    insert = upsert(connection, table).values(trace=key, app=app, time=time, **asdict(rating))
    chance = sa.func.coalesce(table.c.chance, insert.excluded.chance)
    again: dict[str, object] = {"value": rating.value, "good": rating.good, "chance": chance}
    # One that was passed over has yet to count.
    again["read"] = table.c.read & table.c.chance.is_not(None)
    connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=again))
    if shown:
        assessments.add_late(connection, key, shown)


def add_own(connection: sa.Connection, app: str, by_key: Mapping[int, Scored]) -> None:
    """Those in the rows of traces that have just been scored. One that came by `add` stays."""
    rows = [
        {"trace": key, "app": app, "time": scored.trace.time} | asdict(rating)
        for key, scored in by_key.items()
        for rating in own_ratings(scored.trace)
    ]
    if rows:
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)


def take_back(connection: sa.Connection, key: int, series: Series) -> None:
    """Its row stays, so that a rating which follows it is not counted a second time."""
    connection.execute(table.update().where(_own.trace == key, _is(series)).values(value=None))


Unread = Sequence[sa.Row[Any]]


def unread(connection: sa.Connection, app: str, last_position: int, limit: int) -> Unread:
    """Of the traces up to that position, in the order of their calls."""
    query = _RATED.where(_own.app == app, _UNREAD, _scored.position <= last_position)
    return connection.execute(query.order_by(_own.time, _scored.position).limit(limit)).all()


def any_unread(app: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    # As a first row: for EXISTS, PostgreSQL may read every app's unread ratings.
    first = sa.select(_own.time).where(_own.app == app, _UNREAD).order_by(_own.time).limit(1)
    return first.scalar_subquery().is_not(None)


def mark_read(connection: sa.Connection, rows: Unread) -> None:
    same = (column == sa.bindparam(f"its_{column.name}") for column in table.primary_key)
    keys = [{"its_trace": r.trace, "its_rater": r.rater, "its_name": r.name} for r in rows]
    if keys:
        keys.sort(key=lambda each: each["its_trace"])  # Writers lock rows in one order.
        connection.execute(table.update().where(*same).values(read=True), keys)


def of_the_traffic(rows: Unread) -> list[Rated]:
    """Without those that were taken back, or whose calls were picked for being suspect."""
    vectors = unpack_vectors(row.vector for row in rows)
    return [
        Rated(
            Series(row.rater, row.name),
            *(row.value, row.chance, row.good, row.position, row.time, row.session),
            prompt=prompt_hash(vector.astype(HALF).tobytes(), row.position),
            topic=row.topic,
            odd=bool(row.odd),
        )
        for row, vector in zip(rows, vectors, strict=True)
        if row.value is not None and row.chance
    ]


def with_a_direction(connection: sa.Connection, app: str) -> Iterator[Series]:
    """The series in which it is known what is bad. It skips along the index, a row for each."""
    for rater in get_args(Rater):
        query = sa.select(_own.name, _own.good).where(_own.app == app, _own.rater == rater)
        query = step = query.order_by(_own.name.desc(), _own.time.desc()).limit(1)
        for _ in range(_MOST_NAMES):
            if not (row := connection.execute(step).first()):
                break
            if row.good or rater != "score":
                yield Series(rater, row.name)
            step = query.where(_own.name < row.name)


def newest(
    connection: sa.Connection,
    app: str,
    series: Series,
    span: tuple[Point | None, Point | None],
    limit: int,
) -> list[Rated]:
    """From the first point up to but not including the second, oldest first."""
    query = _RATED.where(_own.app == app, _is(series), _own.chance.is_not(None))
    query = query.where(_within(_own.time, *span))
    query = query.order_by(_own.time.desc(), _scored.position.desc()).limit(limit)
    return of_the_traffic(connection.execute(query).all())[::-1]


def calls_between(connection: sa.Connection, app: str, first: Point, last: Point) -> int:
    within = _within(_scored.time, first, (last[0], last[1] + 1))
    return connection.scalar(sa.select(sa.func.count()).where(_scored.app == app, within)) or 0


def _is(series: Series) -> sa.ColumnElement[bool]:
    return (_own.rater == series.rater) & (_own.name == series.name)


def _within(
    time: sa.ColumnElement[Any], since: Point | None, until: Point | None
) -> sa.ColumnElement[bool]:
    terms = []
    if since:
        terms += [time >= since[0], (time > since[0]) | (_scored.position >= since[1])]
    if until:
        terms += [time <= until[0], (time < until[0]) | (_scored.position < until[1])]
    return sa.and_(sa.true(), *terms)
