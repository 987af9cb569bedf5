"""The gate, in front of a stand-in that answers with what it was handed."""

from contextlib import ExitStack
from urllib.parse import urlencode

import httpx
import pytest
from starlette.responses import JSONResponse
from starlette.testclient import TestClient
from starlette.websockets import WebSocket, WebSocketDisconnect

from oodguard._admin.accounts import add_account
from oodguard._admin.logins import Person, identify
from oodguard._cli.simulation.staging import demo_workspace
from oodguard._core.settings.access import Role
from oodguard._core.settings.settings import load_settings
from oodguard._incidents.alerts import incident_link
from oodguard._server.dashboard.gate import guarded
from oodguard._server.dashboard.sign_in import COOKIE
from oodguard._trace.errors import InputError
from tests.dashboard.provider import CLIENT, SECRET, Provider, new_key
from tests.dashboard.site import PASSWORD
from tests.processes import Port, Process, wait_for

OWN, PUBLIC = "http://127.0.0.1:8319", "https://ops.example/watch"
TOOLKIT = "tests.dashboard.oauth_toolkit"
SOCKET = "ws://127.0.0.1:8319/_stcore/stream"


async def pages(scope, receive, send):
    if scope["type"] == "websocket":
        await WebSocket(scope, receive, send).accept()
    else:
        seen = {"path": scope["path"], "origin": b"origin" in dict(scope["headers"])}
        await JSONResponse(seen)(scope, receive, send)


@pytest.fixture
def gate(workspace):
    def gate(base=OWN, **settings):
        workspace.settings = load_settings(**settings)
        return TestClient(guarded(workspace, pages), base_url=base)

    return gate


@pytest.fixture
def ana(workspace):
    add_account(workspace, "ana", Role.VIEWER, PASSWORD)
    return {"name": "ana", "password": PASSWORD}


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


def opens_socket(client, **headers):
    try:
        with ExitStack() as stack:
            return bool(stack.enter_context(client.websocket_connect(SOCKET, headers=headers)))
    except WebSocketDisconnect:
        return False


def test_loopback_needs_no_login(gate):
    reply = gate().get("/incident?id=7", headers={"origin": OWN})
    assert reply.json() == {"path": "/incident", "origin": False}
    assert "default-src 'self'" in reply.headers["content-security-policy"]
    assert opens_socket(gate(), origin=OWN)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example:8319"},
        {"origin": "http://page.example"},
        {"origin": "http://127.0.0.1:3000"},
        {"x-forwarded-for": "192.0.2.1"},
    ],
)
def test_other_sites_and_unannounced_proxies_are_refused(gate, headers):
    assert gate().get("/", headers=headers).status_code == 403
    assert not opens_socket(gate(), **headers)


def test_off_loopback_any_name_works_but_no_other_origin(gate, ana):
    client = gate("http://box:8319", dashboard={"host": "0.0.0.0"})
    assert client.post("/login", data=ana, headers={"origin": "http://box:1"}).status_code == 403
    assert client.post("/login", data=ana, headers={"origin": "http://box:8319"}).is_success


def test_nothing_passes_without_a_session(gate, ana):
    client = gate()
    for path in ("/", "/media/export.csv", "/_stcore/metrics", "/_stcore/upload_file/a/b"):
        assert client.get(path).status_code == 401
    assert not opens_socket(client)
    assert client.get("/_stcore/health").is_success
    wrong = [
        client.post("/login", data=ana | change) for change in ({"name": "x"}, {"password": ""})
    ]
    assert wrong[0].text == wrong[1].text
    assert client.post("/login", content="x" * 20_000).status_code == 413

    client.post("/login", data=ana)
    assert opens_socket(client)
    stolen = client.cookies[COOKIE]
    assert client.post("/logout").status_code == 401
    assert not opens_socket(client, cookie=f"{COOKIE}={stolen}")


@pytest.mark.parametrize(
    "wanted", ["//evil.example", "https://evil.example", "\\\\x", "a?\r\nb: c"]
)
def test_a_sign_in_leads_only_to_own_pages(gate, ana, wanted):
    reply = gate().post("/login", data=ana | {"next": wanted}, follow_redirects=False)
    assert reply.headers["location"] == "./"


@pytest.mark.parametrize("prefix", ["/watch", ""], ids=["kept", "stripped"])
def test_a_link_survives_a_sign_in_behind_a_proxy(gate, ana, workspace, prefix):
    client = gate("https://ops.example", public_url=PUBLIC)
    assert incident_link(workspace.settings, 7) == f"{PUBLIC}/incident?id=7"
    assert 'value="incident?id=7"' in client.get(f"{prefix}/incident?id=7").text
    reply = client.post(f"{prefix}/login", data=ana | {"next": "incident?id=7"})
    assert (reply.url.query, reply.json()["path"]) == (b"id=7", "/incident")
    cookie = reply.history[0].headers["set-cookie"].lower()
    assert all(flag in cookie for flag in ("httponly", "secure", "samesite=lax"))


@pytest.mark.parametrize(
    ("variable", "value"), [("DASHBOARD__HOST", "0.0.0.0"), ("PUBLIC_URL", PUBLIC)]
)
def test_serve_refuses_to_be_reachable_with_no_login(run, monkeypatch, variable, value):
    monkeypatch.setenv(f"OODGUARD_{variable}", value)
    refused = run("serve", "--only", "dashboard")
    assert (refused.code, "oodguard account add" in refused.err) == (2, True)


