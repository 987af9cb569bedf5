from datetime import UTC, datetime, timedelta

import pytest

from oodguard._admin.doctor.examine import examine
from oodguard._core.store import heartbeats
from oodguard._sdk import segments, wire
from tests import seams, traffic
from tests.processes import Api, Port


def problems(later=timedelta(0)):
    """What each check that found a problem says, mend included."""
    found = {}
    for check, finding in examine(datetime.now(UTC) + later).findings:
        assert finding.state == "ok" or finding.mend, finding
        if finding.state == "problem":
            found[check] = f"{finding.message} {finding.mend}"
    return found


def beat(workspace, name, error=None):
    with workspace.database.write() as connection:
        heartbeats.record(connection, heartbeats.Heartbeat(name, datetime.now(UTC), error))


def configure(home, text):
    home.mkdir(exist_ok=True)
    (home / "oodguard.toml").write_text(text)


def test_a_new_installation_has_too_little_data_and_says_what_to_do(run):
    result = run("doctor")
    assert result.code == 3
    assert "@oodguard.watch" in result.out


def test_traffic_is_followed_from_waiting_to_scored(any_workspace, run):
    traffic.fit(any_workspace)
    traffic.store(any_workspace, traffic.usual(3))
    beat(any_workspace, "api")
    assert run("doctor").code == 1
    assert problems().keys() == {"worker"}
    assert problems(later=timedelta(minutes=10)).keys() == {"worker", "backlog"}

    beat(any_workspace, "scoring", "The disk is on fire.")
    assert "on fire" in problems()["worker"]

    seams.score(any_workspace)
    beat(any_workspace, "scoring")
    result = run("doctor", "--json")
    assert (result.code, result.json["verdict"]) == (0, "ok")
    assert {finding["state"] for finding in result.json["findings"]} == {"ok"}


def test_a_bad_setting_is_a_finding(home, run):
    configure(home, "[server]\nprot = 80\n")
    result = run("doctor", "--json")
    assert result.code == 1
    assert "server.port" in result.out


def test_a_misspelt_variable_is_pointed_out_without_its_value(run, monkeypatch):
    monkeypatch.setenv("OODGUARD_TOKN", "hunter2")
    monkeypatch.setenv("OODGUARD_SERVER_PORT", "80")
    out = run("doctor", "--json").out
    assert "OODGUARD_TOKEN?" in out
    assert "OODGUARD_SERVER__PORT?" in out
    assert "hunter2" not in out


@pytest.mark.parametrize(
    ("variable", "value", "checks"),
    [
        ("DISABLED", "1", {"off_switch"}),
        ("HOME", "{tmp}/file/home", {"data_folder", "database"}),
        ("DATABASE_URL", "sqlite:///{tmp}/file", {"database"}),
        ("EMBEDDING__MODEL", "{tmp}", {"model"}),
        ("SERVER__HOST", "192.0.2.7", {"api"}),
        ("URL", "127.0.0.1", {"server_url"}),
    ],
)
def test_each_fault_is_found_by_its_own_check(tmp_path, monkeypatch, variable, value, checks):
    (tmp_path / "file").write_text("neither a folder nor a database" * 10)
    monkeypatch.setenv(f"OODGUARD_{variable}", value.format(tmp=tmp_path))
    assert problems().keys() == checks


def test_a_spool_that_nobody_drains_or_that_is_full(home, workspace, monkeypatch):
    line = wire.encode(wire.drops_record("default", "spool_full", 1))
    segments.start_segment(segments.folder_for(home), line).close()
    assert problems().keys() == {"worker"}
    assert "worker --once" in problems(later=timedelta(minutes=2))["spool"]
    monkeypatch.setenv("OODGUARD_SPOOL_MB", str(len(line) / 2**20))
    assert "full" in problems()["spool"]


def test_lost_calls_are_a_problem_for_a_day_and_failed_guards_are_not(workspace):
    seams.report_drops(workspace, "no_prompt", 1200, "shop")
    seams.report_drops(workspace, "unchecked_timeout", 5, "shop")
    assert "lost 1,200 calls" in problems()["drops"]
    assert problems(later=timedelta(days=2)) == {}


def test_a_tracer_that_sends_no_content(workspace):
    attributes = [{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": attributes}]}]}]}
    seams.api_client(workspace).post("/v1/traces", json=export)
    assert "from OTLP" in problems()["rejected_rows"]
    traffic.store(workspace, traffic.usual(1))
    assert "rejected_rows" not in problems()


def test_a_client_that_is_shut_out(workspace):
    secret = seams.new_token(workspace, "tracer", "ingest")
    with seams.api_client(workspace) as client:
        client.post("/v1/traces", json={})
        client.get("/favicon.ico")
    assert "/v1/traces with HTTP 401" in problems()["refusals"]
    with seams.api_client(workspace) as client:
        client.post("/v1/traces", json={}, headers={"authorization": f"Bearer {secret}"})
    assert problems() == {}


def test_a_batch_that_an_exporter_throws_away_is_a_problem_among_good_ones(workspace):
    with seams.api_client(workspace) as client:
        client.post("/v1/traces", json={})
        client.post("/v1/traces", content="{", headers={"content-type": "application/json"})
    assert "HTTP 400" in problems()["refusals"]


def test_connectors_that_are_misconfigured_stopped_or_failing(home, workspace):
    configure(home, '[connectors.logs]\ntype = "folow"\n')
    assert "follow" in problems()["connectors"]
    configure(home, f"[connectors.logs]\ntype = 'follow'\npath = '{home}'\n")
    assert "not running" in problems()["connectors"]
    beat(workspace, "connector.logs", "Permission denied.")
    assert "Permission denied" in problems()["connectors"]
    beat(workspace, "connector.logs")
    assert problems() == {}


def test_on_a_services_host_it_tries_the_url_and_the_token(workspace, tmp_path, monkeypatch, run):
    secrets = {scope: seams.new_token(workspace, scope, scope) for scope in seams.SCOPES}
    with Port() as port:
        api = Api(tmp_path / "api.log", port)
        monkeypatch.setenv("OODGUARD_HOME", str(tmp_path / "service"))
        monkeypatch.setenv("OODGUARD_URL", port.url)
        assert "cannot be shipped" in problems()["server_url"]
        with api:
            assert "OODGUARD_TOKEN" in problems()["server_url"]
            monkeypatch.setenv("OODGUARD_TOKEN", secrets["metrics"])
            assert "scope ingest" in problems()["server_url"]
            monkeypatch.setenv("OODGUARD_TOKEN", secrets["ingest"])
            result = run("doctor")
            assert result.code == 0
            assert secrets["ingest"] not in result.out
            monkeypatch.setenv("OODGUARD_URL", f"{port.url}/v1")
            assert "not oodguard's API" in problems()["server_url"]
    assert not (tmp_path / "service").exists()
