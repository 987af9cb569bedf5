"""Backfills, and a change of embedding model."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from oodguard._admin import rescoring
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import totals
from oodguard._review import selection
from oodguard._review.store import error_totals, queue
from oodguard._scoring import baselines, bulk, sampling
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.measures.late import LateResult
from oodguard._scoring.store import assessments
from oodguard._trace.errors import ConflictError
from oodguard._trace.records import AxisScore, Period, Reason
from tests import seams, traffic
from tests.drift.support import START, collapsed, quiet, timed, work
from tests.scoring import hashed


@pytest.fixture(autouse=True)
def _quick_model(home, monkeypatch):
    monkeypatch.setenv("OODGUARD_WORKER__BATCH_SIZE", "16")
    monkeypatch.setattr(Workspace, "embedder", hashed.HASHED)


def feature(count, seed=3):
    """Flagged by the first baseline, and usual to the second."""
    calls = traffic.usual(count, seed)
    return [replace(call, prompt=f"SUM({call.prompt.upper()});") for call in calls]


def fit(workspace, calls, app="default"):
    return baselines.fit(workspace, app, sampling.Sample(calls, "test traffic"))


def fit_first(workspace, app="default"):
    return fit(workspace, quiet(300, seed=90), app)


def fit_second(workspace, app="default"):
    return fit(workspace, quiet(200, seed=91) + feature(200, seed=92), app)


def mixed():
    calls = timed(quiet(30) + feature(20))
    return [replace(call, correct=n % 3 > 0) if n % 2 else call for n, call in enumerate(calls)]


def scored_then_refitted(workspace):
    fit_first(workspace)
    work(workspace, mixed())
    fit_second(workspace)


def rescore(workspace, advance=lambda _: None):
    todo = rescoring.plan(workspace, "default", Period())
    with bulk.open_engine(workspace, "local") as engine:
        return rescoring.rescore(workspace, engine, todo, advance)


def rows(workspace, app="default"):
    with workspace.database.read() as connection:
        return assessments.after(connection, app, 0, 10_000)


def picture(workspace, app):
    with workspace.database.read() as connection:
        counts = error_totals.summed(connection, app, Period())
        by_hours = totals.summed(connection, app, Period())
        by_hours["judged"] = sum(count.traces for count in counts if count.source)
        by_hours["wrong"] = sum(count.wrong for count in counts)
        assert totals.ever(connection, app) == by_hours
        return (
            [
                (row.position, row.scored.assessment, row.scored.topic)
                for row in rows(workspace, app)
            ],
            {name: n for name, n in totals.summed(connection, app, Period()).items() if n},
            {(count.stratum, count.source): (count.traces, count.wrong) for count in counts},
        )


def test_an_interrupted_backfill_ends_as_if_the_new_baseline_had_scored_it_all(any_workspace):
    def interrupt(_):
        raise KeyboardInterrupt

    workspace = any_workspace
    scored_then_refitted(workspace)
    fit_first(workspace, "fresh")
    fit_second(workspace, "fresh")
    traffic.store(workspace, mixed(), "fresh")
    seams.score(workspace)
    assert picture(workspace, "default")[1]["flagged"] >= 20

    with pytest.raises(KeyboardInterrupt):
        rescore(workspace, interrupt)
    done = rescore(workspace)
    assert (done.rescored, done.skipped) == (50 - 16, 0)
    assert done.flagged < 3 < 20 <= done.flagged_before
    assert picture(workspace, "default") == picture(workspace, "fresh")
    assert rescore(workspace).rescored == 0


def test_two_backfills_at_once_count_nothing_twice(any_workspace):
    workspace, others = any_workspace, []
    scored_then_refitted(workspace)
    todo = rescoring.plan(workspace, "default", Period())

    class Overtaken:
        def assess(self, baseline, batches):
            for batch in batches:
                others.append(rescore(workspace))
                yield baseline.assess(batch, hashed.HASHED)

    assert rescoring.rescore(workspace, Overtaken(), todo, lambda _: None).rescored == 0
    assert others[0].rescored == 50
    counts = picture(workspace, "default")[1]
    assert (counts["scored"], counts.get("flagged", 0)) == (50, others[0].flagged)


def test_traffic_that_turns_out_odd_opens_no_incident(workspace):
    fit_second(workspace)
    work(workspace, timed([c for pair in zip(quiet(100), feature(100), strict=True) for c in pair]))
    fit_first(workspace)
    assert rescore(workspace).flagged >= 100
    assert work(workspace) == []


def test_probes_and_review_items_are_kept(any_workspace):
    workspace = any_workspace
    scored_then_refitted(workspace)
    key, probe = rows(workspace)[0].key, AxisScore(2.0, 0.01)
    reason = Reason("probe", "unsteady", "The answer changed.")
    with workspace.database.write() as connection:
        assessments.add_late(
            connection, key, LateResult("probe", probe, [reason], {"probe_flips": 0.5})
        )
    selection.fill_queue(workspace, "default", START + timedelta(hours=1), np.random.default_rng(0))

    def items():
        with workspace.database.read() as connection:
            return [*queue.waiting(connection, "default", START)]

    before = items()
    rescore(workspace)
    scored = {row.key: row.scored for row in rows(workspace)}
    assert scored[key].assessment.axes["probe"] == probe
    assert reason in scored[key].assessment.reasons
    assert scored[key].features["probe_flips"] == 0.5
    assert {item.key for item in items()} == {item.key for item in before} != set()
    assert all(item.topic == scored[item.key].topic for item in items())


def test_a_trace_that_raises_keeps_its_assessment(workspace, monkeypatch):
    def failing(self, batch, embedder, assess=FittedBaseline.assess):
        if any(trace.id == "1-7" for trace in batch):
            raise ZeroDivisionError
        return assess(self, batch, embedder)

    scored_then_refitted(workspace)
    monkeypatch.setattr(FittedBaseline, "assess", failing)
    done = rescore(workspace)
    assert (done.rescored, done.skipped) == (49, 1)
    assert [r.scored.trace.id for r in rows(workspace) if r.scored.assessment.baseline == 1] == [
        "1-7"
    ]


def test_it_stops_when_the_baseline_changes(workspace):
    scored_then_refitted(workspace)
    with pytest.raises(ConflictError, match="has changed"):
        rescore(workspace, lambda _: baselines.use(workspace, "default", 1))


def test_it_waits_for_monitors_that_are_behind_on_the_old_baseline(workspace):
    fit_first(workspace)
    work(workspace, timed(quiet(5)))
    traffic.store(workspace, timed(quiet(5, seed=2), first=5))
    seams.score(workspace)
    fit_second(workspace)
    with pytest.raises(ConflictError, match="worker --once"):
        rescore(workspace)
    work(workspace)
    assert rescore(workspace).rescored == 10


def test_a_change_of_model(run, workspace, embedder, monkeypatch):
    fit_first(workspace)
    work(workspace, mixed()[:30])
    monkeypatch.setattr(Workspace, "embedder", embedder)
    assert "baseline fit --refit" in run("rescore").err
    assert run("baseline", "fit", "--refit", "--since", "1d").code == 2

    made = run("baseline", "fit", "--refit", "--json").json
    assert (made["size"], made["embedder"]) == (300, embedder.name)
    since = (START + timedelta(seconds=60)).isoformat()
    assert run("rescore", "--since", since, "--json").json["rescored"] == 10
    assert [len(row.scored.vector) for row in rows(workspace)] == [64] * 20 + [384] * 10

    # An incident looks back at vectors of both widths.
    (incident,) = work(workspace, timed(collapsed(60), first=30))
    assert incident.kind == "reasoning_collapse"
    assert "scored 20 again" in run("rescore").out
    assert {len(row.scored.vector) for row in rows(workspace)} == {384}
