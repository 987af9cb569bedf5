"""Stored reports."""

from dataclasses import dataclass, fields
from datetime import date, datetime

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, upsert
from oodguard._reports.report import Report, ReportStatus

table = sa.Table(
    "reports",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("run", sa.Date),
    sa.Column("since", UtcTime, nullable=False),
    sa.Column("until", UtcTime, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("verdict", sa.Text, nullable=False),
    # Only the data is kept. Each form is rendered on request, so a quote stands in one place.
    sa.Column("document", sa.JSON, nullable=False),
    sa.UniqueConstraint("app", "run"),
    sqlite_autoincrement=True,  # A link to a deleted report must never open another.
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportInfo:
    id: int
    app: str
    run: date | None
    """The day for which it was scheduled. None if someone asked for it."""
    since: datetime
    until: datetime
    created_at: datetime
    verdict: ReportStatus


def add(connection: sa.Connection, report: Report, run: date | None) -> int | None:
    """Returns its id, or None if the app already has a report for that run."""
    insert = upsert(connection, table).values(
        app=report.app,
        run=run,
        since=report.since,
        until=report.until,
        created_at=report.created_at,
        verdict=report.verdict,
        document=report.to_dict(),
    )
    added: int | None = connection.scalar(insert.on_conflict_do_nothing().returning(table.c.id))
    return added


def find(connection: sa.Connection, report_id: int) -> Report | None:
    if not 0 < report_id < 2**63:
        return None
    document = connection.scalar(sa.select(table.c.document).where(table.c.id == report_id))
    return Report.from_dict(document) if document else None


def newest(connection: sa.Connection, app: str | None, limit: int) -> list[ReportInfo]:
    query = sa.select(*(table.c[each.name] for each in fields(ReportInfo)))
    query = query if app is None else query.where(table.c.app == app)
    rows = connection.execute(query.order_by(table.c.id.desc()).limit(limit))
    return [ReportInfo(**row) for row in rows.mappings()]


def latest_runs(connection: sa.Connection) -> dict[str, date]:
    """For each app, the day of its latest scheduled report."""
    query = sa.select(table.c.app, sa.func.max(table.c.run)).group_by(table.c.app)
    return {app: run for app, run in connection.execute(query) if run}
