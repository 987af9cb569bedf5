"""One period has one verdict, wherever it is asked for."""

import html
from dataclasses import replace
from functools import partial

import pytest

from oodguard._drift import comparison
from oodguard._drift.sampling import sample_window
from oodguard._ingest.store import pending
from oodguard._scoring.conformal.archive import MEASUREMENT
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period
from tests import traffic
from tests.dashboard.site import open_page
from tests.reports.stage import MONDAY, WEEK, scored, spread, travel
from tests.scoring.hashed import HashedWords

SINCE, UNTIL = "2026-03-02", "2026-03-09"
PERIOD = ("--since", SINCE, "--until", UNTIL)


def quiet(workspace):
    scored(workspace, spread(traffic.usual(130, seed=3), MONDAY))


def partly_unscored(workspace):
    quiet(workspace)
    traffic.store(workspace, spread(travel(40), MONDAY))


def under_a_new_baseline(workspace):
    quiet(workspace)
    traffic.fit(workspace, count=150)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "verdict"),
    [(quiet, "stable"), (partly_unscored, "drift"), (under_a_new_baseline, "stable")],
)
def test_the_command_the_report_and_the_page_agree(run, workspace, monkeypatch, stage, verdict):
    monkeypatch.setattr(comparison, "sample_window", partial(sample_window, most=90))
    stage(workspace)
    found = run("drift", *PERIOD, "--json").json
    assert found["verdict"] == verdict
    assert found["notes"][0] == f"Tested a random 90 of {found['rows']} rows."
    said = f"from baseline {found['baseline']} " + (
        f"was found (p = {found['p_value']:.2f})"
        if verdict == "stable"
        else f"(p ≤ {found['level']})"
    )
    page = open_page(workspace, f"drift?since={SINCE}&until=2026-03-08")
    drawn = html.unescape(" ".join(each.proto.body for each in page.get("html")))
    for shown in (run("report", *PERIOD).out, drawn):
        assert all(sentence in shown for sentence in (said, *found["notes"]))
    assert all(test["message"] in drawn for test in found["tests"])


@pytest.mark.slow
def test_stored_scores_and_vectors_give_what_a_file_of_the_same_traces_gives(
    run, workspace, tmp_path
):
    traces = spread(traffic.usual(80, seed=3) + travel(30), MONDAY)
    scored(workspace, traces)
    log = traffic.write_log(tmp_path / "week.jsonl", traces)
    for _ in ("its own scores", "another baseline's vectors"):
        stored, file = (run("drift", *source, "--json").json for source in (PERIOD, [log]))
        assert stored["drifted"] == file["drifted"] == ["prompts"]
        for ours, theirs in zip(stored["tests"], file["tests"], strict=True):
            assert ours["value"] == pytest.approx(theirs["value"], rel=0.02, abs=0.002)
        traffic.fit(workspace, count=150)


@pytest.mark.usefixtures("hashed_words")
def test_a_large_window_is_sampled_by_row_where_the_test_ignores_sessions(
    run, workspace, monkeypatch, tmp_path
):
    monkeypatch.setattr(comparison, "sample_window", partial(sample_window, most=90))
    usual = traffic.usual(150, seed=99, session="nightly")
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual))
    traces = spread([replace(each, session="nightly") for each in travel(120)], MONDAY)
    traffic.store(workspace, traces)
    for source in (PERIOD, [traffic.write_log(tmp_path / "week.jsonl", traces)]):
        found = run("drift", *source, "--json").json
        assert (found["verdict"], found["notes"][0]) == ("drift", "Tested a random 90 of 120 rows.")


def test_a_new_baseline_needs_no_model_for_what_was_embedded(workspace):
    under_a_new_baseline(workspace)
    workspace.embedder = HashedWords()
    window = comparison.stored_window(workspace, "default", Period(MONDAY, MONDAY + WEEK))
    assert {each.assessment.baseline for each in comparison.compare(workspace, window).scored} == {
        2
    }


def test_a_trace_that_was_set_aside_is_not_scored_again(run, any_workspace):
    traffic.fit(any_workspace)
    traffic.store(any_workspace, spread(traffic.usual(30, seed=3), MONDAY))
    with any_workspace.database.write() as connection:
        pending.set_aside(connection, 1, "The worker died.")
    assert run("drift", *PERIOD, "--json").json["rows"] == 29


@pytest.mark.slow
@pytest.mark.parametrize(("measurement", "verdict"), [(MEASUREMENT, "drift"), (None, "stable")])
def test_only_this_releases_scores_are_taken_as_they_are(run, workspace, measurement, verdict):
    quiet(workspace)
    with workspace.database.write() as connection:
        odd = {"task": [9.0, 0.001]}
        keys = connection.scalars(assessments.table.select()).all()
        assessments.amend(connection, keys, lambda _, detail: detail._replace(axes=odd))
        connection.execute(assessments.table.update().values(measurement=measurement))
    assert run("drift", *PERIOD, "--json").json["verdict"] == verdict
