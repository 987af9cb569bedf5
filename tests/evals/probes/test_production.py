"""The worker's probes, from stored traffic to assessments, incidents and the report."""

from dataclasses import replace
from datetime import timedelta
from itertools import cycle

import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._core.leases import lease
from oodguard._evals.probes.overview import overview
from oodguard._evals.probes.stability.results import MEASURES
from oodguard._evals.probes.store import daily_set, probes
from oodguard._evals.probes.worker import probe_in_turn
from oodguard._ingest.store import traces
from oodguard._reports.writing import report_on
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period
from tests import seams, traffic
from tests.evals.probes.support import NOW, arrive, model, set_up, work
from tests.evals.targets.server import FakeModel, Fault

ODD = Trace(id="odd", prompt=traffic.ODD, reasoning="Hm.", answer="0")


def stored(workspace):
    with workspace.database.read() as connection:
        rows = assessments.scored(connection, "default", Period(), 1_000)
        places = connection.execute(
            sa.select(assessments.table.c.trace, assessments.table.c.priority)
        )
        return {row.scored.trace.id: row.scored for row in rows}, dict(places.all())


def test_a_flagged_trace_gains_an_axis_and_a_better_place_and_keeps_its_flag(any_workspace):
    set_up(any_workspace)
    arrive(any_workspace, [ODD, *traffic.usual(3)])
    before, places_before = stored(any_workspace)
    work(any_workspace)
    after, places = stored(any_workspace)

    old, new = before.pop("odd").assessment, after["odd"].assessment
    assert new.axes["probe"].p_value == pytest.approx(1 / 21)
    assert (new.flagged, new.score, new.p_value) == (True, old.score, old.p_value)
    assert new.reasons[-1].message == "2 of 2 unchanged repeats gave another answer"
    features = after["odd"].features
    assert (features["probe_disagreement"], features["probe_fragility"]) == (1, 0)
    assert places[1] > places_before[1]
    assert all(after[name].assessment == each.assessment for name, each in before.items())

    asked = len(model.prompts)
    work(any_workspace)
    assert len(model.prompts) == asked

    report = report_on(any_workspace, "default", Period())
    (section,) = [each for each in report.sections if each.key == "probes"]
    assert "ÜBER_TABLE" in repr(section)
    assert "ÜBER_TABLE" not in repr(section.without_text())

    assert "MARKER" in everything_in(any_workspace)
    with any_workspace.database.write() as connection:
        connection.execute(traces.table.delete().where(traces.table.c.id == "odd"))
    assert "MARKER" not in everything_in(any_workspace)


def everything_in(workspace):
    return repr(
        [
            tuple(row)
            for name, rows in seams.every_row(workspace).items()
            if name != "baselines"
            for row in rows
        ]
    )


def test_a_flood_of_flags_starves_neither_the_sample_nor_the_evening(workspace):
    set_up(workspace, daily_calls=300, sample_rate=1)
    flood = [replace(ODD, id=f"odd-{n}") for n in range(100)]
    arrive(workspace, [*flood, *traffic.usual(100, time=NOW)])
    work(workspace)
    by_morning, (_, sample, flagged) = (
        len(model.prompts),
        overview(workspace, "default", Period()).groups,
    )
    assert 150 < by_morning < 200
    assert sample.traces > flagged.traces > 0

    while probe_in_turn(workspace, NOW.replace(hour=23)):
        pass
    assert len(model.prompts) == 300
    assert "daily_calls = 300" in overview(workspace, "default", Period()).problem


def test_a_swapped_model_opens_one_incident_which_ends_when_it_is_back(any_workspace):
    set_up(any_workspace, daily_set=6)
    for day, offset in enumerate([0, 0, 1, 1]):
        model.offset = offset
        work(any_workspace, day)
    (incident,) = seams.incidents(any_workspace, open_only=True)
    assert (incident.kind, incident.onset) == ("model_swap", NOW + timedelta(days=1))
    assert incident.evidence.size == "6 of 6 fixed prompts have a new answer"

    model.offset = 0
    work(any_workspace, 4)
    assert [i.resolution for i in seams.incidents(any_workspace)] == ["recovered"]


def test_a_new_baseline_accepts_the_new_model(workspace):
    set_up(workspace, daily_set=6)
    work(workspace)
    model.offset = 1
    work(workspace, 1)
    traffic.fit(workspace)
    work(workspace, 2)
    work(workspace, 3)
    assert [i.resolution for i in seams.incidents(workspace)] == ["new_baseline"]


