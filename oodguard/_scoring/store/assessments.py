"""Stored assessments: each app's scored stream."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from oodguard._core.batches import Pool, as_many_as_fit, batches
from oodguard._core.scored import Scored
from oodguard._core.store import apps
from oodguard._core.store.packed import PackedJson
from oodguard._core.store.schema import Key, UtcTime, metadata, pages, upsert, within
from oodguard._core.vectors import Vectors
from oodguard._ingest.store import traces
from oodguard._scoring import prior
from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.store import packing
from oodguard._scoring.store.packing import FIRST_COLUMNS, Detail
from oodguard._scoring.suspicion.norms import GUESSED
from oodguard._scoring.suspicion.weighing import AXIS, with_suspicion
from oodguard._trace.records import Assessment, AxisScore, Neighbor, Period, Reason, Shift, Trace

Quoted = Mapping[str, tuple[str, str]]
"""By its digest, a neighbour's id and text."""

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
    # 0.1.0 filled these five. Beside a `detail` they are empty, but for `axes` of a prompt that are
    # odd, which queries ask for.
    sa.Column("axes", sa.JSON, nullable=False),
    sa.Column("reasons", sa.JSON, nullable=False),
    sa.Column("shift", sa.JSON(none_as_null=True)),
    sa.Column("neighbors", sa.JSON, nullable=False),
    sa.Column("features", sa.JSON, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
    # A baseline keeps its number through an upgrade, so that alone does not make scores alike.
    sa.Column("measurement", sa.Integer),
    # Null where 0.1.0 scored the trace, and then worked out as it is read.
    sa.Column("suspicion", sa.Double),
    sa.Column("detail", PackedJson(packing.FIGURES)),
    sa.Column("styles", sa.LargeBinary),
    sa.UniqueConstraint("app", "position"),
    sa.Index(None, "app", "time", "draw"),
    sa.Index(
        "ix_assessments_flagged",
        "app",
        "time",
        "trace",
        sqlite_where=sa.text("flagged = 1"),
        postgresql_where=sa.text("flagged"),
    ),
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

# A neighbour's id and text are kept once, not in every assessment that quotes it.
quotes = sa.Table(
    "quotes",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("prompt", sa.Text, nullable=False),
    sa.Column("member", sa.Text),  # Null where 0.1.0 wrote it, and kept the id in the assessment.
)

_PAGE = 500
DETAIL = (
    table.c.detail,
    table.c.styles,
    *(sa.case((table.c.detail.is_(None), table.c[name])).label(name) for name in FIRST_COLUMNS),
)
"""The columns that `Detail.of` reads."""
_FIGURES = ("position", "baseline", "score", "p_value", "flagged", "risk", "topic", "suspicion")
_READ = (*(table.c[name] for name in (*_FIGURES, "vector", "measurement")), *DETAIL)
_EMPTIED: dict[str, Any] = dict.fromkeys(("features", "reasons", "neighbors"), sa.text("'0'"))
_EMPTIED["shift"] = sa.null()
_INSERT = table.insert().values(_EMPTIED)
_UPDATE = table.update().where(table.c.trace == sa.bindparam("key"))
_REPLACE = _UPDATE.values(_EMPTIED)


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
    columns = _scored_rows(connection, by_key)
    rows = [
        {"trace": key, "app": app, "position": position, "measurement": measurement}
        | _fixed_columns(scored)
        | columns[key]
        for position, (key, scored) in zip(positions, by_key.items(), strict=True)
    ]
    connection.execute(_INSERT, rows)


def revise(
    connection: sa.Connection, by_key: Mapping[int, Scored], measurement: int | None = None
) -> None:
    """Replaces the results of traces that are scored already. They keep their places.

    `measurement` is given where they were scored anew, and not merely added to.
    """
    anew = {"measurement": measurement} if measurement else {}
    columns = _scored_rows(connection, by_key)
    if rows := [{"key": key} | anew | columns[key] for key in sorted(by_key)]:
        connection.execute(_REPLACE, rows)


def amend(
    connection: sa.Connection, keys: Collection[int], change: Callable[[int, Detail], Detail]
) -> None:
    """Passes each one's key and detail through `change`, with its row held against others."""
    query = sa.select(table.c.trace, *DETAIL).order_by(table.c.trace).with_for_update()
    for page in pages(keys):
        found = connection.execute(query.where(table.c.trace.in_(page))).all()
        if rows := [{"key": r.trace} | change(r.trace, Detail.of(r)).columns() for r in found]:
            connection.execute(_REPLACE, rows)


def add_late(connection: sa.Connection, key: int, result: LateResult) -> None:
    """Adds it to a trace's assessment, if the trace has one."""
    query = select_scored().where(table.c.trace == key).with_for_update(of=table)
    for stored in fetch(connection, query, whole=False):
        revise(connection, {key: result.added_to(stored.scored)})


def _quote(connection: sa.Connection, results: Iterable[Scored]) -> dict[tuple[str, str], str]:
    """Stores the neighbours, and gives the digest of each one's id and prompt."""
    quoted = {(n.id, n.prompt) for scored in results for n in scored.assessment.neighbors}
    digests = {pair: _digest("\0".join(pair)) for pair in sorted(quoted)}
    rows = [{"digest": x, "member": name, "prompt": text} for (name, text), x in digests.items()]
    if rows:
        connection.execute(upsert(connection, quotes).on_conflict_do_nothing(), rows)
    return digests


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def select_scored() -> sa.Select[Any]:
    """Traces joined to their assessments. Narrow it, then hand it to `fetch`."""
    return sa.select(*traces.COLUMNS, *_READ).join_from(table, traces.table)


def fetch(
    connection: sa.Connection, query: sa.Select[Any], *, whole: bool = True
) -> list[StoredScored]:
    """Unless `whole`, the traces come without their history, tools and passages."""
    return _from_rows(connection, connection.execute(query).all(), whole=whole)


def _from_rows(
    connection: sa.Connection, rows: Sequence[sa.Row[Any]], *, whole: bool
) -> list[StoredScored]:
    details = [*map(Detail.of, rows)]
    quoted = quoted_in(connection, details)
    vectors = packing.unpack_vectors(row.vector for row in rows)
    read = traces.whole(connection, rows, lists=whole)
    return [
        _from_row(stored, row, detail, vector, quoted)
        for (stored, row), detail, vector in zip(read, details, vectors, strict=True)
    ]


def by_keys(
    connection: sa.Connection, keys: Collection[int], *, whole: bool = True
) -> list[StoredScored]:
    query = select_scored().where(table.c.trace.in_(keys)).order_by(table.c.trace)
    return fetch(connection, query, whole=whole)


def after(connection: sa.Connection, app: str, position: int, limit: int) -> list[StoredScored]:
    """The next part of the scored stream. Large traces make it shorter than `limit`."""
    query = select_scored().where(table.c.app == app, table.c.position > position)
    rows = traces.first_batch(connection, query.order_by(table.c.position).limit(limit))
    return _from_rows(connection, rows, whole=True)


def each(connection: sa.Connection, keys: Iterable[int]) -> Iterator[StoredScored]:
    """As `by_keys`, in the order given and in flat memory."""
    for page in traces.pages_by_size(connection, keys):
        found = {stored.key: stored for stored in by_keys(connection, page)}
        yield from (found[key] for key in page if key in found)


def sample(connection: sa.Connection, keys: Iterable[int]) -> list[StoredScored]:
    """In the order given, and only the first if their text is too much to hold."""

    def pooled(pool: Pool, stored: StoredScored) -> StoredScored:
        return replace(stored, scored=stored.scored.in_pool(pool))

    return as_many_as_fit(each(connection, keys), pooled)


def scored(connection: sa.Connection, app: str, period: Period, limit: int) -> list[StoredScored]:
    """The period's scored traces in order of time; a uniform sample if they are many or large."""
    query = sa.select(table.c.trace).where(table.c.app == app, within(table.c.time, period))
    drawn = sample(connection, connection.scalars(query.order_by(table.c.draw).limit(limit)).all())
    return sorted(drawn, key=lambda stored: (stored.scored.trace.time, stored.key))


def stream(
    connection: sa.Connection, app: str, period: Period, *, flagged_only: bool = False
) -> Iterator[tuple[Trace, Assessment | None]]:
    """Every trace of the period in order of time, scored or not, in flat memory."""
    query = sa.select(*traces.COLUMNS, *_READ).outerjoin_from(traces.table, table)
    query = query.where(traces.table.c.app == app, within(traces.table.c.time, period))
    rows = traces.in_time_order(connection, query.where(table.c.flagged) if flagged_only else query)
    for page in batches(rows, _PAGE, attrgetter(traces.SIZE.name)):
        details = {row.key: Detail.of(row) for row in page if row.position is not None}
        quoted = quoted_in(connection, details.values())
        for stored, row in traces.whole(connection, page):
            detail = details.get(stored.key)
            yield stored.trace, _assessment(stored.trace, row, detail, quoted) if detail else None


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
    found = _vectors(connection, keys)
    stacked = np.zeros((len(keys), max(map(len, found.values()), default=0)), np.float32)
    for row, key in enumerate(keys):
        if key in found:
            stacked[row, : len(found[key])] = found[key]
    return stacked


def amend_vectors(
    connection: sa.Connection, keys: Collection[int], change: Callable[[Vectors], Vectors]
) -> None:
    found = _vectors(connection, keys)
    packed = packing.pack_vectors(map(change, found.values()))
    if rows := [{"key": key, "vector": x} for key, x in zip(found, packed, strict=True)]:
        connection.execute(_UPDATE, rows)


def _vectors(connection: sa.Connection, keys: Collection[int]) -> dict[int, Vectors]:
    query = sa.select(table.c.trace, table.c.vector).where(table.c.trace.in_(keys))
    found = dict(connection.execute(query.order_by(table.c.trace)).all())
    return dict(zip(found, packing.unpack_vectors(found.values()), strict=True))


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


def _scored_rows(
    connection: sa.Connection, by_key: Mapping[int, Scored]
) -> dict[int, dict[str, Any]]:
    digests = _quote(connection, by_key.values())
    packed = packing.pack_vectors(scored.vector for scored in by_key.values())
    return {
        key: _scored_columns(scored, digests) | {"vector": vector}
        for (key, scored), vector in zip(by_key.items(), packed, strict=True)
    }


def _scored_columns(scored: Scored, digests: Mapping[tuple[str, str], str]) -> dict[str, Any]:
    assessment, shift = scored.assessment, scored.assessment.shift
    detail = Detail(
        {name: (axis.score, axis.p_value) for name, axis in assessment.axes.items() if axis},
        scored.features,
        [(reason.axis, reason.code, reason.message) for reason in assessment.reasons],
        (shift.mmd_witness, shift.transport_cost) if shift else None,
        [(None, digests[n.id, n.prompt], n.similarity) for n in assessment.neighbors],
        [(reason.code, reason.message) for reason in assessment.suspicion_reasons],
    )
    return detail.columns() | {
        "baseline": assessment.baseline,
        "score": assessment.score,
        "p_value": assessment.p_value,
        "flagged": assessment.flagged,
        "failed_check": any(reason.axis == "check" for reason in assessment.reasons),
        "suspicion": assessment.suspicion,
        "risk": assessment.risk,
        "priority": prior.priority(assessment),
        "topic": scored.topic,
    }


def _from_row(
    stored: traces.StoredTrace, row: sa.Row[Any], detail: Detail, vector: Vectors, quoted: Quoted
) -> StoredScored:
    scored = Scored(
        trace=stored.trace,
        assessment=_assessment(stored.trace, row, detail, quoted),
        vector=vector,
        topic=row.topic,
        features=detail.features,
    )
    return StoredScored(stored.key, stored.app, row.position, scored, row.measurement)


def _assessment(trace: Trace, row: sa.Row[Any], detail: Detail, quoted: Quoted) -> Assessment:
    assessment = Assessment(
        id=row.id,
        baseline=row.baseline,
        score=row.score,
        p_value=row.p_value,
        flagged=row.flagged,
        suspicion=row.suspicion or 0.0,
        suspicion_reasons=tuple(Reason(AXIS, *reason) for reason in detail.suspicion_reasons),
        risk=row.risk,
        axes={name: AxisScore(*axis) for name, axis in detail.axes.items()},
        reasons=tuple(Reason(*reason) for reason in detail.reasons),
        shift=Shift(*detail.shift) if detail.shift else None,
        neighbors=tuple(
            Neighbor(member or quoted[digest][0], quoted[digest][1], similarity)
            for member, digest, similarity in detail.neighbors
            if digest in quoted
        ),
    )
    if row.suspicion is None:
        return with_suspicion(assessment, trace, trace.prompt, detail.features, GUESSED)
    return assessment


def quoted_in(connection: sa.Connection, details: Iterable[Detail]) -> Quoted:
    digests = {digest for detail in details for _, digest, _ in detail.neighbors}
    query = sa.select(quotes.c.digest, sa.func.coalesce(quotes.c.member, ""), quotes.c.prompt)
    found = (connection.execute(query.where(quotes.c.digest.in_(page))) for page in pages(digests))
    return {digest: (member, prompt) for rows in found for digest, member, prompt in rows}