def test_links_follow_the_port():
    assert incident_link(load_settings(), 7) == f"{OWN}/incident?id=7"
    assert ":9001/" in incident_link(load_settings(server={"port": 9000}), 7)


def test_the_demo_takes_a_free_port_and_none_of_the_users_exposure():
    with demo_workspace(load_settings(public_url=PUBLIC, server={"host": "0.0.0.0"})) as demo:
        assert demo.settings.dashboard.address(demo.settings.server).url == "http://127.0.0.1:0"
        assert identify(demo, None).role == Role.ADMIN


def through(client, tamper=lambda address: address):
    away = client.get("/oidc?" + urlencode({"next": "incident?id=7"}), follow_redirects=False)
    back = httpx.get(away.headers["location"], trust_env=False).headers["location"]
    return client.get(tamper(back))


@pytest.mark.parametrize(
    ("claims", "person"),
    [
        ({}, Person("ana@example.com", Role.ADMIN)),
        ({"email": "bo@example.com"}, Person("bo@example.com", Role.VIEWER)),
        ({"email_verified": False, "groups": ["sre"]}, Person("sub:17", Role.REVIEWER)),
        ({"email_verified": False, "roles": ["Judge"]}, Person("sub:17", Role.REVIEWER)),
        ({"email_verified": False, "roles": ["sre"], "groups": ["Judge"]}, None),
        ({"email": "ana@example.com.evil.example"}, None),
        ({"email_verified": False}, None),
        ({"aud": "another-client"}, None),
        ({"iss": "https://another.example"}, None),
        ({"nonce": "replayed"}, None),
        ({"exp": 1_000}, None),
    ],
)
def test_oidc_admits_only_those_listed(gate, workspace, provider, claims, person, caplog):
    lists = {
        "admins": ["ana@Example.com"],
        "reviewers": ["group:sre", "role:Judge"],
        "viewers": ["*@example.com"],
    }
    client = gate(dashboard={"oidc": provider.settings(**lists)})
    provider.claims |= claims
    reply = through(client)
    assert identify(workspace, client.cookies.get(COOKIE)) == person
    assert (reply.url.path, reply.status_code) == (
        ("/incident", 200) if person else ("/oidc-callback", 401)
    )
    assert SECRET not in caplog.text + reply.text


ANA, VERIFIED = {"email": "ana@example.com"}, {"email_verified": True}


@pytest.mark.parametrize(
    ("signed", "told", "role"),
    [
        pytest.param(ANA, ANA | VERIFIED, Role.ADMIN, id="Okta's thin token"),
        pytest.param({}, {"groups": ["sre"]}, Role.REVIEWER, id="groups in UserInfo"),
        pytest.param(ANA | {"xms_edov": True}, ANA, Role.ADMIN, id="Entra's verified domain"),
        pytest.param(ANA, ANA, None, id="Entra's unverified address"),
        pytest.param(ANA, {"email": "bo@example.com"} | VERIFIED, None, id="another is verified"),
        pytest.param(VERIFIED, ANA, None, id="nothing was verified"),
        pytest.param({}, ANA | VERIFIED | {"sub": "18"}, None, id="another subject"),
        pytest.param(ANA | VERIFIED, {}, Role.ADMIN, id="UserInfo is down"),
    ],
)
def test_oidc_adds_what_user_info_tells(gate, workspace, provider, signed, told, role):
    lists = {"admins": ["ana@example.com"], "reviewers": ["group:sre"]}
    client = gate(dashboard={"oidc": provider.settings(**lists)})
    provider.claims, provider.user_info = signed, told and {"sub": "17"} | told
    through(client)
    person = identify(workspace, client.cookies.get(COOKIE))
    assert (person and person.role) == role


@pytest.mark.slow
def test_oidc_signs_in_through_a_real_provider(gate, workspace, tmp_path):
    with Port() as port, Process(tmp_path / "log", "-m", TOOLKIT, str(port.number), OWN) as real:
        wait_for(lambda: "ready" in real.output or not real.running, "the provider")
        oidc = {"issuer": f"{port.url}/o", "client_id": CLIENT, "client_secret": SECRET}
        oidc |= {"scope": "openid email groups", "reviewers": ["group:sre"]}
        client = gate(dashboard={"oidc": oidc})
        assert through(client).is_success, real.output
    assert identify(workspace, client.cookies[COOKIE]) == Person("ana@example.com", Role.REVIEWER)


def test_oidc_refuses_a_wrong_state_or_signature_and_follows_the_list(gate, workspace, provider):
    client = gate(dashboard={"oidc": provider.settings(admins=["*@example.com"])})
    assert through(client, lambda address: address + "x").status_code == 401
    provider.signing_key = new_key()
    assert through(client).status_code == 401
    provider.signing_key = provider.key
    assert through(client).is_success
    gate(dashboard={"oidc": provider.settings(admins=["cy@example.com"])})
    assert identify(workspace, client.cookies[COOKIE]) is None


@pytest.mark.parametrize(
    "change", [{"admins": []}, {"admins": ["*"]}, {"issuer": "http://id.example"}]
)
def test_oidc_needs_an_allow_list_and_tls(change):
    oidc = {"issuer": "https://id.example", "client_id": "a", "client_secret": "b"}
    with pytest.raises(InputError, match=r"dashboard\.oidc"):
        load_settings(dashboard={"oidc": oidc | {"admins": ["group:sre"]} | change})
