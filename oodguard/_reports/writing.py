"""Writing a report from what is stored."""

import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from oodguard._core.apps import chosen_app
from oodguard._core.documents.blocks import Section, Sentence, Takeaway
from oodguard._core.span import Span
from oodguard._core.workspace import Workspace
from oodguard._incidents.alerts import page_link
from oodguard._reports.report import Report
from oodguard._reports.scope import ReportScope
from oodguard._reports.sections import (
    advice,
    deploys,
    distances,
    flags,
    incidents,
    probes,
    reasoning,
    review,
    tools_and_retrieval,
    topics,
    volume,
)
from oodguard._trace.errors import OodguardError, UnavailableError
from oodguard._trace.records import Period

log = logging.getLogger(__name__)

SECTIONS: Mapping[str, Callable[[ReportScope], Section | None]] = {
    "volume": volume.section,
    "flags": flags.section,
    "distances": distances.section,
    "topics": topics.section,
    "reasoning": reasoning.section,
    "tools": tools_and_retrieval.tools_section,
    "retrieval": tools_and_retrieval.retrieval_section,
    "probes": probes.section,
    "errors": review.errors_section,
    "queue": review.queue_section,
    "advice": advice.section,
    "incidents": incidents.section,
    "deploys": deploys.section,
}
"""By key, in the order in which they are read."""


def report_on(workspace: Workspace, app: str | None, period: Period) -> Report:
    """By default, on the only app and the last seven days."""
    now = datetime.now(UTC)
    span = Span.covering(period, workspace.settings.report.zone, now)
    return write_report(workspace, chosen_app(workspace, app), span, now)


def write_report(workspace: Workspace, app: str, span: Span, now: datetime) -> Report:
    scope, settings = ReportScope(workspace, app, span, now), workspace.settings
    return Report(
        app=app,
        since=span.since,
        until=span.until,
        timezone=span.zone.key,
        created_at=now,
        leading="incidents",  # They say whether the answers suffer.
        # A file is passed around, and a link to this machine's loopback would lead nowhere.
        link=settings.public_url and page_link(settings, "", app=app),
        sections=tuple(filter(None, (_section(key, scope) for key in SECTIONS))),
    )


def _section(key: str, scope: ReportScope) -> Section | None:
    """One section's fault costs that section and a clean verdict, not the whole report."""
    try:
        return SECTIONS[key](scope)
    except UnavailableError:
        raise
    except Exception as error:
        expected = isinstance(error, OodguardError)
        log.error("The report's %s section failed: %s", key, error, exc_info=not expected)
        text = f"The section on {key} could not be worked out; oodguard's log says why."
        return Section(
            key, key.capitalize(), (Sentence(text),), (Takeaway("insufficient_data", text),)
        )
