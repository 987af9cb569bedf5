import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from alembic import command

from oodguard import Trace
from oodguard._admin.status import status
from oodguard._core.settings.settings import load_settings
from oodguard._core.store import migrate
from oodguard._ingest.store import pending, totals
from oodguard._scoring import assessing, baselines
from oodguard._scoring.conformal.baseline import FittedBaseline
from oodguard._scoring.store import assessments
from oodguard._scoring.warm_up import WarmUp
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period
from tests.traffic import ODD, fit, store, usual, write_log

LAST_WEEK = datetime.now(UTC) - timedelta(days=7)


def stream(workspace, app="default"):
    with workspace.database.read() as connection:
        return assessments.after(connection, app, 0, 10_000)


def claim_and_die(workspace, count):
    now = datetime.now(UTC)
    with workspace.database.write() as connection:
        pending.claim(connection, "default", count, now, now)


def test_a_stored_assessment_is_the_one_computed(any_workspace):
    fit(any_workspace)
    traces = [*usual(5), Trace(id="odd", prompt=ODD)]
    store(any_workspace, traces)
    assert assessing.score_pending(any_workspace) == 6

    direct = assessing.assess(any_workspace, "default", traces)
    for stored, fresh in zip(stream(any_workspace), direct, strict=True):
        assert stored.scored.assessment.to_dict() == fresh.assessment.to_dict()
        assert (stored.scored.topic, stored.scored.features) == (fresh.topic, fresh.features)
        np.testing.assert_allclose(stored.scored.vector, fresh.vector, atol=5e-4)
    with any_workspace.database.read() as connection:
        counts = totals.summed(connection, "default", Period())
    assert counts["scored"] == 6
    assert counts["flagged"] == sum(scored.assessment.flagged for scored in direct) >= 1


def test_workers_that_overlap_store_each_result_once(any_workspace):
    any_workspace.settings = load_settings(worker={"batch_size": 16})
    fit(any_workspace)
    store(any_workspace, usual(100))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: assessing.score_pending(any_workspace), range(3)))
    assert [stored.position for stored in stream(any_workspace)] == list(range(1, 101))
    with any_workspace.database.read() as connection:
        assert totals.summed(connection, "default", Period())["scored"] == 100


def test_garbage_is_collected_while_a_baseline_loads(workspace, monkeypatch):
    collecting = []

    def load(*_):
        collecting.append(gc.isenabled())
        raise InputError("Its model is missing.")

    monkeypatch.setattr(assessing, "active_baseline", load)
    with pytest.raises(InputError):
        assessing.score_batch(workspace, "default")
    assert collecting == [True]


def test_a_dead_workers_claim_is_taken_over(any_workspace):
    fit(any_workspace)
    store(any_workspace, usual(5))
    claim_and_die(any_workspace, 3)
    assert assessing.score_batch(any_workspace, "default") == 2
    assert assessing.score_batch(any_workspace, "default", abandoned_after=timedelta(0)) == 3


def test_a_trace_that_keeps_killing_the_worker_is_set_aside_alone(workspace):
    fit(workspace)
    store(workspace, usual(5))
    for _ in range(8):
        claim_and_die(workspace, 1)
    assessing.score_pending(workspace)
    assert len(stream(workspace)) == 4
    assert status(workspace).apps[0].set_aside == [
        ("0-0", "The worker died 8 times while scoring it.")
    ]


