import pytest

from tests import seams
from tests.incidents.servers import http_receiver

pytestmark = pytest.mark.slow


def test_the_real_monitors_find_the_story_apart_from_the_users_data(run, home, monkeypatch):
    home.mkdir()
    with http_receiver() as channel:
        (home / "oodguard.toml").write_text(
            f'[alerts.channels.chat]\ntype = "slack"\nurl = "{channel.url}"'
        )
        demo = run("demo")
    assert (demo.code, channel.received) == (0, [])
    assert "SIMULATED" in demo.err
    assert "reasoning_collapse" in demo.out
    assert run("status", "--json").json["apps"] == []

    monkeypatch.setenv("OODGUARD_HOME", str(home / "demo"))
    incidents = sorted(run("incident", "list", "--json").json, key=lambda each: each["onset"])
    assert sorted((each["app"], each["kind"], each["severity"]) for each in incidents) == [
        ("default", "input_drift", "ticket"),
        ("default", "input_drift", "ticket"),
        ("default", "reasoning_collapse", "page"),
        ("help-center", "retrieval_failure", "page"),
        ("orders-agent", "tool_failures", "page"),
    ]
    assert "track_parcel" in demo.out
    assert incidents[-1]["status"] == "firing"
    assert run("review", "list", "--json").json
    assert "Needs action" in (seams.settings().home / "report.html").read_text()


def test_a_folder_that_is_not_the_demos_own_is_never_replaced(run, home):
    (home / "demo").mkdir(parents=True)
    (home / "demo" / "notes.txt").write_text("mine")
    refused = run("demo")
    assert (refused.code, "not the demo's own folder" in refused.err) == (2, True)
    assert (home / "demo" / "notes.txt").read_text() == "mine"
