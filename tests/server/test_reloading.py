"""Real processes, whose `oodguard.toml` changes and which get real signals."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from tests import seams
from tests.processes import Api, Port, wait_for
from tests.server.worker.test_serve import alive, started

pytestmark = pytest.mark.slow

EMAIL = "ana@example.com"
REDACTING = '[privacy]\nredact = ["email"]\n'


def source(name, path):
    return f'[connectors.{name}]\ntype = "follow"\npath = "{path}"\napp = "{name}"\n'


def problems(workspace):
    return [
        spot.message for spot in seams.status(workspace).blind_spots if spot.reason == "settings"
    ]


def test_every_part_of_serve_follows_the_file_and_outlasts_a_wrong_one(
    workspace, home, tmp_path, run
):
    path, first, second = home / "oodguard.toml", tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    path.write_text(source("a", first))

    def swap(text):
        (home / "new").write_text(text)
        (home / "new").replace(path)

    def logged(file, app):
        """What is stored of a line that is added to a followed file."""
        before = len(seams.stored(workspace, app))
        with file.open("a") as lines:
            print(json.dumps({"prompt": f"{before}: I am {EMAIL}"}), file=lines)
        return wait_for(lambda: seams.stored(workspace, app)[before:], "the line")[0].prompt

    def posted():
        client.post("/v1/ingest", json=[{"prompt": f"I am {EMAIL}"}]).raise_for_status()
        return seams.stored(workspace)[-1].prompt

    with ExitStack() as stack:
        server = stack.enter_context(Api(tmp_path / "log", Port(), serve=True))
        client = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False, timeout=60))
        wait_for(lambda: "The dashboard is at" in server.output, "the dashboard")
        dashboard = server.output.partition("The dashboard is at ")[2].split()[0]
        assert client.get(dashboard).status_code == 200
        assert EMAIL in posted()
        assert EMAIL in logged(first, "a")

        both = f'public_url = "https://ops.example"\n{source("a", first)}{source("b", second)}'
        swap(f"{both}[server]\nmax_body_bytes = 2000\n{REDACTING}")
        assert EMAIL not in logged(second, "b")
        assert EMAIL not in logged(first, "a")
        wait_for(lambda: EMAIL not in posted(), "the API to redact")
        assert client.post("/v1/ingest", json=[{"prompt": "x" * 2000}]).status_code == 413
        assert client.get("/healthz", headers={"host": "ops.example"}).status_code == 200
        wait_for(lambda: client.get(dashboard).status_code == 401, "the gate to ask for a login")

        path.write_text(both)  # Valid, and what a save that stopped would leave.
        wait_for(lambda: 'reason="settings"' in client.get("/metrics").text, "the metric")
        assert "has lost privacy.redact" in run("status").out

        os.kill(started(server, "worker")[0], signal.SIGKILL)
        wait_for(lambda: len(started(server, "worker")) == 2, "a new worker")
        assert EMAIL not in logged(first, "a") + posted()
        assert server.output.count("has lost privacy.redact") == 1

        os.kill(server.pid, signal.SIGHUP)
        wait_for(lambda: EMAIL in posted() and not problems(workspace), "each part to take it")
        assert EMAIL in logged(first, "a")
        assert len(started(server, r"\w+")) == 4
    # The supervisor was killed, and no part may outlive it.
    wait_for(lambda: not any(map(alive, started(server, r"\w+"))), "the parts to stop")
    assert "Traceback" not in server.output


IN_A_TERMINAL = """
import os, signal, sys
os.login_tty(os.open(sys.argv[1], os.O_RDWR))
os.dup2(log := os.open(sys.argv[2], os.O_WRONLY | os.O_CREAT), 2)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[3]))
os.execv(sys.executable, [sys.executable, "-m", "oodguard", "worker"])
"""


@pytest.fixture
def in_a_terminal(workspace, tmp_path):
    """Starts a worker, and gives it with its terminal and a reader of its log."""
    log, (master, slave) = tmp_path / "log", pty.openpty()
    log.touch()
    with ExitStack() as stack:
        stack.callback(os.close, slave)
        terminal = stack.enter_context(os.fdopen(master))

        def start(on_sighup):
            command = [sys.executable, "-c", IN_A_TERMINAL, os.ttyname(slave), log, on_sighup]
            worker = stack.enter_context(subprocess.Popen(command))
            stack.callback(worker.kill)
            wait_for(lambda: "The worker is running" in log.read_text(), "the worker")
            return worker, terminal, log.read_text

        yield start


def test_a_worker_reloads_on_sighup_and_ends_with_its_terminal(
    workspace, home, tmp_path, run, in_a_terminal
):
    path, lines = home / "oodguard.toml", tmp_path / "calls.jsonl"
    lines.write_text('{"prompt": "hi"}\n')
    for name, text in {"v1": "", "v2": source("a", lines) + "[server]\nport = 9\n"}.items():
        (home / name).mkdir()
        (home / name / path.name).write_text(text + "[report]\nenabled = false\n" * (not text))
    (home / "..data").symlink_to("v1")
    path.symlink_to("..data/oodguard.toml")
    worker, terminal, log = in_a_terminal("SIG_DFL")

    (home / "..new").symlink_to("v2")
    (home / "..new").replace(home / "..data")
    wait_for(lambda: seams.stored(workspace, "a"), "the new source")
    wait_for(lambda: "server.port" in str(problems(workspace)), "the key that needs a restart")
    assert "Changed: report, connectors." in log()
    wait_for(lambda: "report" in str(seams.every_row(workspace)["heartbeats"]), "the schedule")

    path.write_text(source("a", lines).replace("path", "paht"))
    wait_for(lambda: "A follow source takes" in str(problems(workspace)), "the wrong source")
    path.unlink()
    worker.send_signal(signal.SIGHUP)
    wait_for(lambda: "is gone" in str(problems(workspace)), "the missing file")
    found = run("doctor", "--json").json["findings"]
    assert [(f["state"], f["mend"]) for f in found if "is gone" in f["message"]] == [
        ("problem", None)
    ]

    terminal.close()
    assert worker.wait(60) == 0
    assert (seams.status(workspace).worker_running, problems(workspace)) == (False, [])


def test_under_nohup_a_closing_terminal_neither_stops_nor_confirms(workspace, home, in_a_terminal):
    (path := home / "oodguard.toml").write_text(REDACTING)
    worker, terminal, log = in_a_terminal("SIG_IGN")
    path.write_text("[privacy]\n")
    wait_for(lambda: problems(workspace), "the half-saved file")
    terminal.close()
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(2)
    path.write_text(REDACTING + "[drift]\nlevel = 0.02\n")
    wait_for(lambda: not problems(workspace), "the whole file")
    assert (log().count("Reloaded"), "Changed: drift." in log()) == (1, True)
