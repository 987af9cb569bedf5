"""Reading incidents, acting on them, and telling people when one changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from oodguard._core.apps import require_app
from oodguard._core.scored import Scored
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._incidents import alerts
from oodguard._incidents.alerts import incident_link
from oodguard._incidents.channels.alert import Alert, Content
from oodguard._incidents.incident import ROW_FIELDS, TAG, Incident, Kind
from oodguard._incidents.nearby_deploys import deploy_in_words, deploys_near
from oodguard._incidents.store import incidents
from oodguard._incidents.store.deploys import Deploy
from oodguard._scoring import baselines
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.store import history
from oodguard._trace.errors import ConflictError, InputError, NotFoundError
from oodguard._trace.history import latest_uses
from oodguard._trace.records import Period, Trace

# A change that is to stay for longer belongs in a new baseline.
LONGEST_SILENCE = timedelta(days=90)

_OPENED = "opened"
# Characters of an example: on a page, and in an alert, which is read on a phone.
_EXCERPT = 400
_QUOTED = 200
_PARTS = ("prompt", "passages", "tool_results", "reasoning", "tool_calls", "answer")
_MOST_LISTED = 4


@dataclass(frozen=True, slots=True)
class Excerpt:
    id: str | None
    prompt: str
    reasoning: str | None = None
    answer: str | None = None
    tool_calls: str | None = None
    tool_results: str | None = None
    """Those that this call was the first to see."""
    passages: str | None = None

    @classmethod
    def of(cls, trace: Trace, core: str, passages: Sequence[str]) -> "Excerpt":
        return cls(
            id=trace.id,
            prompt=_cut(core),
            reasoning=trace.reasoning and _cut(trace.reasoning),
            answer=trace.answer and _cut(trace.answer),
            tool_calls=_each_cut(
                [f"{c['name']}({c.get('arguments', '')})" for c in trace.tool_calls]
            ),
            tool_results=_each_cut([f"{x.name}: {x.result}" for x in latest_uses(trace.history)]),
            passages=_each_cut(passages),
        )


@dataclass(frozen=True, slots=True)
class AffectedTrace:
    """A trace that shows the change, beside the usual one whose prompt is most like it."""

    row: int
    trace: Excerpt
    reasons: tuple[str, ...]
    neighbor: Excerpt | None

    def parts(self, kind: Kind) -> Iterator[tuple[str, str | None, str | None]]:
        """What that kind of incident shows: each label, the trace's text and the usual one's."""
        for name in ("prompt",) if kind == "input_drift" else _PARTS:
            ours, usual = (getattr(each, name, None) for each in (self.trace, self.neighbor))
            if ours or usual:
                yield name.replace("_", " "), ours, usual


@dataclass(frozen=True, slots=True)
class Details:
    incident: Incident
    deploys: tuple[Deploy, ...]
    """Those near it, the likeliest cause first."""
    examples: tuple[AffectedTrace, ...]

    def to_dict(self, now: datetime, *, with_rows: bool = False) -> dict[str, Any]:
        """`with_rows` is for a backtest, where positions in the stream are the file's rows."""
        rows = {name: getattr(self.incident, name) for name in ROW_FIELDS if with_rows}
        examples = [
            {name: value for name, value in asdict(example).items() if with_rows or name != "row"}
            for example in self.examples
        ]
        near = [asdict(deploy) for deploy in self.deploys]
        deploys = {"deploy": next(iter(near), None), "deploys": near}
        return self.incident.to_dict(now) | rows | deploys | {"examples": examples}


def list_incidents(
    workspace: Workspace, app: str | None, period: Period, *, open_only: bool = False
) -> list[Incident]:
    """Those that overlap the period: open ones first, and otherwise the newest."""
    with workspace.database.read() as connection:
        if app:  # A mistyped name must not read as "no incidents".
            require_app(connection, app)
        found = incidents.during(connection, app, period)[::-1]
    unresolved = [each for each in found if not each.resolved_at]
    return unresolved + [each for each in found if each.resolved_at and not open_only]


def details(workspace: Workspace, incident_id: int) -> Details:
    with workspace.database.read() as connection:
        incident = _find(connection, incident_id)
        deploys, rows = deploys_near(connection, incident), _example_rows(connection, incident)
    return Details(incident, deploys, examples_of(workspace, incident.app, rows))


def examples_of(
    workspace: Workspace, app: str, rows: Mapping[int, Scored]
) -> tuple[AffectedTrace, ...]:
    return tuple(_example(workspace, app, row, scored) for row, scored in rows.items())


def acknowledge(workspace: Workspace, incident_id: int, by: str) -> Incident:
    """The first to acknowledge an incident keeps it."""
    name = storable_text(by).strip()[:200]

    def change(incident: Incident, now: datetime) -> Incident:
        if incident.acknowledged_at:
            return incident
        return replace(incident, acknowledged_at=now, acknowledged_by=name)

    return _act(workspace, incident_id, change)


