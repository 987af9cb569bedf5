"""What holds for every command."""

import os
import subprocess
import sys

import pytest

from oodguard._cli.main import main
from tests import seams, traffic


@pytest.mark.parametrize(
    ("error", "code", "traceback"),
    [(ZeroDivisionError, 2, True), (EOFError, 2, False), (KeyboardInterrupt, 130, False)],
)
def test_a_command_that_is_cut_short_is_no_finding(monkeypatch, capsys, error, code, traceback):
    def fail(*_):
        raise error

    monkeypatch.setattr("oodguard._drift.comparison.stored_window", fail)
    with pytest.raises(SystemExit) as stop:
        main(["drift"])
    assert (stop.value.code, "Traceback" in capsys.readouterr().err) == (code, traceback)


@pytest.mark.parametrize("line", ["export --since 1d --until 2d", "activity --until 2d --since 1d"])
def test_a_period_that_ends_before_it_starts_is_refused(run, line):
    result = run(*line.split())
    assert (result.code, result.err) == (2, "Error: --since must be before --until.\n")


@pytest.mark.parametrize(
    "group", ["account", "alert", "baseline", "deploy", "incident", "rejected", "risk", "token"]
)
def test_a_list_is_one_json_array(run, group):
    assert run(group, "list", "--json").json == []


@pytest.mark.parametrize("line", ["baseline show", "baseline use", "alert list --limit"])
def test_a_number_too_large_for_the_database_is_an_ordinary_error(run, any_workspace, line):
    result = run(*line.split(), 10**30)
    assert (result.code, "Traceback" in result.err) == (2, False)


def test_status_does_not_call_an_unchecked_call_dropped(run, workspace):
    traffic.store(workspace, traffic.usual(1))
    seams.report_drops(workspace, "unchecked_timeout", 3)
    shown = run("status").out
    assert ("Unchecked" in shown, "Dropped" in shown) == (True, False)


def test_a_mistyped_app_does_not_read_as_no_incidents(run, workspace):
    traffic.store(workspace, traffic.usual(1))
    result = run("incident", "list", "--app", "defualt")
    assert (result.code, "among: default" in result.err) == (2, True)


@pytest.mark.parametrize("arguments", [["--help"], ["ingest", "質問.jsonl"]], ids=["out", "err"])
def test_redirected_output_is_utf8_under_a_code_page(arguments):
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-m", "oodguard", *arguments], env=env, capture_output=True
    )
    said = (done.stdout + done.stderr).decode()
    assert "Traceback" not in said
    assert ("質問" if done.returncode else "╭") in said
