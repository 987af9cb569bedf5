"""What a sample left out is read apart, and can only add what the sample did not show."""

import random
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from oodguard._drift import monitoring
from oodguard._drift.store import monitor_states
from oodguard._drift.watching import run_monitors
from oodguard._ingest.store import pending, traces
from oodguard._scoring import assessing, baselines
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.pace import Pace
from tests import seams, traffic
from tests.drift.support import collapsed, news, quiet, work
from tests.scoring.hashed import HASHED

pytestmark = pytest.mark.usefixtures("channels", "hashed_words")


@pytest.fixture(scope="module")
def sums():
    return fit_baseline(quiet(400, seed=99), HASHED)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(monitoring, "_BATCH", 100)


def arrive(workspace, calls, ago=timedelta(minutes=2), apart=timedelta(seconds=0.1)):
    """On time, ending so long ago. Returns their keys."""
    end = datetime.now(UTC) - ago
    timed = [replace(t, time=end - apart * (len(calls) - n)) for n, t in enumerate(calls)]
    with workspace.database.read() as connection:
        last = connection.scalar(sa.select(sa.func.max(traces.table.c.key))) or 0
    traffic.store(workspace, timed)
    seams.received_on_time(workspace)
    return range(last + 1, last + 1 + len(calls))


def watch_a_sample(workspace, left_out):
    with workspace.database.write() as connection:
        pending.defer(connection, [*left_out])
    while assessing.score_batch(workspace, "default", priorities=["live"]):
        pass
    while run_monitors(workspace):
        pass
    return seams.incidents(workspace)


def odd(keys):
    return keys[1::2]


def test_a_change_that_is_over_is_not_told_again(any_workspace, sums):
    baselines.save(any_workspace, "default", sums, "sums")
    keys = arrive(any_workspace, quiet(21) + collapsed(60) + quiet(320, seed=3))
    (ended,) = watch_a_sample(any_workspace, odd(keys))
    assert (ended.severity, ended.resolution) == ("page", "recovered")
    told = news(any_workspace)

    (same,) = work(any_workspace)
    assert same.onset <= ended.onset
    assert replace(same, onset=ended.onset, onset_row=ended.onset_row) == ended
    assert news(any_workspace) == told


def test_sound_calls_from_before_do_not_end_an_incident(workspace, sums):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, quiet(250) + collapsed(20))
    (firing,) = watch_a_sample(workspace, keys[5:250])
    assert work(workspace) == [firing]
    assert (firing.severity, firing.resolved_at) == ("page", None)


def test_an_onset_that_was_skipped_is_found_later(workspace, sums):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, quiet(20) + collapsed(60), apart=timedelta(seconds=1))
    (firing,) = watch_a_sample(workspace, keys[:60])
    (dated,) = work(workspace)
    assert (firing.onset - dated.onset).total_seconds() == pytest.approx(40, abs=2)
    assert (dated.resolved_at, len(news(workspace))) == (None, 1)


@pytest.mark.parametrize("after", [0, 220])
def test_a_fault_that_only_they_show_is_a_ticket(workspace, sums, after):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, quiet(20) + collapsed(25) + quiet(after + 10, seed=3))
    assert watch_a_sample(workspace, keys[10:-10]) == []
    (found,) = work(workspace)
    assert (found.kind, found.severity) == ("reasoning_collapse", "ticket")
    assert bool(found.resolved_at) == bool(after)

    assert any(each.severity == "page" for each in work(workspace, collapsed(25, seed=4)))
    assert sum(not each.resolved_at for each in seams.incidents(workspace)) == 1


def rated(count, seed, mean):
    rng = random.Random(seed)
    return [replace(t, scores={"help": rng.gauss(mean, 0.1)}) for t in quiet(count, seed)]


def test_their_scores_do_not_open_an_incident_again(workspace, sums):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, rated(300, 1, 0.8) + rated(200, 2, 0.2) + rated(300, 3, 0.8))
    (ended,) = watch_a_sample(workspace, odd(keys[300:500]))
    assert (ended.kind, ended.resolution) == ("score_drift", "recovered")
    assert [each.id for each in work(workspace)] == [ended.id]


