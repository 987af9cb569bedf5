import subprocess
import sys

import pytest

from oodguard import Trace
from tests.traffic import ODD, fit, store, usual, write_log


@pytest.fixture
def last_week(tmp_path):
    return write_log(tmp_path / "last_week.jsonl", usual(120))


@pytest.fixture
def today(tmp_path):
    return write_log(tmp_path / "today.jsonl", [*usual(3, seed=1), Trace(prompt=ODD)])


def test_the_main_job(run, last_week, today):
    assert run("baseline", "fit", last_week, "--json").json["version"] == 1
    scored = run("score", today, "--json")
    assert scored.code == 0
    assert [(row["id"], row["flagged"]) for row in scored.json_lines] == [
        ("1-0", False),
        ("1-1", False),
        ("1-2", False),
        ("4", True),
    ]
    odd = scored.json_lines[-1]
    assert " ".join(odd) == (
        "id baseline score p_value flagged suspicion suspicion_reasons risk axes reasons shift "
        "neighbors"
    )
    assert list(odd["axes"]) == [
        "task",
        "length",
        "format",
        "reasoning",
        "probe",
        "tools",
        "retrieval",
    ]
    assert run("status", "--json").json["apps"][0]["traces"] == 0

    readable = run("score", today, "--flagged").out
    assert odd["reasons"][0]["message"] in readable
    assert "Flagged 1 of 4" in readable
    assert "1-0" not in readable


def test_a_prompt_cannot_drive_the_terminal(run, workspace, tmp_path):
    fit(workspace)
    log = write_log(tmp_path / "odd.jsonl", [Trace(prompt="\x1b[2J[red]hi[/red] :smile:")])
    printed = run("score", log).out
    assert "\x1b" not in printed
    assert "[red]hi[/red] :smile:" in printed


def test_versions_can_be_listed_and_chosen(run, last_week):
    def active():
        return [each["active"] for each in run("baseline", "list", "--json").json]

    run("baseline", "fit", last_week)
    run("baseline", "fit", last_week, "--candidate")
    assert active() == [True, False]
    run("baseline", "use", 2)
    assert active() == [False, True]
    assert "has baselines 1 to 2, but no 7" in run("baseline", "use", 7).err


def test_junk_is_shown_and_can_be_excluded(run, tmp_path):
    run("baseline", "fit", write_log(tmp_path / "log.jsonl", [*usual(120), Trace(prompt=ODD)]))
    shown = run("baseline", "show", "--json").json
    assert sum(topic["share"] for topic in shown["topics"]) == pytest.approx(1, abs=0.01)
    assert shown["oddest"][0]["prompt"] == ODD
    assert "Oddest members" in run("baseline", "show").out

    refit = run("baseline", "fit", "--exclude", shown["oddest"][0]["id"], "--json").json
    assert refit["size"] == shown["size"] - 1
    assert ODD not in [odd["prompt"] for odd in run("baseline", "show", "--json").json["oddest"]]


def test_a_baseline_can_come_from_stored_traffic(run, workspace):
    store(workspace, usual(100))
    assert "has no traffic stored until" in run("baseline", "fit", "--until", "7d").err
    assert run("baseline", "fit", "--since", "7d", "--json").json["size"] == 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "any.jsonl"], "oodguard baseline fit FILE"),
        (["baseline", "fit", "absent.jsonl"], "absent.jsonl"),
        (["baseline", "fit", "--since", "tuesday"], "is not a time"),
        (["baseline", "fit", "--flag-rate", "5"], "flag_rate"),
        (["status", "--app", "absent"], "There is no app 'absent'"),
        (["status", "--app", "<b>"], "cannot name an app"),
    ],
)
def test_a_mistake_exits_with_2_and_says_why(run, arguments, message):
    failed = run(*arguments)
    assert (failed.code, failed.out) == (2, "")
    assert message in failed.err


def test_help_loads_nothing_heavy():
    script = "import sys, oodguard._cli.main; print({'numpy', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
