"""docker-compose.yml, validated by docker-compose and then run as plain processes on loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests import seams
from tests.processes import Port, Process, wait_for
from tests.traffic import fit

pytestmark = pytest.mark.slow


def resolve(folder, dotenv):
    program = shutil.which("docker-compose") or pytest.skip("needs docker-compose")
    file = Path(__file__).parents[1] / "docker-compose.yml"
    shutil.copy(file, folder)
    (folder / ".env").write_text(dotenv)
    return subprocess.run(
        [program, "config"], cwd=folder, env={"PATH": os.defpath}, capture_output=True, text=True
    )


def test_secrets_and_settings_reach_every_container(tmp_path):
    key = "OODGUARD_ALERTS__CHANNELS__PAGER__ROUTING_KEY"
    resolved = resolve(tmp_path, f"POSTGRES_PASSWORD=x\n{key}=abc\n")
    services = yaml.safe_load(resolved.stdout)["services"]
    assert key not in services.pop("postgres")["environment"]
    for service in services.values():
        assert service["environment"][key] == "abc"
        mount = service["volumes"][-1]
        assert mount["source"] == str(tmp_path / "oodguard.toml")
        assert mount["target"] == "/data/oodguard.toml"


def test_there_is_no_default_password(tmp_path):
    refused = resolve(tmp_path, "")
    assert refused.returncode != 0
    assert "POSTGRES_PASSWORD" in refused.stderr


def test_the_services_work_together_and_ask_for_a_login(postgres_url, tmp_path, monkeypatch, run):
    services = yaml.safe_load(resolve(tmp_path, "POSTGRES_PASSWORD=x").stdout)["services"]
    assert "ports" not in services["postgres"]
    api, dashboard = Port(), Port()
    monkeypatch.setenv("OODGUARD_DATABASE_URL", postgres_url)
    monkeypatch.setenv("OODGUARD_SERVER__PORT", str(api.number))
    monkeypatch.setenv("OODGUARD_DASHBOARD__PORT", str(dashboard.number))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def healthy(name):
        kind, *words = (
            word.replace("8318", str(api.number)).replace("8319", str(dashboard.number))
            for word in services[name]["healthcheck"]["test"]
        )
        return not subprocess.run(words, shell=kind == "CMD-SHELL", capture_output=True).returncode

    assert run(*services["migrate"]["command"]).code == 0
    token = run("token", "create", "shop").out.strip()
    account = ["oodguard", "account", "add", "ana", "--role", "admin"]
    subprocess.run(account, input=b"a long passphrase\n", check=True)
    with seams.open_workspace() as workspace:
        fit(workspace)

    with ExitStack() as running:
        for name in ("api", "worker", "dashboard"):
            assert not healthy(name)
            running.enter_context(
                Process(tmp_path / name, "-m", "oodguard", *services[name]["command"])
            )
            wait_for(lambda name=name: healthy(name), f"a healthy {name}", pause=2)

        with httpx.Client(timeout=60, trust_env=False) as client:
            ingest, batch = f"{api.url}/v1/ingest", {"traces": [{"prompt": "hi"}]}
            assert client.post(ingest, json=batch).status_code == 401
            assert client.post(
                ingest, json=batch, headers={"Authorization": f"Bearer {token}"}
            ).is_success
            assert 'type="password"' in client.get(dashboard.url, follow_redirects=True).text
        wait_for(lambda: run("status", "--json").json["apps"][0]["scored"], "a score", pause=0.5)