def test_their_scores_from_before_do_not_end_an_incident(workspace, sums):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, rated(400, 1, 0.8) + rated(60, 2, 0.2))
    (firing,) = watch_a_sample(workspace, keys[150:400])
    assert [(each.id, each.resolved_at) for each in work(workspace)] == [(firing.id, None)]


def test_feedback_that_follows_a_burst_counts_though_its_traces_were_deferred(workspace, sums):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, calls := quiet(160))
    watch_a_sample(workspace, keys[5:-5])
    assert work(workspace) == []
    seams.send_feedback(workspace, [each.id for each in calls[:100]], correct=True)
    seams.send_feedback(workspace, [each.id for each in calls[100:]], correct=False)
    assert [(each.kind, each.severity) for each in work(workspace)] == [("wrong_answers", "page")]


def test_sessions_that_are_cut_in_two_open_nothing(workspace):
    def chats(count, seed):
        firsts = [replace(t, session=f"{seed} {t.id}") for t in quiet(count, seed)]
        seconds = [
            replace(first, id=t.id, prompt=f"Thanks! And if it were {n}? Why is that, {t.answer}?")
            for n, (first, t) in enumerate(zip(firsts, quiet(count, seed + 1), strict=True))
        ]
        return firsts + seconds

    baselines.save(workspace, "default", fit_baseline(chats(250, 90), HASHED), "chats")
    keys = arrive(workspace, chats(400, 1))
    # Half of the sessions leave the sample after their first turn, and half join it.
    assert watch_a_sample(workspace, [*keys[:200], *keys[600:]]) == []
    assert work(workspace) == []


def test_a_stretch_that_the_sample_skipped_is_no_usual_pause(workspace, sums):
    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, quiet(60), apart=timedelta(seconds=10))
    watch_a_sample(workspace, keys[5:55])
    with workspace.database.read() as connection:
        assert "pauses" not in monitor_states.progress(connection, "default").arrivals


def test_every_screen_gives_the_share_until_all_is_scored(workspace, sums, run):
    def seen():
        (app,) = run("status", "--json").json["apps"]
        metrics = seams.api_client(workspace).get("/metrics").text
        assert f'oodguard_scored_ratio{{app="default"}} {float(app["scored_share"])}' in metrics
        spots = [each for each in seams.status(workspace).blind_spots if each.reason == "backlog"]
        return app["scored_share"], app["deferred"], [each.severity for each in spots]

    baselines.save(workspace, "default", sums, "sums")
    keys = arrive(workspace, quiet(40))
    watch_a_sample(workspace, keys[10:])
    assert seen() == (0.25, 30, ["ticket", "note"])
    said = " ".join(run("status").out.split())
    assert "25% of the latest live traces, as a random sample" in said
    assert "40 traces, 10 scored, " in said
    assert "live traffic goes ahead of 30 of them" in said
    seams.monitor(workspace, datetime.now(UTC) + timedelta(minutes=20))
    assert news(workspace)[-1].summary.endswith("25% of the latest are scored")
    work(workspace)
    assert seen() == (1, 0, [])


def test_a_worker_samples_a_flood_and_keeps_all_of_a_quiet_app(workspace, sums):
    def scored():
        return {app.app: app.ever["scored"] for app in seams.status(workspace).apps}

    for app in ("default", "quiet"):
        baselines.save(workspace, app, sums, "sums")
    traffic.store(workspace, quiet(8), "quiet")
    arrive(workspace, quiet(100))
    # As if it had long been scoring ten a second, so that each app's turn is of ten.
    paces = defaultdict(lambda: Pace(traces=1e7, seconds=1e6))
    assessing.score_in_turn(workspace, paces=paces)
    assert scored() == {"default": 10, "quiet": 8}
    assert [app.backlog.deferred for app in seams.status(workspace).apps] == [70, 0]
    while assessing.score_in_turn(workspace, paces=paces):
        pass
    assert scored() == {"default": 100, "quiet": 8}
