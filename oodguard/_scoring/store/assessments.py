"""Stored assessments: each app's scored stream."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic_core import to_json

from oodguard._core.scored import Scored
from oodguard._core.store import apps
from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert, within
from oodguard._core.vectors import Vectors
from oodguard._ingest.store import traces
from oodguard._scoring import prior
from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.suspicion.norms import GUESSED
from oodguard._scoring.suspicion.weighing import AXIS, with_suspicion
from oodguard._trace.records import Assessment, AxisScore, Neighbor, Period, Reason, Shift, Trace


class _Json(sa.TypeDecorator[Any]):
    """Written by pydantic. With the standard library, storing a result takes 138 µs, not 97."""

    impl = sa.JSON
    cache_ok = True

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], str | None]:
        return lambda value: None if value is None else to_json(value).decode()


table = sa.Table(
    "assessments",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("position", sa.BigInteger, nullable=False),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("baseline", sa.Integer, nullable=False),
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("p_value", sa.Double, nullable=False),
    sa.Column("flagged", sa.Boolean, nullable=False),
    sa.Column("failed_check", sa.Boolean, nullable=False),
    sa.Column("risk", sa.Double),
    # The risk or its prior when the trace was scored. Unlike `risk` and `priority`, it stays.
    sa.Column("forecast", sa.Double, nullable=False),
    sa.Column("priority", sa.Double),
    sa.Column("topic", sa.Integer, nullable=False),
    # Uniform and fixed for each trace, so "draw < x" is a repeatable random sample.
    sa.Column("draw", sa.Double, nullable=False),
    sa.Column("axes", _Json, nullable=False),
    sa.Column("reasons", _Json, nullable=False),
    sa.Column("shift", _Json),
    sa.Column("neighbors", _Json, nullable=False),
    sa.Column("features", _Json, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
    # A baseline keeps its number through an upgrade, so that alone does not make scores alike.
    sa.Column("measurement", sa.Integer),
    # Both are null where 0.1.0 scored the trace, and are then worked out as it is read.
    sa.Column("suspicion", sa.Double),
    sa.Column("suspicion_reasons", _Json),
    sa.UniqueConstraint("app", "position"),
    sa.Index(None, "app", "time", "draw"),
    sa.Index(None, "app", "flagged", "time"),
    sa.Index(None, "app", "draw"),
    sa.Index(
        "ix_assessments_suspects",
        "app",
        "position",
        "priority",
        sqlite_where=sa.text("priority IS NOT NULL"),
        postgresql_where=sa.text("priority IS NOT NULL"),
    ),
)

# A neighbour's text is kept once, not in every assessment that quotes it.
quotes = sa.Table(
    "quotes",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
)

# Half precision halves the largest column, and moves a cosine by less than 0.001.
_VECTOR = np.dtype("<f2")
_PAGE = 500
_FOR_QUERIES = ("trace", "app", "time", "draw", "failed_check", "forecast", "priority")
_DETAIL = [column for column in table.c if column.name not in _FOR_QUERIES]
_UPDATE = table.update().where(table.c.trace == sa.bindparam("key"))


@dataclass(frozen=True, slots=True)
class StoredScored:
    key: int
    app: str
    position: int
    scored: Scored
    measurement: int | None
    """The `archive.MEASUREMENT` of the release that scored it. None for 0.1.0."""


def add(
    connection: sa.Connection, app: str, by_key: Mapping[int, Scored], measurement: int
) -> None:
    """Appends to the app's scored stream, in the order given."""
    if not by_key:
        return
    positions = apps.take_positions(connection, app, len(by_key))
    digests = _quote(connection, by_key.values())
    rows = [
        {"trace": key, "app": app, "position": position, "measurement": measurement}
        | _fixed_columns(scored)
        | _scored_columns(scored, digests)
        for position, (key, scored) in zip(positions, by_key.items(), strict=True)
    ]
    connection.execute(table.insert(), rows)