def test_a_trace_that_cannot_be_scored_is_set_aside_until_retried(workspace, monkeypatch, run):
    fit(workspace)
    store(workspace, usual(9))
    real = FittedBaseline.assess

    def breaks_on_one(self, traces, *rest):
        if any(trace.id == "0-4" for trace in traces):
            raise ZeroDivisionError("a bug")
        return real(self, traces, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(FittedBaseline, "assess", breaks_on_one)
        assessing.score_pending(workspace)
    assert len(stream(workspace)) == 8
    assert "0-4: ZeroDivisionError: a bug" in run("status").out
    assert run("worker", "--once", "--retry", "--json").json["scored"] == 1


def test_a_busy_app_does_not_starve_a_quiet_one(workspace):
    workspace.settings = load_settings(worker={"batch_size": 4})
    for app, count in (("busy", 40), ("quiet", 2)):
        fit(workspace, app)
        store(workspace, usual(count), app)
    assessing.score_in_turn(workspace)
    assert [len(stream(workspace, app)) for app in ("busy", "quiet")] == [4, 2]


def test_live_traffic_goes_before_any_backfill_and_keeps_its_order(any_workspace, monkeypatch):
    any_workspace.settings = load_settings(worker={"batch_size": 4})
    order, real = [], FittedBaseline.assess

    def noting(self, traces, *rest):
        order.extend(trace.id for trace in traces)
        if len(order) == 14:  # During the first batch of the backfills.
            store(any_workspace, usual(1, seed=4), "shop")
        return real(self, traces, *rest)

    for seed, app in enumerate(("archive", "shop"), start=1):
        fit(any_workspace, app)
        store(any_workspace, usual(12, seed, time=LAST_WEEK), app)
    store(any_workspace, usual(10, seed=3), "shop")
    monkeypatch.setattr(FittedBaseline, "assess", noting)
    assert assessing.score_pending(any_workspace) == 35
    assert order[:10] == [f"3-{n}" for n in range(10)]
    assert order[14] == "4-0"
    assert [name for name in order if name[0] == "2"] == [f"2-{n}" for n in range(12)]


def test_ingest_scores_live_traffic_first_and_keeps_an_old_log_in_order(workspace, run, tmp_path):
    fit(workspace)
    up_to_now = [*usual(2, 1, time=LAST_WEEK), *usual(2, 2, time=datetime.now(UTC))]
    run("ingest", "--no-score", write_log(tmp_path / "old.jsonl", up_to_now))
    run("ingest", "--no-score", write_log(tmp_path / "undated.jsonl", usual(2, 3)))
    store(workspace, usual(2, 4))
    run("ingest", write_log(tmp_path / "recent.jsonl", usual(2, 5, time=datetime.now(UTC))))
    assert "".join(each.scored.trace.id[0] for each in stream(workspace)) == "4455112233"


def test_a_backfill_that_the_first_release_queued_waits_behind_live_traffic(
    any_workspace, monkeypatch
):
    store(any_workspace, usual(3, time=LAST_WEEK) + usual(2, seed=1))
    upgrade = command.upgrade

    def from_the_first_schema(config, revision):
        connection = config.attributes["connection"]
        connection.exec_driver_sql("DROP INDEX ix_pending_app_priority_trace")
        connection.exec_driver_sql("DROP INDEX ix_pending_set_aside")
        connection.exec_driver_sql("DROP TABLE deferred")
        connection.exec_driver_sql("ALTER TABLE pending DROP COLUMN priority")
        command.stamp(config, "0001")
        upgrade(config, "0002")

    monkeypatch.setattr(command, "upgrade", from_the_first_schema)
    with any_workspace.database.write() as connection:
        migrate.take_a_step(connection)
        queue = pending.backlog(connection, "default")
    assert (queue.waiting, queue.backfill) == (5, 3)


def test_a_trickle_of_live_traffic_does_not_starve_a_backfill(workspace):
    workspace.settings = load_settings(worker={"batch_size": 4})
    fit(workspace)
    store(workspace, usual(8, time=LAST_WEEK))
    for seed in (1, 2):
        store(workspace, usual(1, seed))
        assert assessing.score_in_turn(workspace) == 5


def test_finding_live_traces_takes_as_many_steps_behind_a_long_backfill(workspace):
    def steps_behind(count, app):
        store(workspace, usual(count, time=LAST_WEEK), app)
        store(workspace, usual(3, seed=1), app)
        steps, now = [], datetime.now(UTC)
        with workspace.database.write() as connection:
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
            assert pending.since(connection, app, ["live"])
            assert len(pending.claim(connection, app, 256, now, now)) == 3
            connection.connection.set_progress_handler(None, 1)
        return len(steps)

    assert steps_behind(2_000, "long") < 1.1 * steps_behind(10, "short")


def test_words_of_reasoning_are_totalled_in_any_script(workspace):
    fit(workspace)
    store(workspace, usual(1, reasoning="先把两个数加起来看看" * 22))
    assessing.score_pending(workspace)
    assert status(workspace).apps[0].ever["reasoning_words"] == 220


def test_another_embedder_is_refused(workspace):
    made = fit(workspace)
    other = replace(made, fitted=replace(made.fitted, fingerprint="another"))
    with pytest.raises(InputError, match="fit a new baseline"):
        assessing.assess(workspace, "default", usual(1), baseline=other)


def test_old_scores_keep_their_baseline(any_workspace):
    for seed in (1, 2):
        fit(any_workspace)
        store(any_workspace, usual(1, seed))
        assessing.score_pending(any_workspace)
    assert [stored.scored.assessment.baseline for stored in stream(any_workspace)] == [1, 2]


def test_a_sample_of_a_period_is_repeatable_and_spread_over_it(any_workspace):
    fit(any_workspace)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    store(
        any_workspace,
        [replace(t, time=start + timedelta(days=n)) for n, t in enumerate(usual(100))],
    )
    assessing.score_pending(any_workspace)
    with any_workspace.database.read() as connection:
        first, second = (
            [s.position for s in assessments.scored(connection, "default", Period(), 30)]
            for _ in "12"
        )
    assert first == second == sorted(first)
    assert (len(first), 8 <= sum(position <= 50 for position in first) <= 22) == (30, True)


def test_an_app_warms_up_once(any_workspace):
    any_workspace.settings = load_settings(baseline={"warm_up": 100})
    warm_up = WarmUp()
    store(any_workspace, usual(60))
    assert warm_up(any_workspace) == 0
    assert status(any_workspace).apps[0].state == "warming up, 60 of 100"

    store(any_workspace, usual(60, seed=1))
    assert warm_up(any_workspace) == 1
    assert baselines.active_baseline(any_workspace, "default").provisional
    assert assessing.score_pending(any_workspace) == 120

    store(any_workspace, usual(200, seed=2))
    assert warm_up(any_workspace) == 0
