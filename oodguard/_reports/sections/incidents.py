"""The incidents of the period, open ones first."""

from collections.abc import Iterator, Sequence

from oodguard._core.documents.blocks import (
    Block,
    Examples,
    Figure,
    Figures,
    Quote,
    Section,
    Sentence,
    Takeaway,
)
from oodguard._core.formatting import counted
from oodguard._core.periods import span_in_words
from oodguard._incidents.alerts import incident_link
from oodguard._incidents.incident import CLOCK_KINDS, ENDINGS, Incident
from oodguard._incidents.incidents import details
from oodguard._incidents.nearby_deploys import deploy_in_words
from oodguard._incidents.store import incidents
from oodguard._reports.scope import ReportScope

_MOST_SHOWN = 6
_MOST_NAMED = 3
_QUOTES = 2


def section(scope: ReportScope) -> Section:
    with scope.workspace.database.read() as connection:
        found = incidents.during(connection, scope.app, scope.span.period)
        before = incidents.during(connection, scope.app, scope.span.previous.period)
    found.sort(
        key=lambda each: (bool(each.resolved_at), not each.is_harmful, each.severity != "page")
    )
    figures = Figures.keyed(
        incidents=Figure("Incidents", len(found), len(before) if scope.last else None),
        pages=Figure("Pages", _pages(found), _pages(before) if scope.last else None),
        open_incidents=Figure("Still open", sum(each.resolved_at is None for each in found)),
    )
    blocks: list[Block] = [
        figures,
        *(_describe(scope, each) for each in found[:_MOST_SHOWN]),
    ]
    if len(found) > _MOST_SHOWN:
        more = (
            f"These are {_MOST_SHOWN} of {len(found):,}; `oodguard incident list` lists them all."
        )
        blocks.append(Sentence(more, aside=True))
    return Section("incidents", "Incidents", tuple(blocks), tuple(_findings(scope, found)))


def _pages(found: Sequence[Incident]) -> int:
    return sum(each.severity == "page" for each in found)


def _describe(scope: ReportScope, incident: Incident) -> Examples:
    seen = details(scope.workspace, incident.id)
    evidence, settings = incident.evidence, scope.workspace.settings
    course = "is still open"
    if incident.resolved_at:
        length = span_in_words(incident.resolved_at - incident.onset)
        course = f"{ENDINGS[incident.resolution]} after {length}"
    lines = (
        f"{incident.severity.capitalize()}. Began {scope.span.when(incident.onset)} and {course}.",
        evidence.size,
        f"Answers: {incident.answers}",
        *(f"Involves {field} {value}" for field, value in evidence.without_tag_values().items()),
        *(f"Deploy: {deploy_in_words(deploy, incident)}" for deploy in seen.deploys),
        "" if incident.resolved_at else f"Next: {incident.next_step}",
    )
    return Examples(
        f"Incident {incident.id}: {incident.title}",
        lines=tuple(filter(None, lines)),
        keywords=evidence.keywords,
        quotes=tuple(Quote(e.trace.id, e.trace.prompt) for e in seen.examples[:_QUOTES]),
        link=settings.public_url and incident_link(settings, incident.id),
        tone="alarm" if incident.severity == "page" else "warning",
    )


def _findings(scope: ReportScope, found: Sequence[Incident]) -> Iterator[Takeaway]:
    unresolved = [each for each in found if each.resolved_at is None]
    for each in unresolved[:_MOST_NAMED]:
        since = scope.span.when(each.onset)
        text = f"{each.title}: incident {each.id} has been open since {since}.{_answers(each)}"
        yield Takeaway("needs_action", text)
    if unnamed := len(unresolved[_MOST_NAMED:]):
        yield Takeaway("needs_action", f"Also open: {counted(unnamed, 'more incident')}.")
    harmful = [each for each in found if each.resolved_at and each.is_harmful][:_MOST_NAMED]
    for each in harmful:
        yield Takeaway(
            "changed", f"{each.title}: incident {each.id} came and went.{_answers(each)}"
        )
    if ended := [each for each in found if each.resolved_at and each not in harmful]:
        titles = "; ".join(dict.fromkeys(each.title.lower() for each in ended))
        yield Takeaway("changed", f"{counted(len(ended), 'incident')} came and went ({titles}).")


def _answers(incident: Incident) -> str:
    return "" if incident.kind in CLOCK_KINDS else f" Answers: {incident.answers}"
