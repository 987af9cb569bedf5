"""A near topic is found by its crowd, and repeats, bursts and chance are no crowd."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.stats import betabinom

from oodguard import Trace
from oodguard._admin.retention import Retention
from oodguard._drift.monitors.crowding import CrowdingMonitor, rarities
from oodguard._drift.monitors.sketches import Sketcher, distances
from oodguard._drift.store import monitor_states
from tests import seams, traffic
from tests.conftest import shared_rows
from tests.drift.monitors import synthetic as s
from tests.review.support import arrive


def feed(stream, state=None, usual=None, rarity=20.0):
    monitor, count = CrowdingMonitor(usual or s.usual(600)), len(stream)
    state = {} if state is None else state
    return monitor.update(state, stream, np.ones(count, bool), np.full(count, rarity))


def topic(count, every, rows=slice(None)):
    stream = s.calls(count)
    return s.changed(stream, np.arange(count)[rows][::every], s.near_topic)


def test_a_tenth_is_found_within_400_calls_and_a_fiftieth_never():
    (up,) = feed(topic(2_000, 10, slice(1_000, None)))
    assert abs(up.onset_row - 1_000) <= 50
    assert up.row <= 1_400
    assert feed(topic(4_000, 50)) == []


def test_a_prompt_that_is_sent_again_with_small_changes_is_no_crowd():
    def resent(stream, where):
        column = stream.columns.whole[s.SKETCH]
        column[where, 1:] = column[0, 1:]

    assert feed(s.changed(s.calls(2_000), slice(None, None, 3), resent)) == []


def test_one_clients_burst_is_no_crowd():
    assert feed(topic(2_000, 1, slice(1_010, 1_070))) == []


def test_a_crowd_that_comes_back_must_be_larger():
    state = {}
    nights = [topic(2_000, every, slice(1_000)) for every in (15, 15, 8)]
    assert [len(feed(night, state)) for night in nights] == [2, 0, 2]


def test_the_chances_are_scipys():
    tails = betabinom.pmf(np.arange(401), 400, 2, 599)[::-1].cumsum()[::-1]
    assert rarities(600, 2, 400)[:60] == pytest.approx(-np.log(tails[:60]), abs=1e-6)


def test_usual_traffic_in_tight_topics_raises_it_less_often_than_promised(monkeypatch):
    monkeypatch.setattr("oodguard._drift.monitors.crowding._LEAST_CROWD", 0)
    rng, rarity, raised = np.random.default_rng(0), 9.0, 0
    topics = s.sketches(100, rng)

    def drawn(count):
        stream = s.calls(count)
        like = topics[rng.integers(len(topics), size=count)]
        stream.columns.whole[s.SKETCH][:] = s.sketches(count, rng, like)
        return stream

    for _ in range(10):
        found = feed(drawn(2_000), usual=s.as_usual(drawn(600)), rarity=rarity)
        raised += sum(each.onset_row is not None for each in found)
    assert raised <= 10 * 2_000 * np.exp(-rarity)


def test_sketches_differ_in_as_many_bits_as_their_angle_says():
    vectors = np.random.default_rng(0).normal(size=(50, 96)).astype(np.float32)
    vectors[:, 0] *= 8
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    sketcher = Sketcher(np.zeros((1, 96), np.float32))
    made = sketcher.sketch(vectors)
    angles = np.arccos((vectors @ vectors.T).clip(-1, 1)) / np.pi
    assert np.abs(distances(made, made) / 256 - angles).max() < 0.12
    assert (sketcher.sketch(vectors[7:8]) == made[7]).all()
    assert not sketcher.sketch([np.zeros(96, np.float32), np.ones(3, np.float32)]).any()


@pytest.mark.usefixtures("hashed_words")
@pytest.mark.parametrize("by", ["forget", "retention"])
def test_the_sketches_go_with_their_traces(workspace, run, by):
    def remembered():
        with workspace.database.read() as connection:
            state = json.dumps(monitor_states.engine_state(connection, "default"))
        return '"window": ""' not in state[state.index('"crowding"') :].partition("}")[0]

    arrive(workspace, traffic.usual(30, user="ana", time=datetime.now(UTC)))
    seams.monitor(workspace)
    assert remembered()
    if by == "forget":
        run("forget", "--user", "ana", "--yes")
    else:
        seams.configure(workspace, privacy={"retention_days": 14})
        assert Retention()(workspace, datetime.now(UTC) + timedelta(days=15))
    assert not remembered()


@pytest.mark.slow
def test_backtest_names_an_unseen_intent(run, tmp_path):
    rows = [row for row in shared_rows("clinc150") if not row["ood"]]
    rows = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))]
    new, usual = (
        [Trace(prompt=row["prompt"]) for row in rows if (row["label"] == "vaccines") == unseen]
        for unseen in (True, False)
    )
    live, start = usual[600:1_100], datetime(2026, 1, 5, tzinfo=UTC)
    live[100::10] = new[:40]
    live = [replace(t, time=start + n * timedelta(seconds=3)) for n, t in enumerate(live)]
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", usual[:600]))
    found = run("backtest", traffic.write_log(tmp_path / "live.jsonl", live), "--json")
    assert "input_drift" in found.out
    assert "on one topic that the baseline lacks" in found.out
