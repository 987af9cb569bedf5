"""Each exit code that the manual states, provoked. Scripts and CI gates branch on these."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from oodguard import Trace
from tests import traffic

OODGUARD = [sys.executable, "-m", "oodguard"]
SETTINGS = """\
[targets.adder]
type = "python"
function = "tests.promises.model:answer"

[targets.capped]
type = "python"
function = "tests.promises.model:answer"
daily_calls = 1

[targets.unanswering]
type = "python"
function = "tests.promises.model:fail"
"""
AUDIT = "--kinds none --target"


@pytest.fixture
def exit_code(run, fitted_home, tmp_path, monkeypatch):
    """Of a command line, or of the last of several, run among small logs."""
    monkeypatch.chdir(tmp_path)
    (fitted_home / "oodguard.toml").write_text(SETTINGS)
    usual = traffic.usual(40, seed=2)
    for name, traces in {
        "usual": usual,
        "short": usual[:2],
        "changed": [Trace(prompt=f"Why is planet {n} so cold in winter?") for n in range(20)],
        "cases": [Trace(prompt=t.prompt, expected=t.answer) for t in usual[:20]],
        "failing": [Trace(prompt=t.prompt, expected="1000") for t in usual[:20]],
    }.items():
        traffic.write_log(Path(f"{name}.jsonl"), traces)
    Path("no_prompts.jsonl").write_text('{"answer": "7"}\n')

    def exit_code(lines):
        *before, last = (run(*line.split()) for line in lines.split(";"))
        assert [each.code for each in before] == [0] * len(before)
        return last.code

    return exit_code


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ("--version", 0),
        ("no-such-command", 2),
        ("status --no-such-flag", 2),
        ("incident show 99", 2),
        ("score changed.jsonl", 0),
        ("score absent.jsonl", 2),
        ("ingest short.jsonl", 0),
        ("ingest no_prompts.jsonl", 2),
        ("ingest short.jsonl absent.jsonl", 2),
        ("drift usual.jsonl", 0),
        ("drift changed.jsonl", 1),
        ("drift absent.jsonl", 2),
        ("drift short.jsonl", 3),
        ("backtest usual.jsonl", 0),
        ("backtest changed.jsonl", 1),
        ("backtest absent.jsonl", 2),
        ("backtest short.jsonl", 3),
        ("drill --fault failures", 0),
        ("drill changed.jsonl --fault new_topic", 1),
        ("drill absent.jsonl", 2),
        ("drill short.jsonl", 3),
        (f"audit cases.jsonl {AUDIT} adder", 0),
        (f"audit failing.jsonl {AUDIT} adder", 1),
        (f"audit cases.jsonl {AUDIT} absent", 2),
        (f"audit cases.jsonl {AUDIT} adder --min-accuracy 0.95", 3),
        (f"audit cases.jsonl {AUDIT} unanswering", 3),
        ("probe short.jsonl --target adder", 0),
        ("probe short.jsonl --target capped", 0),
        ("probe short.jsonl --target absent", 2),
        ("probe --target adder", 2),
        ("ingest short.jsonl; worker --once; doctor", 0),
        ("doctor --no-such-flag", 2),
        ("doctor", 3),
        ("ingest changed.jsonl; worker --once; report", 0),
        ("ingest short.jsonl; advise", 0),
        ("ingest short.jsonl; dataset regression out.jsonl", 2),
    ],
)
def test_a_command_ends_as_the_manual_says(exit_code, lines, code):
    assert exit_code(lines) == code


def test_doctor_ends_with_1_for_a_problem(run, home):
    home.mkdir()
    (home / "oodguard.toml").write_text("[baseline\n")
    assert run("doctor").code == 1


@pytest.mark.parametrize("line", ["lab --suite", "status", "status --json", "--help"])
def test_a_closed_pipe_ends_a_command_quietly_with_141(line):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*OODGUARD, *line.split()]
    ended = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_ctrl_c_ends_a_command_with_130(tmp_path):
    os.mkfifo(log := tmp_path / "log.jsonl")
    with (
        subprocess.Popen([*OODGUARD, "ingest", log], preexec_fn=_heed_ctrl_c) as command,
        log.open("w"),  # This returns once the command has begun to read.
    ):
        command.send_signal(signal.SIGINT)
        # Python misses a signal that comes just before it blocks in a read. A person presses again.
        with suppress(subprocess.TimeoutExpired):
            command.wait(20)
        command.send_signal(signal.SIGINT)
        assert command.wait(120) == 130


def _heed_ctrl_c():
    """A test run in the background ignores it, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