def revise(
    connection: sa.Connection, by_key: Mapping[int, Scored], measurement: int | None = None
) -> None:
    """Replaces the results of traces that are scored already. They keep their places.

    `measurement` is given where they were scored anew, and not merely added to.
    """
    anew = {"measurement": measurement} if measurement else {}
    digests = _quote(connection, by_key.values())
    rows = [{"key": key} | anew | _scored_columns(by_key[key], digests) for key in sorted(by_key)]
    if rows:
        connection.execute(_UPDATE, rows)


def add_late(connection: sa.Connection, key: int, result: LateResult) -> None:
    """Adds it to a trace's assessment, if the trace has one."""
    query = select_scored().where(table.c.trace == key).with_for_update(of=table)
    for stored in fetch(connection, query, whole=False):
        revise(connection, {key: result.added_to(stored.scored)})


def _quote(connection: sa.Connection, results: Iterable[Scored]) -> dict[str, str]:
    """Stores the neighbours' prompts, and gives the digest of each."""
    quoted = {n.prompt for scored in results for n in scored.assessment.neighbors}
    digests = {prompt: quote_digest(prompt) for prompt in sorted(quoted)}
    rows = [{"digest": digest, "prompt": prompt} for prompt, digest in digests.items()]
    if rows:
        connection.execute(upsert(connection, quotes).on_conflict_do_nothing(), rows)
    return digests


def quote_digest(prompt: str) -> str:
    return hashlib.blake2b(prompt.encode(errors="replace"), digest_size=8).hexdigest()


def select_scored() -> sa.Select[Any]:
    """Traces joined to their assessments. Narrow it, then hand it to `fetch`."""
    return sa.select(*traces.COLUMNS, *_DETAIL).join_from(table, traces.table)


def fetch(
    connection: sa.Connection, query: sa.Select[Any], *, whole: bool = True
) -> list[StoredScored]:
    """Unless `whole`, the traces come without their history, tools and passages."""
    rows = connection.execute(query).all()
    prompts = _quoted_in(connection, rows)
    pairs = traces.whole(connection, rows) if whole else ((traces.from_row(r), r) for r in rows)
    return [_from_row(stored, row, prompts) for stored, row in pairs]


def by_keys(
    connection: sa.Connection, keys: Collection[int], *, whole: bool = True
) -> list[StoredScored]:
    query = select_scored().where(table.c.trace.in_(keys)).order_by(table.c.trace)
    return fetch(connection, query, whole=whole)


def after(connection: sa.Connection, app: str, position: int, limit: int) -> list[StoredScored]:
    """The next part of the scored stream."""
    query = select_scored().where(table.c.app == app, table.c.position > position)
    return fetch(connection, query.order_by(table.c.position).limit(limit))


def scored(connection: sa.Connection, app: str, period: Period, limit: int) -> list[StoredScored]:
    """The period's scored traces in order of time; a uniform sample if there are over `limit`."""
    sample = sa.select(table.c.trace).where(table.c.app == app, within(table.c.time, period))
    sample = sample.order_by(table.c.draw).limit(limit)
    query = select_scored().where(table.c.trace.in_(sample))
    return fetch(connection, query.order_by(table.c.time, table.c.trace))


def stream(
    connection: sa.Connection, app: str, period: Period, *, flagged_only: bool = False
) -> Iterator[tuple[Trace, Assessment | None]]:
    """Every trace of the period in order of time, scored or not, in flat memory."""
    query = sa.select(*traces.COLUMNS, *_DETAIL).outerjoin_from(traces.table, table)
    query = query.where(traces.table.c.app == app, within(traces.table.c.time, period))
    rows = traces.in_time_order(connection, query.where(table.c.flagged) if flagged_only else query)
    while page := list(islice(rows, _PAGE)):
        prompts = _quoted_in(connection, page)
        for stored, row in traces.whole(connection, page):
            waits = row.position is None
            yield stored.trace, None if waits else _assessment(stored.trace, row, prompts)


def set_risk(connection: sa.Connection, by_key: Mapping[int, Assessment]) -> None:
    """Stores each assessment's risk, and with it the trace's place in the review queue."""
    rows = [
        {"key": key, "risk": assessment.risk, "priority": prior.priority(assessment)}
        for key, assessment in sorted(by_key.items())
    ]
    if rows:
        connection.execute(_UPDATE, rows)


