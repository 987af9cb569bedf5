import os
import re
import signal
import socket

import httpx
import pytest

from tests.processes import Api, Port, Process, wait_for
from tests.traffic import fit

pytestmark = pytest.mark.slow


def started(server, part):
    return [int(pid) for pid in re.findall(rf"Started the {part} \(pid (\d+)\)", server.output)]


def alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_serve_scores_what_arrives_restarts_a_dead_part_and_stops_cleanly(workspace, tmp_path, run):
    fit(workspace)
    with Api(tmp_path / "log", Port(), serve=True) as server:
        os.kill(started(server, "worker")[0], signal.SIGKILL)
        httpx.post(f"{server.url}/v1/ingest", json={"traces": [{"prompt": "hi"}]}, timeout=60)
        wait_for(lambda: run("status", "--json").json["apps"][0]["scored"], "a score", pause=0.3)
        assert len(started(server, "worker")) == 2
        assert server.stop() == 0
    assert not any(map(alive, started(server, r"\w+")))
    assert "Traceback" not in server.output


def test_a_part_ignores_ctrl_c_even_while_it_starts(tmp_path):
    with Process(tmp_path / "log", "-m", "oodguard", "serve", "--only", "worker") as server:
        (part,) = wait_for(lambda: started(server, "worker"), "the worker's process", pause=0.01)
        os.kill(part, signal.SIGINT)
        wait_for(lambda: "The worker is running" in server.output, "the worker")
        assert server.stop() == 0
    assert (started(server, "worker"), "Traceback" in server.output) == ([part], False)


def test_a_taken_port_stops_serve_with_the_reason(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = str(holder.getsockname()[1])
        command = ("-m", "oodguard", "serve", "--only", "api", "--port", port)
        with Process(tmp_path / "log", *command) as server:
            assert server.wait() == 2
    assert port in server.output
    assert "could not start" in server.output
