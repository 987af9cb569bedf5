import base64
import socket
import ssl
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from slack_sdk.models.blocks import Block
from standardwebhooks import Webhook, WebhookVerificationError

from oodguard._core.settings.alerts import AlertSettings
from oodguard._incidents.channels.alert import Content
from oodguard._incidents.channels.notifier import RefusedError, TryLaterError
from oodguard._incidents.channels.registry import NOTIFIERS, notifier_for
from tests.incidents.conftest import SECRET
from tests.incidents.servers import HANG_UP, smtp_server
from tests.processes import Port

OVER_HTTP = sorted(NOTIFIERS.keys() - {"email"})
HOSTILE = "<!channel> <https://example.com|x> & \r\nBcc: x@example.com\n" + "é<" * 30_000


def send(channel, alert):
    settings = AlertSettings(channels={"only": channel})
    notifier_for(settings.channels["only"]).send(alert, datetime.now(UTC))


@pytest.mark.parametrize("kind", NOTIFIERS)
def test_every_notifier_carries_what_is_needed_to_act(kind, channels, receiver, mailbox, alert):
    send(channels[kind], alert)
    (message,) = receiver.received + mailbox.received
    text = message.as_string() + message.get_content() if kind == "email" else message.body.decode()
    for part in (alert.app, alert.title, alert.summary, "m-2", alert.next_step, alert.link):
        assert part in text
    assert "private prompt" not in text


@pytest.mark.parametrize("kind", OVER_HTTP)
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ((400, {}), RefusedError),
        ((410, {}), RefusedError),
        ((302, {"location": "/elsewhere"}), RefusedError),
        ((429, {}), TryLaterError),
        ((503, {"retry-after": "soon"}), TryLaterError),
        (HANG_UP, TryLaterError),
    ],
)
def test_failures_are_sorted_and_hold_no_secret(kind, reply, expected, channels, receiver, alert):
    receiver.replies.append(reply)
    with pytest.raises(expected) as error:
        send(channels[kind], alert)
    assert SECRET not in str(error.value)
    assert len(receiver.received) == 1


def test_a_server_that_is_down_is_tried_later(channels, alert):
    port = Port().number
    for down in (
        {"type": "slack", "url": f"http://127.0.0.1:{port}"},
        channels["email"] | {"port": port},
    ):
        with pytest.raises(TryLaterError):
            send(down, alert)


def test_a_mail_connection_that_drops_in_the_tls_handshake_is_tried_later(channels, alert):
    def hang_up():
        with listener.accept()[0] as connection:
            connection.recv(65_536)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up, daemon=True).start()
        with pytest.raises(TryLaterError):
            send(channels["email"] | {"port": listener.getsockname()[1], "security": "tls"}, alert)


def test_retry_after_is_passed_on(channels, receiver, alert):
    receiver.replies.append((429, {"retry-after": "90"}))
    with pytest.raises(TryLaterError) as error:
        send(channels["slack"], alert)
    assert error.value.after == timedelta(seconds=90)


@pytest.fixture
def hostile(alert):
    facts = {f"Tag {n}": HOSTILE for n in range(12)}
    content = Content(examples=(HOSTILE,) * 6)
    return replace(alert, title=HOSTILE, summary=HOSTILE, facts=facts, content=content)


def test_slack_gets_valid_blocks_that_ping_nobody(channels, receiver, hostile):
    send(channels["slack"], hostile)
    (message,) = receiver.received
    assert b"<!channel>" not in message.body
    assert b"&lt;!channel&gt;" in message.body
    assert message.json["unfurl_links"] is False
    for block in message.json["blocks"]:
        Block.parse(block).validate_json()


def test_pagerduty_hears_of_one_incident_within_its_limits(channels, receiver, hostile):
    for state in ("firing", "acknowledged", "resolved"):
        send(channels["pagerduty"], replace(hostile, state=state, event=state))
    events = [message.json for message in receiver.received]
    assert [event["event_action"] for event in events] == ["trigger", "acknowledge", "resolve"]
    assert {(e["dedup_key"], e["routing_key"]) for e in events} == {(hostile.identity, SECRET)}
    assert events[0]["payload"]["severity"] == "critical"
    assert len(events[0]["payload"]["summary"]) <= 1024
    assert len(receiver.received[0].body) < 512_000


def test_pagerduty_wakes_someone_again_after_an_escalation_or_a_silence(channels, receiver, alert):
    ticket, silenced = replace(alert, severity="ticket"), replace(alert, state="silenced")
    held, woken = set(), []
    for news in (ticket, alert, silenced, alert, replace(alert, state="resolved")):
        send(channels["pagerduty"] | {"severities": ["page", "ticket"]}, news)
    for event in (message.json for message in receiver.received):
        if event["event_action"] == "resolve":
            held.discard(event["dedup_key"])
        elif event["event_action"] == "trigger" and event["dedup_key"] not in held:
            held.add(event["dedup_key"])
            woken.append(event["payload"]["severity"])
    assert (woken, held) == (["warning", "critical", "critical"], set())


