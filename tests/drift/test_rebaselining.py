import random
from datetime import timedelta

import pytest

from oodguard import Trace
from oodguard._drift import rebaselining
from oodguard._scoring import baselines
from oodguard._trace.records import Period
from tests import seams
from tests.conftest import shared_rows
from tests.reports.stage import MONDAY, add_incident, scored, spread, travel
from tests.traffic import fit, store, usual

DAY = timedelta(days=1)


def ids(sample):
    return [trace.id for trace in sample.traces]


def test_incidents_and_fallbacks_stay_out_of_a_sample(any_workspace):
    workspace = any_workspace
    fallbacks = usual(2, seed=1, time=MONDAY, tags={"oodguard.guard": "fallback"})
    store(workspace, spread(usual(7), MONDAY) + fallbacks)
    add_incident(workspace, MONDAY + DAY, resolved_at=MONDAY + 3 * DAY)
    add_incident(workspace, MONDAY + 6 * DAY, kind="reasoning_collapse")
    add_incident(workspace, MONDAY, kind="backlog", onset_row=None)

    taken = rebaselining.sample_period(workspace, "default", Period())
    assert ids(taken) == ["0-0", "0-3", "0-4", "0-5"]
    assert taken.source.endswith("less 2 incidents")
    assert taken.notes[0].startswith("Left out 2 traces of incident 1 (the prompts have changed)")
    assert taken.notes[-1] == "Left out 2 calls that a guard's fallback answered."
    everything = rebaselining.sample_period(workspace, "default", Period(), with_incidents=True)
    assert ids(everything) == [f"0-{n}" for n in range(7)]


def test_rows_with_one_time_are_told_apart_by_position(workspace):
    scored(workspace, usual(6, time=MONDAY))
    add_incident(workspace, MONDAY, resolved_at=MONDAY, onset_row=3, resolved_row=4)
    taken = rebaselining.sample_period(workspace, "default", Period())
    assert ids(taken) == ["0-0", "0-1", "0-4", "0-5"]


def test_a_period_that_is_all_incident_names_the_way_out(run, workspace):
    store(workspace, spread(usual(5), MONDAY))
    add_incident(workspace, MONDAY)
    failed = run("baseline", "fit")
    assert failed.code == 2
    assert "--include-incidents" in failed.err


@pytest.mark.slow
def test_a_preview_takes_the_candidates_own_members_for_new_traffic(run, workspace):
    prompts = [row["prompt"] for row in shared_rows("clinc150") if row["split"] == "train"]
    calls = [Trace(id=p, prompt=p) for p in random.Random(0).sample(prompts, 500)]
    scored(workspace, spread(calls, MONDAY, DAY))
    run("baseline", "fit", "--candidate", "--flag-rate", 0.3)
    found = run("baseline", "preview", "--json").json
    candidate = baselines.load_baseline(workspace, "default", 2).fitted
    as_members = [each.assessment.flagged for each in candidate.assess(calls, workspace.embedder)]
    # New traffic is flagged at the threshold's rate. Each member finds itself as a neighbour.
    assert sum(as_members) / 500 < candidate.threshold.p_value - 0.05
    assert found["would_flag"] / 500 == pytest.approx(candidate.threshold.p_value, abs=0.03)


def test_a_new_topic_is_previewed_accepted_and_rolled_back(run, workspace):
    scored(workspace, spread(usual(100), MONDAY, DAY) + spread(travel(60), MONDAY + DAY, DAY))
    add_incident(workspace, MONDAY + DAY, onset_row=101)
    assert "Left out 60 traces of incident 1" in run("baseline", "fit", "--candidate").err
    assert run("baseline", "preview", "--json").json["stops"]["count"] < 5

    run("baseline", "fit", "--candidate", "--include-incidents")
    found = run("baseline", "preview", "--json").json
    assert (found["active"], found["candidate"], found["traces"]) == (1, 3, 160)
    stops, starts = found["stops"], found["starts"]
    assert stops["count"] >= 55
    assert found["would_flag"] == found["flagged"] - stops["count"] + starts["count"]
    assert "zanzibar" in stops["topics"][0]["examples"][0]["prompt"]
    assert "from the time of incident 1" in found["notes"][1]

    run("baseline", "use", 3)
    store(workspace, usual(1, seed=3, time=MONDAY + 2 * DAY))
    seams.score(workspace)
    assert f"{stops['count']} would start being flagged" in run("baseline", "preview", 1).out
    assert run("baseline", "rollback", "--json").json["version"] == 1
    assert [row["assessment"]["baseline"] for row in run("export").json_lines] == [1] * 160 + [3]
    assert run("baseline", "rollback", "--json").json["version"] == 3


def test_what_cannot_be_previewed_or_rolled_back_says_why(run, any_workspace):
    assert "has no baseline yet" in run("baseline", "rollback").err
    fit(any_workspace)
    assert "none to go back to" in run("baseline", "rollback").err
    assert "already active" in run("baseline", "preview").err
    fit(any_workspace, candidate=True)
    assert "has no scored traffic" in run("baseline", "preview").err
