"""All that a page can do, each with the role that it takes. No page holds a workspace."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

from oodguard._admin import status
from oodguard._admin.activity import log_action
from oodguard._admin.logins import NotAllowedError, Person, identify
from oodguard._core.settings.access import Role
from oodguard._core.storable import storable_text
from oodguard._core.workspace import Workspace
from oodguard._drift import charting, comparison, rebaselining
from oodguard._evals.probes import overview as probes
from oodguard._incidents import incidents
from oodguard._incidents.incident import Incident
from oodguard._incidents.latest_calls import how_it_is_now
from oodguard._ingest.tombstones import erasures_so_far
from oodguard._reports import sending, writing
from oodguard._reports.forms import FORMS
from oodguard._reports.report import Report
from oodguard._review import estimates, reviewing, risk
from oodguard._review.rules.filters import Filter
from oodguard._scoring import baselines
from oodguard._server.dashboard import browsing, timeline, versions
from oodguard._tuning.advice import advising

_P = ParamSpec("_P")
_R = TypeVar("_R")
# The arguments that hold nothing of a trace.
_LOGGED = ("app", "version", "incident_id", "to", "form")


def _for(
    role: Role, use_case: Callable[Concatenate[Workspace, _P], _R], logged_as: str | None = None
) -> Callable[Concatenate["Backend", _P], _R]:
    """Whatever changes or exports something names its action for the audit log."""

    def call(backend: "Backend", /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        backend._acting(role)
        result = use_case(backend._workspace, *args, **kwargs)
        if logged_as:
            given = inspect.signature(use_case).bind(backend._workspace, *args, **kwargs).arguments
            if asked := given.get("asked"):
                given["app"] = asked.app
            backend._log(logged_as, **{name: given[name] for name in _LOGGED if name in given})
        return result

    call.__name__ = use_case.__name__
    return call


class Backend:
    """Looks its person up again at every call, so a stale page has no stale rights."""

    def __init__(self, workspace: Workspace, secret: str | None, alias: str | None = None) -> None:
        """`alias` tells reviewers apart where there is no login, and is ignored elsewhere."""
        self._opened, self._secret = workspace, secret
        self._alias = storable_text(alias or "").strip()[:100]

    @property
    def _workspace(self) -> Workspace:
        return self._opened.current()

    @property
    def person(self) -> Person:
        person = identify(self._workspace, self._secret)
        if person is None:
            raise NotAllowedError("You are not signed in any more. Reload the page to sign in.")
        return replace(person, name=self._alias) if self._alias and not person.signed_in else person

    def may(self, role: Role) -> bool:
        """For greying out a button. The call behind it checks for itself."""
        return self.person.role.includes(role)

    app_names = _for(Role.VIEWER, timeline.app_names)
    is_simulated = _for(Role.VIEWER, timeline.is_simulated)
    latest_span = _for(Role.VIEWER, timeline.latest_span)
    close_up = _for(Role.VIEWER, timeline.close_up)
    distances = _for(Role.VIEWER, timeline.distances)
    timeline = _for(Role.VIEWER, timeline.timeline)
    status = _for(Role.VIEWER, status.status)
    erasures = _for(Role.VIEWER, erasures_so_far)

    list_incidents = _for(Role.VIEWER, incidents.list_incidents)
    incident = _for(Role.VIEWER, incidents.details)
    how_it_is_now = _for(Role.VIEWER, how_it_is_now)
    silence = _for(Role.REVIEWER, incidents.silence, "incident.silence")
    resolve = _for(Role.REVIEWER, incidents.resolve, "incident.resolve")

    def acknowledge(self, incident_id: int) -> Incident:
        incident = incidents.acknowledge(self._workspace, incident_id, self._acting(Role.REVIEWER))
        self._log("incident.acknowledge", incident_id=incident_id)
        return incident

    compare = _for(Role.VIEWER, comparison.compare_period)
    embedding_map = _for(Role.VIEWER, charting.embedding_map)

    search_traces = _for(Role.VIEWER, browsing.search_traces)
    trace_by_key = _for(Role.VIEWER, browsing.trace_by_key)
    trace_by_id = _for(Role.VIEWER, browsing.trace_by_id)
    export_traces = _for(Role.VIEWER, browsing.export_traces, "traces.export")
    try_prompt = _for(Role.VIEWER, browsing.try_prompt)

    list_baselines = _for(Role.VIEWER, baselines.list_baselines)
    previous_baseline = _for(Role.VIEWER, versions.previous_version)
    baseline_contents = _for(Role.VIEWER, versions.contents)
    baseline_members = _for(Role.VIEWER, versions.members, "baseline.export")
    preview = _for(Role.VIEWER, rebaselining.preview)
    fit_candidate = _for(Role.ADMIN, versions.fit_candidate, "baseline.fit")
    activate = _for(Role.ADMIN, baselines.use, "baseline.use")

    probe_overview = _for(Role.VIEWER, probes.overview)
    probe_of = _for(Role.VIEWER, probes.probe_of)

    advise = _for(Role.VIEWER, advising.advise)

    list_reports = _for(Role.VIEWER, sending.list_reports)
    stored_report = _for(Role.VIEWER, sending.stored_report)
    report_on = _for(Role.VIEWER, writing.report_on)

    def export_report(self, report: Report, form: str) -> str:
        self._acting(Role.VIEWER)
        self._log("report.export", app=report.app, since=report.since, until=report.until)
        return FORMS[form](report)

    queue = _for(Role.VIEWER, reviewing.list_items)
    queue_state = _for(Role.VIEWER, estimates.queue_state)
    error_rates = _for(Role.VIEWER, estimates.error_rates)
    risk_model = _for(Role.VIEWER, risk.current_model)
    verdicts_on = _for(Role.VIEWER, reviewing.history)
    assign = _for(Role.REVIEWER, reviewing.assign, "review.assign")

    def next_item(self, wanted: Filter) -> reviewing.ReviewCase | None:
        return reviewing.next_item(self._workspace, self._acting(Role.REVIEWER), wanted)

    def give_verdict(
        self,
        key: int,
        *,
        correct: bool | None,
        in_scope: bool,
        answer: str | None = None,
        reasoning: str | None = None,
        note: str | None = None,
        overrule: bool = False,
    ) -> None:
        reviewing.give_verdict(
            self._workspace,
            key,
            self._acting(Role.ADMIN if overrule else Role.REVIEWER),
            correct=correct,
            in_scope=in_scope,
            answer=answer,
            reasoning=reasoning,
            note=note,
            overrule=overrule,
        )
        self._log("review.verdict", item=key, overrule=overrule)

    def undo(self, key: int | None = None) -> None:
        """The person's own verdict on that trace, or else their latest."""
        reviewing.undo(self._workspace, self._acting(Role.REVIEWER), key)
        self._log("review.undo", item=key)

    def skip(self, key: int) -> None:
        reviewing.skip(self._workspace, key, self._acting(Role.REVIEWER))
        self._log("review.skip", item=key)

    def _log(self, action: str, /, **details: object) -> None:
        log_action(self._workspace, "dashboard", self.person.name, action, **details)

    def _acting(self, role: Role) -> str:
        """The person's name, if they have the role."""
        person = self.person
        if not person.role.includes(role):
            raise NotAllowedError(
                f"That takes the role {role}, and {person.name} has the role {person.role}."
            )
        return person.name
