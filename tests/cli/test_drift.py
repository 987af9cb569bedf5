"""The drift command."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests import traffic

MARCH, APRIL = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC)


def shouted(count, **fields):
    traces = traffic.usual(count, seed=2, **fields)
    return [replace(t, prompt=f"[red]\x1b[2J {t.prompt.upper()}") for t in traces]


@pytest.fixture
def log(workspace, tmp_path):
    traffic.fit(workspace)
    return lambda traces: traffic.write_log(tmp_path / "today.jsonl", traces)


def test_a_quiet_file_exits_with_0_and_the_same_json_each_time(run, log):
    path = log(traffic.usual(30))
    done = run("drift", path, "--json", "--level", "0.02")
    assert (done.code, done.json["verdict"], done.json["clusters"]) == (0, "stable", [])
    assert (done.json["level"], done.json["baseline"], done.json["rows"]) == (0.02, 1, 30)
    assert done.json["p_value"] == min(test["p_value"] or 1 for test in done.json["tests"])
    assert run("drift", path, "--json", "--level", "0.02").out == done.out


def test_drift_exits_with_1_leads_with_the_verdict_and_keeps_text_as_text(run, log):
    done = run("drift", log(shouted(30)))
    assert done.code == 1
    assert done.out.startswith("DRIFT in the prompts")
    assert "[red]" in done.out
    assert "\x1b" not in done.out


def test_two_rows_exit_with_3(run, log):
    done = run("drift", log(traffic.usual(2)))
    assert (done.code, done.out.startswith("TOO LITTLE DATA")) == (3, True)


def test_a_period_chooses_among_the_rows_of_a_file(run, log):
    path = log(traffic.usual(30, time=MARCH) + shouted(30, time=APRIL))
    done = run("drift", path, "--until", "2026-04-01", "--json")
    assert (done.code, done.json["rows"]) == (0, 30)
    undated = run("drift", log(traffic.usual(3)), "--since", "7d")
    assert (undated.code, "without a time" in undated.err) == (2, True)


def test_stored_traffic_is_tested_without_a_worker(run, any_workspace):
    traffic.fit(any_workspace)
    assert run("drift").code == 3
    traffic.store(any_workspace, traffic.usual(30, time=MARCH) + shouted(25, time=APRIL))
    latest = run("drift", "--json")
    assert (latest.code, latest.json["rows"]) == (1, 25)
    earlier = run("drift", "--since", "2026-02-01", "--until", "2026-03-02", "--json")
    assert (earlier.code, earlier.json["rows"]) == (0, 30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no baseline yet"),
        (["--level", "5"], "level"),
        (["--level", "1e-9"], "level"),
        (["--since", "1d", "--until", "2d"], "before --until"),
        (["--map", "prompt=q"], "Name the file"),
    ],
)
def test_unusable_input_exits_with_2(run, arguments, message):
    done = run("drift", *arguments)
    assert (done.code, message in done.err) == (2, True)


def test_a_row_dated_years_ahead_does_not_move_the_window(run, any_workspace, tmp_path):
    traffic.fit(any_workspace)
    stray = traffic.usual(1, 5, time=datetime.now(UTC) + timedelta(days=3_650))
    path = traffic.write_log(tmp_path / "log.jsonl", shouted(25, time=APRIL) + stray)
    assert "dated in the future" in run("ingest", path, "--no-score").err
    done = run("drift", "--json")
    assert (done.code, done.json["rows"]) == (1, 26)