def test_discord_through_apprise_gets_a_message_that_fits_and_pings_nobody(
    receiver, alert, monkeypatch
):
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", receiver.url)
    example = "@everyone <@&123> ![](https://example.com/x.png) " * 100
    channel = {"type": "apprise", "url": f"discord://{'1' * 18}/{'t' * 64}"}
    send(channel, replace(alert, content=Content(examples=(example,))))
    (message,) = receiver.received
    said = message.json["content"]
    assert alert.link in said
    assert 1_000 < len(said) <= 2_000
    assert not any(live in said for live in ("@everyone", "<@", "]("))
    assert "avatar_url" not in message.json


def test_a_url_that_apprise_cannot_use_is_refused_and_not_logged(alert, caplog):
    with pytest.raises(RefusedError, match="cannot use its URL"):
        send({"type": "apprise", "url": f"nosuch://{SECRET}"}, alert)
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "secret",
    [
        "whsec_" + base64.b64encode(b"k" * 32).decode(),
        base64.b64encode(b"k" * 32).decode(),
        "0123456789abcdef" * 2,
        "a-plain-phrase-for-a-key",
        "ключ, который не base64".encode(),
        b"0123456789abcdef",
    ],
)
def test_a_webhook_passes_the_reference_verifier(channels, receiver, alert, secret):
    written = secret if isinstance(secret, str) else secret.decode()
    send(channels["webhook"] | {"secret": written}, alert)
    (message,) = receiver.received
    assert Webhook(secret).verify(message.body, message.headers)["kind"] == alert.kind
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(message.body.replace(b"14%", b"15%"), message.headers)


def test_text_never_becomes_a_mail_header(channels, mailbox, hostile):
    send(channels["email"], hostile)
    assert mailbox.received[0]["Bcc"] is None
    assert mailbox.received[0]["Subject"].startswith("[page] support: <!channel>")


@pytest.mark.parametrize(
    ("reply", "expected"), [("451 busy", TryLaterError), ("554 no", RefusedError)]
)
def test_mail_is_retried_by_smtp_rules(reply, expected, channels, mailbox, alert):
    mailbox.replies.append(reply)
    with pytest.raises(expected, match=reply):
        send(channels["email"], alert)


def test_mail_logs_in_only_to_a_server_that_it_trusts(alert, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    logins = []

    def authenticate(server, session, envelope, mechanism, login):
        logins.append(login.password)
        return AuthResult(success=True)

    with smtp_server(tls_context=context, authenticator=authenticate) as mailbox:
        channel = mailbox.channel | {"security": "starttls", "username": "u", "password": SECRET}
        with pytest.raises(RefusedError, match="CERTIFICATE_VERIFY_FAILED"):
            send(channel, alert)
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        send(channel, alert)
        with pytest.raises(RefusedError, match="ASCII"):
            send(channel | {"password": "pässword"}, alert)
    assert (logins, len(mailbox.received)) == ([SECRET.encode()], 1)


@pytest.fixture
def oauth(receiver):
    return {"token_url": f"{receiver.url}/token", "client_id": "app", "client_secret": SECRET}


@pytest.mark.parametrize(
    ("more", "grant"),
    [({"scope": "mail/.default"}, "client_credentials"), ({"refresh_token": "r"}, "refresh_token")],
)
def test_mail_logs_in_with_a_token(oauth, receiver, alert, more, grant):
    with smtp_server(auth_require_tls=False) as mailbox:
        mailbox.login = b"user=og@example.com\x01auth=Bearer fresh\x01\x01"
        channel = mailbox.channel | {"sender": "Watch <og@example.com>", "oauth": oauth | more}
        receiver.replies += [(200, {}, b'{"access_token": "%s"}' % t) for t in (b"fresh", b"stale")]
        send(channel, alert)
        with pytest.raises(RefusedError, match="535"):
            send(channel, alert)
    assert len(mailbox.received) == 1
    asked = dict(parse_qsl(receiver.received[0].body.decode()))
    assert asked == {"grant_type": grant, "client_id": "app", "client_secret": SECRET} | more


@pytest.mark.parametrize(
    ("reply", "expected"),
    [((401, {}), RefusedError), ((503, {}), TryLaterError), ((200, {}), RefusedError)],
)
def test_no_token_is_blamed_on_its_endpoint(oauth, channels, receiver, alert, reply, expected):
    receiver.replies.append(reply)
    with pytest.raises(expected, match=r"oauth\.token_url") as error:
        send(channels["email"] | {"oauth": oauth}, alert)
    assert SECRET not in str(error.value)


def test_no_token_or_client_secret_travels_in_the_clear(oauth, mailbox):
    far = oauth | {"token_url": "http://id.example/token"}
    for change in ({"oauth": far}, {"oauth": oauth, "host": "smtp.example"}):
        with pytest.raises(ValueError, match=r"https|in the clear"):
            AlertSettings(channels={"only": mailbox.channel | change})


def test_the_port_for_implicit_tls_is_not_spoken_to_in_plain_text(mailbox):
    with pytest.raises(ValueError, match='security = "tls"'):
        AlertSettings(channels={"only": mailbox.channel | {"port": 465}})


def test_one_alertmanager_replica_is_enough(receiver, alert):
    send(
        {"type": "alertmanager", "urls": [f"http://127.0.0.1:{Port().number}", receiver.url]}, alert
    )
    assert receiver.received[0].path == "/api/v2/alerts"
