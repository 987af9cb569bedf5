"""Who is let in. Other addresses are only ever settings here: nothing listens on them."""

import pytest

from oodguard._admin.tokens import check_exposure
from oodguard._server import run as running
from tests import seams
from tests.seams import stored

PUBLIC = "https://guard.example.com/oodguard"


def send(client, secret=None, **headers):
    if secret:
        headers["authorization"] = f"Bearer {secret}"
    return client.post("/v1/ingest", json=[{"prompt": "hello"}], headers=headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example:8318"},
        {"host": "127.0.0.1.rebound.example"},
        {"host": "rebound.example@127.0.0.1"},
        {"host": "localhost.rebound.example"},
        {"host": "[::1"},
        {"host": ""},
        {"origin": "https://page.example"},
        {"origin": "http://page.example:8318"},
        {"origin": "http://localhost:3000"},
        {"origin": "http://guard.example.com"},
        {"origin": "null"},
        {"origin": ""},
    ],
)
def test_a_foreign_host_or_origin_is_refused(connect, workspace, headers):
    client = connect(public_url=PUBLIC)
    assert send(client, **headers).status_code == 403
    assert client.get("/healthz", headers=headers).status_code == 403
    assert stored(workspace) == []


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"host": "LOCALHOST:8318", "origin": "http://localhost:8318"},
        {"host": "[::1]:8318"},
        {"host": "localhost:9000", "origin": "http://localhost:9000"},
        {"authorization": "Basic Zm9yOnByb3h5"},
    ],
)
def test_local_clients_need_no_token(connect, headers):
    assert send(connect(public_url=PUBLIC), **headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "guard.example.com", "origin": "https://guard.example.com"},
        {"x-forwarded-for": "203.0.113.9"},
    ],
)
def test_requests_through_a_proxy_need_a_token(connect, workspace, headers):
    client = connect(public_url=PUBLIC)
    assert client.get("/healthz", headers=headers).status_code == 200
    assert send(client, **headers).status_code == 401
    trusting = connect(public_url=PUBLIC, server={"allow_anonymous": True})
    assert send(trusting, "the-proxys-own", **headers).status_code == 200
    assert send(trusting, "oodg_made_up", **headers).status_code == 401
    secret = seams.new_token(workspace, "service", "ingest")
    assert send(client, secret, **headers).status_code == 200


def test_a_token_holds_on_loopback_until_revoked_and_the_door_stays_shut(
    any_client, any_workspace, run
):
    assert send(any_client, "oodg_made_up").status_code == 401
    secret = seams.new_token(any_workspace, "service", "ingest")
    assert send(any_client, secret).status_code == 200
    refused = send(any_client)
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")

    run("token", "revoke", "service")
    assert send(any_client, secret).status_code == 401
    assert send(any_client).status_code == 401
    assert any_client.get("/readyz").status_code == 200


def test_every_route_but_the_probes_needs_the_scope_that_its_page_states(client, workspace):
    only = {scope: seams.new_token(workspace, scope, scope) for scope in seams.SCOPES}
    open_paths = set()
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        [(method, operation)] = methods.items()
        if "security" not in operation:
            open_paths.add(path)
            continue
        refused = client.request(method, path, json={})
        assert refused.status_code == 401
        assert refused.headers["content-type"] in operation["responses"]["401"]["content"]
        let_in = [
            scope
            for scope, secret in only.items()
            if client.request(
                method, path, json={}, headers={"authorization": f"Bearer {secret}"}
            ).status_code
            != 403
        ]
        assert operation["security"] == [{"token": let_in}]
    assert open_paths == {"/healthz", "/readyz"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "guard.example.com"])
def test_it_will_not_start_off_loopback_without_an_active_token(host, monkeypatch, run):
    monkeypatch.setattr(running, "listen", lambda _: pytest.fail("it went on to listen"))
    with seams.open_workspace(server={"host": host}) as exposed:
        with seams.refused("oodguard token create"):
            running.run_api(exposed)
        seams.new_token(exposed, "service", "ingest")
        check_exposure(exposed)
        run("token", "revoke", "service")
        with seams.refused("no active API token"):
            running.run_api(exposed)


def test_off_loopback_the_token_decides_whatever_the_host_header(connect, workspace):
    flags = {"server": {"host": "192.0.2.7", "allow_anonymous": True}}
    client = connect(**flags)
    assert send(client).status_code == 401
    secret = seams.new_token(workspace, "service", "ingest")
    assert send(client, secret, host="oodguard.internal").status_code == 200
    with (
        seams.open_workspace(**flags) as exposed,
        seams.refused("loopback"),
    ):
        check_exposure(exposed)