def silence(workspace: Workspace, incident_id: int, span: timedelta | None) -> Incident:
    """For that long from now. None ends a silence."""
    if span is not None and not timedelta(0) < span <= LONGEST_SILENCE:
        raise InputError(
            f"A silence must last more than no time, and at most {LONGEST_SILENCE.days} days. "
            "To accept a change for good, fit a new baseline."
        )
    return _act(
        workspace,
        incident_id,
        lambda incident, now: replace(incident, silenced_until=now + span if span else None),
    )


def resolve(workspace: Workspace, incident_id: int) -> Incident:
    """By hand. If the change goes on, it opens a new incident."""
    return _act(
        workspace,
        incident_id,
        lambda incident, now: replace(incident, resolved_at=now, resolution="by_hand"),
    )


def record(
    workspace: Workspace,
    connection: Connection,
    old: Incident | None,
    new: Incident,
    now: datetime,
    new_harm: Incident | None = None,
) -> Incident:
    """Stores an incident's change and queues the news of it, in the caller's transaction."""
    raised = old is not None and not new.resolved_at and bool(new_harm or new.is_graver_than(old))
    if raised:  # Whoever set it aside did so for what it was then.
        new = replace(new, acknowledged_at=None, acknowledged_by=None, silenced_until=None)
    if not workspace.settings.privacy.keep_text:
        new, new_harm = _without_text(new), new_harm and _without_text(new_harm)
    event = f"raised-{new.revision + 1}" if raised else _event(old, new, now)
    new = replace(new, revision=new.revision + bool(event))
    if old:
        incidents.update(connection, new)
    else:
        new = incidents.add(connection, new)
    if event:
        alert = _alert(workspace, connection, new, event, now, new_harm if raised else None)
        alerts.enqueue(workspace, connection, alert)
    return new


def tell_of_deploy(workspace: Workspace, connection: Connection, deploy: Deploy) -> None:
    """Updates the open incidents whose alerts went out before this deploy was marked."""
    now = datetime.now(UTC)
    for each in incidents.unresolved(connection, deploy.app):
        if deploy in deploys_near(connection, each):
            incident = _find(connection, each.id, lock=True)
            if incident.status(now) in ("firing", "acknowledged"):
                incident = replace(incident, revision=incident.revision + 1)
                incidents.update(connection, incident)
                alert = _alert(workspace, connection, incident, f"updated-{incident.revision}", now)
                alerts.enqueue(workspace, connection, alert)


def tell_new_channels(workspace: Workspace) -> None:
    """A channel that was set up after an incident opened hears of it, if it is still firing."""
    if not workspace.settings.alerts.channels:
        return
    now = datetime.now(UTC)
    with workspace.database.read() as connection:
        missed = [
            each.id
            for each in incidents.unresolved(connection)
            if each.status(now) == "firing"
            and alerts.untold(
                workspace, connection, _alert(workspace, connection, each, _OPENED, now)
            )
        ]
    for incident_id in missed:
        with workspace.database.write() as connection:
            incident = _find(connection, incident_id, lock=True)
            if incident.status(now) == "firing":
                alert = _alert(workspace, connection, incident, _OPENED, now)
                alerts.enqueue(
                    workspace, connection, alert, alerts.untold(workspace, connection, alert)
                )


def _without_text(incident: Incident) -> Incident:
    return replace(incident, evidence=replace(incident.evidence, keywords=(), examples=()))


def _event(old: Incident | None, new: Incident, now: datetime) -> str | None:
    if old is None:
        return _OPENED
    if new.resolved_at:
        return "resolved"
    status, number = new.status(now), new.revision + 1
    if status == "silenced":
        return None if old.status(now) == status else f"silenced-{number}"
    if old.kind != new.kind or new.answers.finding not in (old.answers.finding, "unknown"):
        return f"updated-{number}"
    if old.silenced_until and not new.silenced_until:
        return f"unsilenced-{number}"
    return None if old.status(now) == status else f"{status}-{number}"