def test_an_outage_is_no_swap_and_loses_no_trace(workspace, monkeypatch):
    monkeypatch.setattr("oodguard._evals.targets.runner._FIRST_WAIT_SECONDS", 0)
    set_up(workspace, daily_set=6)
    work(workspace)
    arrive(workspace, [ODD])
    model.error = ConnectionError()
    work(workspace, 1)
    assert "ConnectionError" in overview(workspace, "default", Period()).problem
    assert not seams.incidents(workspace)

    model.error = None
    work(workspace, 2)
    found = overview(workspace, "default", Period())
    assert (found.problem, found.probed.traces) == (None, 1)


def serve(workspace, server):
    target = {"url": server.url, "model": "m", "calls_per_minute": 60_000, "retries": 0}
    seams.configure(workspace, targets={"t": target})


EMPTY = b'{"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}'
BROKEN = [Fault(400), Fault(401), Fault(404), Fault(200, EMPTY), Fault(200, b"<html>")]


@pytest.mark.parametrize(
    ("fault", "worked_at_first"), [*zip(BROKEN, cycle([False, True])), (Fault(400), True)]
)
def test_a_target_that_answers_nothing_costs_little_and_clears_nothing(
    fault, worked_at_first, workspace
):
    set_up(workspace, daily_set=5)
    with FakeModel() as server:
        serve(workspace, server)
        if worked_at_first:
            work(workspace)
        arrive(workspace, [ODD])
        server.fault, sent = lambda *_: fault, len(server.requests)
        for minutes in range(0, 120, 5):
            probe_in_turn(workspace, NOW + timedelta(days=1, minutes=minutes))
        assert len(server.requests) - sent < 24
        found = overview(workspace, "default", Period())
        assert (len(found.daily), found.probed.traces) == (worked_at_first, 0)
        assert "is not being probed" in seams.status(workspace).problems[0]

        server.fault = lambda *_: None
        work(workspace, 2)
    found = overview(workspace, "default", Period())
    assert (found.problem, found.probed.traces, found.daily[0].test.prompts) == (None, 1, 5)


def test_prompts_that_are_all_refused_pause_the_probes_though_a_plain_one_passes(workspace):
    set_up(workspace)
    with FakeModel(fault=lambda _, seen: "2 + 2" not in seen.prompt and Fault(400)) as server:
        serve(workspace, server)
        work(workspace)
    found = overview(workspace, "default", Period())
    assert found.problem == "none of 8 prompts got an answer; HTTP 400"
    with workspace.database.read() as connection:
        assert probes.baseline_measures(connection, "default") == {}


def test_doctor_names_a_target_that_refuses_everything(home, workspace, run):
    traffic.fit(workspace)
    with FakeModel(fault=lambda *_: Fault(400)) as server:
        (home / "oodguard.toml").write_text(
            f'probes.apps.default = "t"\n[targets.t]\nurl = "{server.url}"\nmodel = "m"'
        )
        run("worker", "--once")
    (finding,) = [
        each for each in run("doctor", "--json").json["findings"] if each["state"] == "problem"
    ]
    assert (finding["check"], "every call with HTTP 400" in finding["message"]) == ("probes", True)


def test_what_the_first_release_stored_of_a_broken_target_is_asked_again(any_workspace):
    set_up(any_workspace, daily_set=5)
    work(any_workspace)
    with any_workspace.database.write() as connection:
        connection.execute(daily_set.first_replies.update().values(reply=None))
        connection.execute(probes.baseline_rows.update().values(measures=dict.fromkeys(MEASURES)))
    work(any_workspace, 1)
    found = overview(any_workspace, "default", Period())
    assert (found.daily[0].test.prompts, found.groups[0].traces) == (5, 20)


def test_only_one_worker_probes_an_app_at_a_time(any_workspace):
    set_up(any_workspace)
    with lease(any_workspace, "probes/default") as held:
        assert held
        assert not probe_in_turn(any_workspace, NOW)
    assert probe_in_turn(any_workspace, NOW)


def test_a_target_that_is_down_is_left_alone_for_a_minute(any_workspace):
    set_up(any_workspace)
    model.error, then = ConnectionError(), NOW + timedelta(days=2)
    probe_in_turn(any_workspace, then)
    model.error = None
    assert not probe_in_turn(any_workspace, then + timedelta(seconds=59))
    assert probe_in_turn(any_workspace, then + timedelta(seconds=60))


def test_an_app_with_no_target_is_never_probed(workspace):
    set_up(workspace)
    seams.configure(workspace, probes={})
    arrive(workspace, [ODD])
    work(workspace)
    with workspace.database.read() as connection:
        assert probes.by_key(connection, 1, 0) is None
    assert not model.prompts
