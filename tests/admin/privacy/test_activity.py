import getpass

import pytest

from oodguard._admin import accounts, logins
from oodguard._core.settings.access import Role
from oodguard._scoring.store.search import Search
from oodguard._server.dashboard.backend import Backend
from tests import seams, traffic
from tests.dashboard.site import signed_in


def entries(run, *flags):
    listed = reversed(run("activity", "--json", *flags).json)
    return [(each["actor"], each["via"], each["action"], each["details"]) for each in listed]


def test_commands_that_change_or_export_are_entered_without_users_data(
    any_workspace, run, tmp_path
):
    run("ingest", traffic.write_log(tmp_path / "ana.jsonl", traffic.usual(2, user="ana")))
    run("export")
    run("token", "list")
    assert run("baseline", "use", 7).code == 2
    run("forget", "--user", "ana")
    run("forget", "--user", "ana", "--yes")
    me, erased = getpass.getuser(), {"by": "user", "traces": 2, "file_records": 1}
    assert entries(run) == [
        (me, "cli", "ingest", {"app": "default"}),
        (me, "cli", "traces.export", {"app": "default"}),
        (me, "cli", "forget", erased),
    ]
    assert "traces.export" in run("activity").out
    assert entries(run, "--actor", "nobody") == []


def test_the_api_enters_the_token_and_the_dashboard_the_person(workspace, run):
    secret = run("token", "create", "ci", "--scope", "deploy").out.strip()
    client = seams.api_client(workspace)
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.post("/v1/deploys", json={"version": "v2"}, headers=headers).status_code == 200
    traffic.store(workspace, traffic.usual(1))
    backend = Backend(workspace, signed_in(workspace, "bo", "reviewer"))
    backend.export_traces(Search(app="default", user="ana", text="private"), "csv")
    backend.give_verdict(1, correct=True, in_scope=True, note="private")
    assert entries(run)[1:] == [
        ("ci", "api", "deploy.mark", {"app": "default", "version": "v2"}),
        ("bo", "dashboard", "sign_in", {}),
        ("bo", "dashboard", "traces.export", {"app": "default", "form": "csv"}),
        ("bo", "dashboard", "review.verdict", {"item": 1, "overrule": False}),
    ]


def test_refused_sign_ins_are_entered_for_real_accounts_alone(workspace, run):
    accounts.add_account(workspace, "bo", Role.VIEWER, "a long enough password")
    for name in ("bo", "a long enough password"):
        with pytest.raises(logins.NotAllowedError):
            logins.sign_in(workspace, name, "wrong")
    assert entries(run) == [("bo", "dashboard", "sign_in.refused", {"locked": False})]


def model(prompt):
    return "7"


def test_sending_text_to_a_target_is_entered_and_a_dry_run_is_not(workspace, run, tmp_path):
    target = f"{__name__}:model"
    log = traffic.write_log(tmp_path / "ana.jsonl", traffic.usual(2, expected="7"))
    traffic.store(workspace, traffic.usual(1))
    for flags in (["--dry-run"], []):
        run("probe", "--target", target, "--kinds", "none", *flags)
        run("audit", log, "--target", target, "--kinds", "none", *flags)
    assert [entry[2:] for entry in entries(run)] == [
        ("probe", {"app": "default", "target": target, "stored_traces": True}),
        ("audit", {"target": target, "rows": 2}),
    ]
