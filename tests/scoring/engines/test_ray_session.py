"""Starting Ray, and finding it."""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from oodguard._scoring.engines import ray_session
from tests import traffic
from tests.processes import Port

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")

LOOPBACK = {"127.0.0.1", "::1"}
LOOK_AROUND = """
import json
from oodguard._scoring.engines.ray_session import ray_session

with ray_session():
    import psutil, ray
    from ray._common.usage.usage_lib import usage_stats_enabled

    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    commands, hosts = [], set()
    for process in family:
        try:
            commands.append(" ".join(process.cmdline()[:3]))
            for link in process.net_connections():
                hosts |= {end.ip for end in (link.laddr, link.raddr) if end}
        except psutil.NoSuchProcess:
            pass
    seen = {"commands": commands, "hosts": [*hosts], "statistics": usage_stats_enabled()}
print(json.dumps(seen | {"left": [p.pid for p in psutil.wait_procs(family[1:], 60)[1]
                                  if p.status() != "zombie"]}))
"""


@needs_ray
@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_a_private_cluster_stays_on_loopback_and_leaves_nothing():
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TMPDIR": folder, "RAY_ADDRESS": "", "RAY_USAGE_STATS_ENABLED": "1"}
        ran = subprocess.run([sys.executable, "-c", LOOK_AROUND], env=env, capture_output=True)
        assert ran.returncode == 0, ran.stderr
        assert [*Path(folder).glob("ray*")] == []
    seen = json.loads(ran.stdout)
    assert any("raylet" in command for command in seen["commands"])
    assert not any("dashboard.py" in command for command in seen["commands"])
    assert {"127.0.0.1"} <= {host.removeprefix("::ffff:") for host in seen["hosts"]} <= LOOPBACK
    assert (seen["statistics"], seen["left"]) == (False, [])


def test_the_missing_extra_is_named_before_anything_is_stored(run, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_session, "find_spec", lambda name: None)
    log = traffic.write_log(tmp_path / "calls.jsonl", traffic.usual(2))
    refused = run("ingest", log, "--engine", "ray")
    assert refused.code == 2
    assert 'pip install ".[ray]"' in refused.err
    assert run("export").out == ""


@needs_ray
@pytest.mark.slow
@pytest.mark.xdist_group("ray")
@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:{}", "No Ray cluster answers at RAY_ADDRESS=127.0.0.1:"),
        ("ray://127.0.0.1:{}", "must be the head node's HOST:PORT"),
        ("127.0.0.1:port", "must be the head node's HOST:PORT"),
    ],
)
def test_an_unusable_address_is_named(run, monkeypatch, address, message):
    with Port() as closed:
        monkeypatch.setenv("RAY_ADDRESS", address.format(closed.number))
        refused = run("baseline", "fit", "--engine", "ray")
    assert refused.code == 2
    assert message in refused.err
