"""Probe results of stored traces, and the probed baseline rows that they are calibrated on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from oodguard._core.store.apps import App
from oodguard._core.store.schema import Key, UtcTime, metadata, upsert, within
from oodguard._evals.probes.stability.axis import Measures, unsteadiness
from oodguard._evals.probes.stability.results import ProbeResult
from oodguard._evals.targets.picking import Pick, not_done, random_sample, suspects
from oodguard._ingest.store import traces
from oodguard._ingest.store.traces import StoredTrace
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period

table = sa.Table(
    "probes",
    metadata,
    sa.Column(
        "trace", Key, sa.ForeignKey(traces.table.c.key, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("probed_at", UtcTime, nullable=False),
    sa.Column("target", sa.Text, nullable=False),
    sa.Column("finished", sa.Boolean, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("unsteadiness", sa.Double),
    sa.Column("result", sa.JSON, nullable=False),
    sa.Index(None, "app", "probed_at"),
)

# Numbers only. `setup` is a digest of the target and of the probes that were made.
baseline_rows = sa.Table(
    "probed_baseline_rows",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("setup", sa.Text, primary_key=True),
    sa.Column("member", sa.Integer, primary_key=True),
    sa.Column("probed_at", UtcTime, nullable=False),
    sa.Column("measures", sa.JSON, nullable=False),
)

_scored = assessments.table.c


@dataclass(frozen=True, slots=True)
class StoredProbe:
    key: int
    probed_at: datetime
    target: str
    prompt: str
    """Its start."""
    flagged: bool
    sampled: bool
    """Whether it is in the random sample, as a flagged trace may be too."""
    result: ProbeResult


def save(
    connection: sa.Connection,
    app: str,
    key: int,
    target: str,
    result: ProbeResult,
    now: datetime,
    *,
    finished: bool,
) -> None:
    """The worker tries a few times more where it is not `finished`."""
    values = {
        "probed_at": now,
        "target": target,
        "finished": finished,
        "unsteadiness": unsteadiness(result.measures),
        "result": result.to_dict(),
    }
    insert = upsert(connection, table).values(trace=key, app=app, tries=1, **values)
    again = values | {"tries": table.c.tries + 1}
    replaces = None if result.complete else ~table.c.finished
    connection.execute(
        insert.on_conflict_do_update(index_elements=["trace"], set_=again, where=replaces)
    )


def waiting(
    connection: sa.Connection, app: App, sample_rate: float, limit: int
) -> tuple[list[Pick], list[Pick]]:
    """Flagged traces, most suspect first, and sampled ones. Those never tried come first."""
    for undone in not_done(table):
        flagged, worst_first = undone & _scored.flagged, _scored.forecast.desc()
        found = (
            suspects(connection, app, sample_rate, flagged, worst_first, limit),
            random_sample(connection, app, sample_rate, undone, limit),
        )
        if any(found):
            break
    return found


def newest_traces(
    connection: sa.Connection, app: str, period: Period, limit: int, *, flagged_only: bool
) -> list[StoredTrace]:
    stored = traces.table.c
    query = sa.select(*traces.COLUMNS).where(stored.app == app, within(stored.time, period))
    query = query.where(traces.HAS_TEXT)
    if flagged_only:
        query = query.join_from(traces.table, assessments.table).where(_scored.flagged)
    query = query.order_by(stored.time.desc(), stored.key.desc()).limit(limit)
    return traces.fetch(connection, query)


def by_key(connection: sa.Connection, key: int, sample_rate: float) -> StoredProbe | None:
    return next(iter(_fetch(connection, _select(sample_rate).where(table.c.trace == key))), None)


def during(
    connection: sa.Connection, app: str, period: Period, sample_rate: float, limit: int
) -> list[StoredProbe]:
    """By the traces' own times; the latest to be probed if there are over `limit`."""
    query = _select(sample_rate).where(table.c.app == app, within(traces.table.c.time, period))
    query = query.where(table.c.unsteadiness.is_not(None))
    return _fetch(connection, query.order_by(table.c.probed_at.desc(), table.c.trace).limit(limit))


def add_baseline_rows(
    connection: sa.Connection, app: str, setup: str, rows: Mapping[int, Measures], now: datetime
) -> None:
    for member, measures in rows.items():
        row = {"app": app, "setup": setup, "member": member, "probed_at": now, "measures": measures}
        connection.execute(upsert(connection, baseline_rows).on_conflict_do_nothing(), row)


def delete_baseline_rows(connection: sa.Connection, app: str, setup: str) -> None:
    rows = baseline_rows.c
    connection.execute(baseline_rows.delete().where(rows.app == app, rows.setup == setup))


def baseline_measures(
    connection: sa.Connection, app: str, setup: str | None = None
) -> dict[int, Measures]:
    """By the rows' places among the baseline's members. By default, of the latest setup."""
    rows = baseline_rows.c
    latest = sa.select(rows.setup).where(rows.app == app).order_by(rows.probed_at.desc()).limit(1)
    query = sa.select(rows.member, rows.measures).where(
        rows.app == app, rows.setup == (setup or connection.scalar(latest))
    )
    return {row.member: row.measures for row in connection.execute(query)}


def contexts(connection: sa.Connection, app: str, besides: Collection[int]) -> list[str]:
    """Some of those that the app's latest traces carry."""
    stored = traces.table.c
    query = sa.select(stored.key).where(stored.app == app, stored.key.not_in(besides))
    latest = traces.with_text(connection, query.order_by(stored.time.desc()).limit(50), "context")
    return [context for _, context in latest if context]


def _select(sample_rate: float) -> sa.Select[Any]:
    columns: list[Any] = [
        table,
        _scored.flagged,
        (_scored.draw < sample_rate).label("sampled"),
    ]
    query: sa.Select[Any] = sa.select(*columns).join_from(table, traces.table)
    return query.outerjoin(assessments.table, _scored.trace == table.c.trace)


def _fetch(connection: sa.Connection, query: sa.Select[Any]) -> list[StoredProbe]:
    return [
        StoredProbe(
            key=row.trace,
            probed_at=row.probed_at,
            target=row.target,
            prompt=prompt[:400],
            flagged=bool(row.flagged),
            sampled=bool(row.sampled),
            result=ProbeResult.from_dict(row.result),
        )
        for row, prompt in traces.with_text(connection, query, "prompt")
    ]