def vectors(connection: sa.Connection, keys: Sequence[int]) -> Vectors:
    """In the order given. Those of a narrower embedder are padded, and a deleted one is zero."""
    query = sa.select(table.c.trace, table.c.vector).where(table.c.trace.in_(keys))
    found = {row.trace: np.frombuffer(row.vector, _VECTOR) for row in connection.execute(query)}
    stacked = np.zeros((len(keys), max(map(len, found.values()), default=0)), np.float32)
    for row, key in enumerate(keys):
        if key in found:
            stacked[row, : len(found[key])] = found[key]
    return stacked


def times_after(connection: sa.Connection, app: str, position: int, limit: int) -> list[datetime]:
    """The times of the newest traces after a position."""
    query = sa.select(table.c.time).where(table.c.app == app, table.c.position > position)
    return list(connection.scalars(query.order_by(table.c.position.desc()).limit(limit)))


def _fixed_columns(scored: Scored) -> dict[str, Any]:
    trace = scored.trace
    draw = hashlib.blake2b(f"{trace.id} {trace.time}".encode(), digest_size=6).digest()
    return {
        "time": trace.time,
        "forecast": prior.forecast(scored.assessment),
        "draw": int.from_bytes(draw) / 256 ** len(draw),
    }


def _scored_columns(scored: Scored, digests: Mapping[str, str]) -> dict[str, Any]:
    assessment, shift = scored.assessment, scored.assessment.shift
    return {
        "baseline": assessment.baseline,
        "score": assessment.score,
        "p_value": assessment.p_value,
        "flagged": assessment.flagged,
        "failed_check": any(reason.axis == "check" for reason in assessment.reasons),
        "suspicion": assessment.suspicion,
        "suspicion_reasons": [[each.code, each.message] for each in assessment.suspicion_reasons],
        "risk": assessment.risk,
        "priority": prior.priority(assessment),
        "topic": scored.topic,
        "axes": {
            name: [axis.score, axis.p_value] for name, axis in assessment.axes.items() if axis
        },
        "reasons": [[reason.axis, reason.code, reason.message] for reason in assessment.reasons],
        "shift": shift and [shift.mmd_witness, shift.transport_cost],
        "neighbors": [[n.id, digests[n.prompt], n.similarity] for n in assessment.neighbors],
        "features": dict(scored.features),
        "vector": scored.vector.astype(_VECTOR).tobytes(),
    }


def _from_row(
    stored: traces.StoredTrace, row: sa.Row[Any], prompts: Mapping[str, str]
) -> StoredScored:
    scored = Scored(
        trace=stored.trace,
        assessment=_assessment(stored.trace, row, prompts),
        vector=np.frombuffer(row.vector, _VECTOR).astype(np.float32),
        topic=row.topic,
        features=row.features,
    )
    return StoredScored(stored.key, stored.app, row.position, scored, row.measurement)


def _assessment(trace: Trace, row: sa.Row[Any], prompts: Mapping[str, str]) -> Assessment:
    assessment = Assessment(
        id=row.id,
        baseline=row.baseline,
        score=row.score,
        p_value=row.p_value,
        flagged=row.flagged,
        suspicion=row.suspicion or 0.0,
        suspicion_reasons=tuple(Reason(AXIS, *reason) for reason in row.suspicion_reasons or ()),
        risk=row.risk,
        axes={name: AxisScore(*axis) for name, axis in row.axes.items()},
        reasons=tuple(Reason(*reason) for reason in row.reasons),
        shift=row.shift and Shift(*row.shift),
        neighbors=tuple(
            Neighbor(neighbor_id, prompts[digest], similarity)
            for neighbor_id, digest, similarity in row.neighbors
            if digest in prompts
        ),
    )
    if row.suspicion is None:
        return with_suspicion(assessment, trace, trace.prompt, row.features, GUESSED)
    return assessment


def _quoted_in(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> dict[str, str]:
    digests = {digest for row in rows for _, digest, _ in row.neighbors or ()}
    prompts: dict[str, str] = {}
    for page in pages(digests):
        found = connection.execute(quotes.select().where(quotes.c.digest.in_(page)))
        prompts.update({row.digest: row.prompt for row in found})
    return prompts