def _alert(
    workspace: Workspace,
    connection: Connection,
    incident: Incident,
    event: str,
    now: datetime,
    new_harm: Incident | None = None,
) -> Alert:
    """News of a new harm gives that harm's own title, figures, examples and next step."""
    subject = new_harm or incident
    evidence, facts = subject.evidence, {"Onset": f"{subject.onset:%Y-%m-%d %H:%M} UTC"}
    summary = f"While it lasted: {evidence.size}" if incident.resolved_at else evidence.size
    if new_harm:
        summary = f"Now {summary}"
        facts["Open since"] = f"{incident.onset:%Y-%m-%d %H:%M} UTC"
    facts["Answers"] = str(incident.answers)
    if evidence.moved:
        facts["What moved"] = ". ".join(evidence.moved)
    facts |= {f"Involved {name}": value for name, value in evidence.without_tag_values().items()}
    tagged = {
        name.removeprefix(TAG): {f"Involved {name}": value}
        for name, value in evidence.involved.items()
        if name.startswith(TAG)
    }
    if near := [deploy_in_words(deploy, subject) for deploy in deploys_near(connection, subject)]:
        facts["Nearest deploy"] = near[0]
    if near[1:]:
        facts["Other deploys"] = "; ".join(near[1:])
    if incident.acknowledged_by:
        facts["Acknowledged by"] = incident.acknowledged_by
    if incident.silenced_until and not incident.resolved_at:
        facts["Silenced until"] = f"{incident.silenced_until:%Y-%m-%d %H:%M} UTC"
    if incident.resolution:
        facts["Resolution"] = incident.resolution.replace("_", " ")
    facts["Details"] = f"oodguard incident show {incident.id}"
    quotes = [f"Keywords: {', '.join(evidence.keywords)}"] if evidence.keywords else []
    quotes += [_quote(scored) for scored in _example_rows(connection, subject).values()][:3]
    return Alert(
        key=f"incident-{incident.id}",
        event=event,
        state=incident.status(now),
        severity=incident.severity,
        app=incident.app,
        kind=incident.kind,
        title=subject.title,
        summary=summary,
        facts=facts,
        next_step=None if incident.resolved_at else subject.next_step,
        answers=incident.answers.to_dict(),
        link=incident_link(workspace.settings, incident.id),
        started_at=incident.onset,
        ended_at=incident.resolved_at,
        quoting=Content(examples=tuple(quotes)) if quotes else None,
        tagged=tagged,
    )


def _quote(scored: Scored) -> str:
    usual = [f" (nearest usual: {_cut(n.prompt, _QUOTED)})" for n in scored.assessment.neighbors]
    return _cut(scored.trace.prompt, _QUOTED) + "".join(usual[:1])


def _act(
    workspace: Workspace, incident_id: int, change: Callable[[Incident, datetime], Incident]
) -> Incident:
    with workspace.database.write() as connection:
        incident, now = _find(connection, incident_id, lock=True), datetime.now(UTC)
        if incident.resolved_at:
            raise ConflictError(
                f"Incident {incident_id} was resolved at {incident.resolved_at:%Y-%m-%d %H:%M} "
                "UTC, so there is nothing to do."
            )
        return record(workspace, connection, incident, change(incident, now), now)


def _find(connection: Connection, incident_id: int, *, lock: bool = False) -> Incident:
    if incident := incidents.find(connection, incident_id, lock=lock):
        return incident
    raise NotFoundError(f"There is no incident {incident_id}. See `oodguard incident list`.")


def _example_rows(connection: Connection, incident: Incident) -> dict[int, Scored]:
    stored = history.rows_at(connection, incident.app, incident.evidence.examples)
    return {each.position: each.scored for each in stored}


def _example(workspace: Workspace, app: str, row: int, scored: Scored) -> AffectedTrace:
    trace, assessment = scored.trace, scored.assessment
    core, neighbor = trace.prompt, None
    passages: Sequence[str] = trace.passages
    if assessment.neighbors:
        nearest = assessment.neighbors[0]
        neighbor = Excerpt(nearest.id, nearest.prompt)
        with suppress(NotFoundError):
            fitted = baselines.load_baseline(workspace, app, assessment.baseline).fitted
            core = fitted.core(trace.prompt).strip() or core
            passages = fitted.passages(trace)
            neighbor = _most_alike(fitted, scored) or neighbor
    reasons = tuple(f"{reason.axis}: {reason.message}" for reason in assessment.reasons)
    return AffectedTrace(row, Excerpt.of(trace, core, passages), reasons, neighbor)


def _most_alike(fitted: FittedBaseline, scored: Scored) -> Excerpt | None:
    """The nearest neighbour in the trace's own mode, if any: a direct one shows no reasoning."""
    trace, members = scored.trace, [*fitted.members]
    found = [
        (member.mode != trace.mode, rank, member, neighbor.prompt)
        for member in members
        for rank, neighbor in enumerate(scored.assessment.neighbors)
        # An id may be used twice in a log, so the prompt must match as well.
        if member.id == neighbor.id and neighbor.prompt[:40] in fitted.core(member.prompt)
    ]
    if not found:
        return None
    *_, nearest, prompt = min(found, key=lambda each: each[:2])
    # The steps of a run share a prompt, and the one to compare follows the same tools.
    steps = (
        each for each in members if (each.session, each.prompt) == (nearest.session, nearest.prompt)
    )
    usual = min((nearest, *steps), key=lambda each: _follows(each) != _follows(trace))
    return Excerpt.of(usual, prompt, fitted.passages(usual))


def _follows(call: Trace) -> set[str]:
    return {use.name for use in latest_uses(call.history)}


def _each_cut(texts: Sequence[str]) -> str | None:
    shown = texts[:_MOST_LISTED]
    return "\n".join(_cut(text, _EXCERPT // len(shown)) for text in shown) or None


def _cut(text: str, length: int = _EXCERPT) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
