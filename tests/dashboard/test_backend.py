"""Roles hold below the pages, and what the pages read is right and bounded."""

import csv
import inspect
import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.stats import binom

from oodguard import Trace
from oodguard._admin import accounts
from oodguard._admin.logins import NotAllowedError
from oodguard._core.settings.access import Role
from oodguard._review.rules.filters import Filter
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.store.search import Search
from oodguard._server.dashboard import browsing
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.timeline import BAND, expected_limit
from oodguard._trace.errors import InputError, NotFoundError
from oodguard._trace.records import Period
from tests import traffic
from tests.dashboard.site import ODD, signed_in

WRITES = {
    "acknowledge": ("reviewer", lambda backend: backend.acknowledge(1)),
    "silence": ("reviewer", lambda backend: backend.silence(1, timedelta(hours=1))),
    "resolve": ("reviewer", lambda backend: backend.resolve(1)),
    "next_item": ("reviewer", lambda backend: backend.next_item(Filter())),
    "skip": ("reviewer", lambda backend: backend.skip(backend.queue(Filter())[-1].key)),
    "assign": ("reviewer", lambda backend: backend.assign("bo", Filter(tag="team"))),
    "give_verdict": (
        "reviewer",
        lambda backend: backend.give_verdict(1, correct=True, in_scope=True),
    ),
    "undo": ("reviewer", lambda backend: backend.undo()),
    "overrule": ("admin", lambda d: d.give_verdict(1, correct=None, in_scope=True, overrule=True)),
    "activate": ("admin", lambda backend: backend.activate("default", 2)),
    "fit": (
        "admin",
        lambda backend: backend.fit_candidate("default", Period(), with_incidents=True),
    ),
}
START = datetime(2024, 3, 1, tzinfo=UTC)


def test_each_write_takes_its_role_as_it_is_at_the_call(site):
    backend = Backend(site, signed_in(site, "ana", "viewer"), alias="someone else")
    for role, write in WRITES.values():
        accounts.set_role(site, "ana", {"reviewer": Role.VIEWER, "admin": Role.REVIEWER}[role])
        with pytest.raises(NotAllowedError, match=f"takes the role {role}"):
            write(backend)
        accounts.set_role(site, "ana", Role(role))
        write(backend)
    assert backend.incident(1).incident.acknowledged_by == "ana"
    assert {verdict.author for verdict in backend.verdicts_on(1).history} == {"ana"}


def test_nothing_can_be_called_without_a_session(workspace):
    signed_in(workspace, "ana", "admin")
    for name, method in inspect.getmembers(Backend, inspect.isfunction):
        if not name.startswith("_"):
            needed = list(inspect.signature(method).parameters.values())[1:]
            given = {each.name: None for each in needed if each.default is each.empty}
            with pytest.raises(NotAllowedError):
                method(Backend(workspace, "made up"), **given)


def every_page(backend, search):
    pages = [backend.search_traces(search)]
    while pages[-1].onward:
        pages.append(backend.search_traces(search, pages[-1].onward))
    return pages


def test_paging_finds_each_match_once_within_its_reach(any_workspace, monkeypatch):
    monkeypatch.setattr(browsing, "REACH", 30)
    monkeypatch.setattr(browsing, "PAGE", 7)
    usual = traffic.usual(100)
    calls = [
        replace(
            call, time=START + timedelta(hours=n // 9), model=f"m{n % 3}", tags={"a.b": f"{n % 2}"}
        )
        for n, call in enumerate(usual)
    ]
    calls[3] = replace(calls[3], prompt=f"100%_Sure {traffic.ODD}", answer="")
    traffic.fit(any_workspace)
    traffic.store(any_workspace, calls)
    traffic.store(any_workspace, calls[:5], "other")
    score_pending(any_workspace)
    backend, period = Backend(any_workspace, None), Period(calls[20].time, calls[80].time)
    flagged = {
        each.trace.id
        for page in every_page(backend, Search(app="default"))
        for each in page.found
        if each.assessment.flagged
    }
    assert "0-3" in flagged
    for asked, matches in [
        ({}, lambda call: True),
        ({"period": period}, lambda call: call.time in period),
        ({"text": "APPLES", "model": "m1"}, lambda c: "apples" in c.prompt and c.model == "m1"),
        ({"text": "%_sure"}, lambda call: call.id == "0-3"),
        ({"text": "starts with 1"}, lambda call: "starts with 1" in call.reasoning),
        ({"tag": "a.b=1"}, lambda call: call.tags["a.b"] == "1"),
        ({"tag": 'no"such\\\0'}, lambda call: False),
        ({"only": "flagged"}, lambda call: call.id in flagged),
        ({"only": "flagged", "text": "sure"}, lambda call: call.id == "0-3"),
        ({"only": "failed_check"}, lambda call: call.id == "0-3"),
    ]:
        pages = every_page(backend, Search(app="default", **asked))
        found = [each.trace.id for page in pages for each in page.found]
        assert found == [call.id for call in reversed(calls) if matches(call)], asked
    first = backend.search_traces(Search(app="default", text="sure"))
    assert (first.found, first.gave_up, first.onward.time) == ([], True, calls[70].time)
    assert backend.search_traces(Search(app="other", text="0-2")).found[0].assessment is None


def test_what_cannot_be_found_is_refused(workspace):
    backend = Backend(workspace, None)
    for key in (0, 1, 2**64):
        with pytest.raises(NotFoundError):
            backend.trace_by_key(key)
    with pytest.raises(InputError):
        backend.search_traces(Search(app="default", text="x" * 201))


def test_no_exported_cell_is_a_formula(workspace):
    traffic.store(workspace, [Trace(prompt="=1+1", answer="@SUM(A1)", model="+cmd|x")])
    exported = Backend(workspace, None).export_traces(Search(app="default"), "csv")
    (row,) = csv.DictReader(io.StringIO(exported))
    assert row["prompt"].endswith("=1+1")
    assert not any(cell.startswith(("=", "@", "+")) for cell in row.values())


def test_the_time_line_adds_up_and_follows_an_old_log(any_workspace):
    calls = [Trace(prompt="hi", time=START + timedelta(minutes=97 * n)) for n in range(80)]
    traffic.store(any_workspace, calls)
    backend = Backend(any_workspace, None)
    timeline = backend.timeline("default", backend.latest_span("default", timedelta(days=7)))
    assert timeline.counts["received"] == 80
    for step in timeline.steps:
        assert step.counts["received"] == sum(step.start <= c.time < step.end for c in calls)


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.2])
def test_the_band_is_the_binomial_quantile(rate):
    for count in (1, 2, 9, 40, 999, 10**6):
        assert expected_limit(count, rate) == pytest.approx(binom.ppf(BAND, count, rate) / count)


def test_the_map_sets_odd_prompts_apart_and_leads_to_them(site):
    backend = Backend(site, None)
    points = backend.embedding_map("default", Period())
    places = np.array([(point.x, point.y) for point in points])
    odd = [n for n, point in enumerate(points) if "leak" in point.prompt]
    assert len(odd) == ODD
    for n in odd:
        assert np.argsort(np.linalg.norm(places - places[n], axis=1))[1] in odd
        assert "leak" in backend.trace_by_key(points[n].key).trace.prompt
