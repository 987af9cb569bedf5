"""Scored traces and wrong answers by hour, so that an estimate never reads the traces.

Each session, or trace that has none, is counted in the row of its stratum and its verdict's source.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, add_up, metadata, within
from oodguard._ingest.store import totals
from oodguard._ingest.store.totals import hour_of
from oodguard._review.rules.error_rates import Count
from oodguard._scoring.prior import Stratum
from oodguard._trace.records import Period
from oodguard._trace.verdicts import Source

table = sa.Table(
    "error_totals",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("hour", UtcTime, primary_key=True),
    sa.Column("stratum", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),  # Empty for traces with no verdict.
    sa.Column("traces", sa.BigInteger, nullable=False),
    sa.Column("wrong", sa.BigInteger, nullable=False),
    sa.Column("forecast", sa.Double, nullable=False),
)

_SUMS = ("traces", "wrong", "forecast")


@dataclass(frozen=True, slots=True)
class Contribution:
    """One scored trace or session."""

    time: datetime
    stratum: Stratum
    forecast: float
    source: Source | None = None
    correct: bool | None = None


def change(
    connection: sa.Connection,
    app: str,
    added: Iterable[Contribution],
    removed: Iterable[Contribution] = (),
) -> None:
    """Adds entries to the totals, and takes others out. The caller must hold the app's lock."""
    sums: dict[tuple[datetime, str, str], dict[str, float]] = defaultdict(
        lambda: dict.fromkeys(_SUMS, 0)
    )
    for sign, entries in ((1, added), (-1, removed)):
        for entry in entries:
            source = None if entry.correct is None else entry.source
            row = sums[hour_of(entry.time), entry.stratum, source or ""]
            row["traces"] += sign
            row["wrong"] += sign * (entry.correct is False)
            row["forecast"] += sign * entry.forecast
    if not sums:
        return
    judged = sum(row["traces"] for (_, _, source), row in sums.items() if source)
    wrong = sum(row["wrong"] for row in sums.values())
    totals.add_to_running(connection, app, {"judged": int(judged), "wrong": int(wrong)})
    rows = [
        {"app": app, "hour": hour, "stratum": stratum, "source": source} | row
        for (hour, stratum, source), row in sums.items()
    ]
    add_up(connection, table, rows)


def judged_and_wrong(connection: sa.Connection, app: str) -> tuple[int, int]:
    """Of all time, without reading the hours."""
    ever = totals.ever(connection, app)
    return ever["judged"], ever["wrong"]


def summed(connection: sa.Connection, app: str, period: Period) -> list[Count]:
    """The totals of the hours that start in the period."""
    groups = (table.c.stratum, table.c.source)
    query = sa.select(*groups, *(sa.func.sum(table.c[name]) for name in _SUMS)).group_by(*groups)
    query = query.where(table.c.app == app, within(table.c.hour, period))
    return [
        Count(stratum, source or None, int(traces), int(wrong), forecast)
        for stratum, source, traces, wrong, forecast in connection.execute(query)
        if traces
    ]
