"""Keeping reports, and sending each week's once."""

import logging
from datetime import UTC, date, datetime, time, timedelta

from oodguard._core.documents.blocks import Examples
from oodguard._core.formatting import number, plain
from oodguard._core.settings.alerts import DAYS, ReportSettings
from oodguard._core.span import WEEK, Span
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._incidents import alerts
from oodguard._incidents.alerts import page_link
from oodguard._incidents.channels.alert import Alert, Content
from oodguard._ingest.store import pending, totals
from oodguard._ingest.tombstones import erased_since, erasures_so_far
from oodguard._reports import store
from oodguard._reports.forms import to_html
from oodguard._reports.report import Report
from oodguard._reports.store import ReportInfo
from oodguard._reports.writing import write_report
from oodguard._trace.errors import ConflictError, NotFoundError

log = logging.getLogger(__name__)

# Time to work off a restart's backlog. A worker that is stuck must not hold the report back.
_WAIT_FOR_SCORING = timedelta(minutes=30)
# Not all, since a trace that was set aside is never scored.
_SCORED_ENOUGH = 0.99
_QUOTES_IN_A_SUMMARY = 3


def send_due(workspace: Workspace, now: datetime, *, running_since: datetime) -> int:
    """Publishes the latest run's report for each app that lacks it, and returns how many.

    Earlier runs that were missed are not made up for, and an app gets no report on a week that
    ended before oodguard knew of it.
    """
    schedule = workspace.settings.report
    run = latest_run(schedule, now)
    day = run.astimezone(schedule.zone).date()
    span = Span.week_before(day, schedule.zone)
    with workspace.database.read() as connection:
        done = store.latest_runs(connection)
        due = [
            app
            for app in apps.every(connection)
            if app.created_at < span.until and done.get(app.name, date.min) < day
        ]
    if now < max(run, running_since) + _WAIT_FOR_SCORING:
        due = [app for app in due if not _catching_up(workspace, app, span)]
    sent, problems = 0, []
    for app in due:
        try:
            erasures = erasures_so_far(workspace)
            report = write_report(workspace, app.name, span, now)
            sent += publish(workspace, report, day, erasures) is not None
        except Exception as error:  # One app's trouble must not cost the others their reports.
            log.warning("The weekly report on app '%s' failed: %s", app.name, error)
            problems.append(error)
    if problems:
        raise problems[0]
    return sent


def publish(
    workspace: Workspace, report: Report, run: date | None = None, erasures: int | None = None
) -> int | None:
    """Stores the report and queues its summary, both or neither.

    Returns its id, or None if another process has published that run. `erasures` is the count
    from before the report was written.
    """
    bare = Content(html=to_html(report.without_text()))
    quoting = Content(html=to_html(report), examples=_first_quotes(report))
    with workspace.database.write() as connection:
        if erasures is not None and erased_since(connection, erasures):
            raise ConflictError(
                "`forget` ran while this report was being written, so it was neither stored nor "
                "sent. It must be written again."
            )
        report_id = store.add(connection, report, run)
        if report_id is None:
            return None
        alert = Alert(
            key=f"report-{report_id}",
            event="written",
            severity="report",
            app=report.app,
            kind="report",
            title=f"{report.title}: {report.headline.lower()}",
            summary="\n".join(map(plain, report.summary)),
            facts=_facts(report),
            next_step=f"For all of it, run `oodguard report show {report_id}`.",
            link=page_link(workspace.settings, "reports", id=report_id),
            started_at=report.since,
            ended_at=report.until,
            content=bare,
            quoting=quoting,
        )
        alerts.enqueue(workspace, connection, alert)
    log.info("Stored report %d, on app '%s'.", report_id, report.app)
    return report_id


def list_reports(workspace: Workspace, app: str | None, limit: int) -> list[ReportInfo]:
    """Newest first."""
    with workspace.database.read() as connection:
        return store.newest(connection, app, limit)


def stored_report(workspace: Workspace, report_id: int) -> Report:
    with workspace.database.read() as connection:
        if report := store.find(connection, report_id):
            return report
    raise NotFoundError(f"There is no report {report_id}. `oodguard report list` shows the ids.")


def _catching_up(workspace: Workspace, app: apps.App, span: Span) -> bool:
    """After a stop, the week's last traces are often still in the queue."""
    with workspace.database.read() as connection:
        counts = totals.summed(connection, app.name, span.period)
        behind = counts["scored"] < _SCORED_ENOUGH * counts["received"]
        return behind and app.baseline is not None and pending.has_waiting(connection, app.name)


def _facts(report: Report) -> dict[str, str]:
    facts = {"Period": report.span.describe()}
    for figure in report.key_figures:
        facts[figure.label] = number(figure.value, figure.unit)
        if figure.previous is not None:
            facts[figure.label] += f" ({number(figure.previous, figure.unit)} {report.span.last})"
    return facts


def _first_quotes(report: Report) -> tuple[str, ...]:
    blocks = (block for section in report.sections for block in section.blocks)
    firsts = [b.quotes[0].text for b in blocks if isinstance(b, Examples) and b.quotes]
    return tuple(map(plain, firsts[:_QUOTES_IN_A_SUMMARY]))


def latest_run(schedule: ReportSettings, now: datetime) -> datetime:
    """The last scheduled moment that is not after now.

    An hour that the clocks skip runs when they have jumped; one that they repeat, the first time.
    """
    today = now.astimezone(schedule.zone).date()
    day = today - timedelta(days=(today.weekday() - DAYS.index(schedule.day)) % 7)
    this_week, last_week = (
        datetime.combine(each, time(schedule.hour), schedule.zone).astimezone(UTC)
        for each in (day, day - WEEK)
    )
    return this_week if this_week <= now else last_week
