"""Rows of which a few fill a batch or a sample. The bounds are lowered where they can be."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import oodguard
from oodguard._core import batches
from oodguard._drift import sampling as window_sampling
from oodguard._ingest.store import pending
from tests import seams, traffic

pytestmark = pytest.mark.usefixtures("hashed_words")

START = datetime(2026, 3, 2, tzinfo=UTC)


def large(count, seed=0, size=8_000):
    """In sessions of two calls. Each session's system prompt is its own."""
    return [
        replace(
            call,
            system=f"Customer {seed}{number // 2}. " + "Be kind. " * (size // 9),
            session=f"{seed} {number // 2}",
            time=START + timedelta(hours=seed, seconds=number),
        )
        for number, call in enumerate(traffic.usual(count, seed))
    ]


@pytest.fixture
def small_samples(monkeypatch):
    for module in (batches, window_sampling):
        monkeypatch.setattr(module, "SAMPLE_BYTES", 300_000)


def test_too_much_text_is_sampled_down_and_the_promise_follows(
    any_workspace, run, tmp_path, monkeypatch
):
    monkeypatch.setenv("OODGUARD_BASELINE__MAX_MEGABYTES", "1")
    calls = large(200, size=20_000)
    fitted = run("baseline", "fit", traffic.write_log(tmp_path / "log.jsonl", calls), "--json")
    members = [*seams.members(any_workspace)]
    said = " ".join(fitted.err.split())
    assert f"Kept a random {len(members)} of 200 traces" in said
    assert "This baseline is small" in said
    assert fitted.json["flag_rate"] > 0.02
    assert 80 < len(members) <= 100
    assert members == [call for call in calls if call.session in {m.session for m in members}]
    assert run("baseline", "fit", "--refit").code == 0
    assert [*seams.members(any_workspace)] == members


def test_a_repeated_text_costs_a_baseline_its_size_once(tmp_path, monkeypatch):
    monkeypatch.setenv("OODGUARD_BASELINE__MAX_MEGABYTES", "1")
    rules = " ".join(call.prompt for call in traffic.usual(2_000, seed=7))
    rows = ({"prompt": call.prompt, "system": f"{rules}\n"} for call in traffic.usual(60))
    with pytest.warns(UserWarning, match="is small"):
        baseline = oodguard.Baseline.fit(rows)
    baseline.save(path := tmp_path / "baseline")
    assert len(oodguard.Baseline.load(path)) == 60
    assert path.stat().st_size < 5 * len(rules)


def test_large_calls_are_claimed_a_few_at_a_time_and_all_are_scored(any_workspace, run, tmp_path):
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", traffic.usual(40)))
    rules = "Be kind. " * (batches.BATCH_BYTES // 9 // 10)
    traffic.store(any_workspace, traffic.usual(25, seed=1, system=rules))
    now = datetime.now(UTC)
    with any_workspace.database.write() as connection:
        claims = pending.claim(connection, "default", 256, now, now)
        pending.release(connection, claims)
    assert len(claims) == 10
    assert seams.score(any_workspace) == 25
    while seams.monitor(any_workspace):
        pass
    run("baseline", "fit", "--refit")
    assert run("rescore", "--json").json["rescored"] == 25


@pytest.mark.usefixtures("small_samples")
def test_a_window_that_is_too_large_is_tested_by_a_sample(workspace, run, tmp_path):
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", large(100, size=100)))
    traffic.store(workspace, calls := large(200, seed=1))
    seams.score(workspace)
    for arguments in ([traffic.write_log(tmp_path / "log.jsonl", calls)], []):
        notes = " ".join(run("drift", *arguments, "--json").json["notes"])
        assert 30 <= int(re.search(r"Tested a random (\d+) of 200", notes)[1]) < 60


@pytest.mark.usefixtures("small_samples")
def test_an_incident_counts_all_its_calls_though_few_can_be_held(workspace, run, tmp_path):
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", large(200, size=4_000)))
    calls = [*large(40, 1, 4_000), *(replace(c, reasoning="Sum.") for c in large(200, 2, 4_000))]
    (replayed,) = run("backtest", traffic.write_log(tmp_path / "log", calls), "--json").json[
        "incidents"
    ]
    traffic.store(workspace, calls)
    seams.score(workspace)
    while seams.monitor(workspace):
        pass
    (live,) = (each for each in seams.incidents(workspace) if each.onset_row)
    assert replayed["kind"] == live.kind == "reasoning_collapse"
    assert "200 of 200" in live.evidence.size
    assert "200 of 200" in str(replayed)
