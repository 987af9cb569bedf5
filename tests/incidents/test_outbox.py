import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from alembic import command

from oodguard._admin.blind_spots.dead_man import ping_if_healthy
from oodguard._core.settings.settings import load_settings
from oodguard._core.store import heartbeats, migrate
from oodguard._incidents import alerts
from oodguard._incidents.channels.registry import NOTIFIERS
from oodguard._incidents.store import outbox
from oodguard._wiring import workspace_for
from tests.incidents.servers import HANG_UP
from tests.processes import Port, wait_for


class Office:
    """Sets up channels, queues alerts and delivers them on a clock that tests can move."""

    def __init__(self, workspace):
        self.workspace, self.ahead = workspace, timedelta(0)

    def set_up(self, **channels):
        self.workspace.settings = load_settings(alerts={"channels": channels})

    def enqueue(self, *news):
        with self.workspace.database.write() as connection:
            for alert in news:
                alerts.enqueue(self.workspace, connection, alert)

    def deliver(self, **later):
        self.ahead += timedelta(**later)
        return alerts.deliver_due(self.workspace, lambda: datetime.now(UTC) + self.ahead)

    def statuses(self):
        return [message.status for message, _ in reversed(alerts.recent(self.workspace, 100))]


@pytest.fixture
def office(any_workspace):
    return Office(any_workspace)


def resolved(alert):
    return replace(alert, event="resolved", state="resolved", ended_at=datetime.now(UTC))


def test_many_senders_deliver_each_alert_once(office, channels, receiver, alert):
    office.set_up(hook=channels["webhook"])
    news = [replace(alert, key=f"incident-{n}") for n in range(12)]
    office.enqueue(*news, *news)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: office.deliver(), range(6)))
    assert sorted(m.json["key"] for m in receiver.received) == sorted(a.key for a in news)


def test_channels_are_chosen_by_severity_and_app(office, channels, receiver, alert):
    office.set_up(pager=channels["pagerduty"], other=channels["slack"] | {"apps": ["billing"]})
    ticket = replace(alert, key="incident-8", severity="ticket")
    office.enqueue(ticket, resolved(ticket), alert, resolved(replace(alert, severity="ticket")))
    office.deliver()
    assert [m.json["event_action"] for m in receiver.received] == ["trigger", "resolve"]


def test_prompt_text_leaves_only_by_choice(office, channels, receiver, alert):
    office.set_up(plain=channels["slack"], full=channels["webhook"] | {"include_text": True})
    office.enqueue(alert)
    office.deliver()
    assert [m.json["examples"] for m in receiver.received if b"private" in m.body] == [
        ["a private prompt"]
    ]
    stored = {m.channel: "private" in str(m.alert) for m, _ in alerts.recent(office.workspace, 9)}
    assert stored == {"plain": False, "full": True}


def test_a_retry_waits_as_told_and_keeps_the_order(office, channels, receiver, alert):
    office.set_up(hook=channels["webhook"])
    receiver.replies.append((429, {"retry-after": "600"}))
    office.enqueue(alert, resolved(alert))
    assert [office.deliver(), office.deliver(minutes=5), office.deliver(minutes=6)] == [1, 0, 2]
    assert [m.json["state"] for m in receiver.received] == ["firing", "firing", "resolved"]
    assert len({m.headers["webhook-id"] for m in receiver.received[:2]}) == 1


@pytest.mark.parametrize("kind", NOTIFIERS)
def test_a_dropped_connection_loses_no_page(kind, workspace, channels, receiver, mailbox, alert):
    office, server = Office(workspace), mailbox if kind == "email" else receiver
    office.set_up(only=channels[kind])
    server.replies.append(HANG_UP)
    office.enqueue(alert)
    office.deliver()
    server.received.clear()
    office.deliver(seconds=5)
    assert len(server.received) == 1


def test_a_recipient_who_is_deferred_is_tried_again(workspace, channels, mailbox, alert):
    office = Office(workspace)
    office.set_up(only=channels["email"] | {"to": ["ana@example.com", "bo@example.com"]})
    mailbox.deferred.add("bo@example.com")
    office.enqueue(alert)
    assert [office.deliver(), office.deliver(seconds=5)] == [1, 1]
    assert office.statuses() == ["sent"]


def test_one_full_mailbox_does_not_keep_later_news_from_others(workspace, channels, mailbox, alert):
    office = Office(workspace)
    office.set_up(only=channels["email"] | {"to": ["ana@example.com", "bo@example.com"]})
    office.enqueue(replace(alert, severity="ticket"), replace(alert, event="escalated"))
    for _ in range(4):
        mailbox.deferred.add("bo@example.com")
        office.deliver(seconds=25)
    assert (len(mailbox.received), office.statuses()) == (5, ["failed", "sent"])


def test_a_message_held_by_a_dead_worker_is_sent_again(office, channels, receiver, alert):
    office.set_up(only=channels["slack"])
    office.enqueue(alert)
    now = datetime.now(UTC)
    with office.workspace.database.write() as connection:
        outbox.claim(connection, "only", now, now + timedelta(minutes=2))
    assert [office.deliver(), office.deliver(minutes=3)] == [0, 1]
    assert (len(receiver.received), office.statuses()) == (1, ["sent"])


def test_an_alert_that_the_first_release_left_unconfirmed_can_be_retried(
    home, channels, alert, run, monkeypatch
):
    upgrade = command.upgrade
    with monkeypatch.context() as patch, workspace_for(load_settings()) as first_release:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
        patch.setattr(migrate, "revisions", lambda: ["0001"])
        office = Office(first_release)
        office.set_up(chat=channels["slack"])
        office.enqueue(alert)
        with first_release.database.write() as connection:
            outbox.update(connection, 1, status="unconfirmed", due_at=None)
    assert run("alert", "list", "--json").json[0]["status"] == "failed"
    assert run("alert", "retry", "--json").json == {"queued": 1}


def test_a_new_harm_wakes_someone_on_pagerduty_and_an_update_does_not(
    office, channels, receiver, alert
):
    office.set_up(pager=channels["pagerduty"] | {"severities": ["page", "ticket"]})
    ticket = replace(alert, severity="ticket")
    story = [
        (ticket, True),
        (replace(ticket, event="raised-1"), True),
        (replace(alert, event="raised-2"), True),
        (replace(alert, event="acknowledged-3", state="acknowledged"), False),
        (replace(alert, event="raised-4"), True),
        (replace(alert, event="deploy-5"), False),
        (resolved(alert), False),
    ]
    held = set()
    for news, wakes in story:
        before = set(held)
        office.enqueue(news)
        office.deliver()
        while receiver.received:
            event = receiver.received.pop(0).json
            change = {"trigger": held.add, "resolve": held.discard}.get(event["event_action"], id)
            change(event["dedup_key"])
        assert (bool(held - before), len(held)) == (wakes, news.state != "resolved"), news.event


def test_a_failed_alert_is_listed_and_can_be_retried(office, channels, receiver, alert, run):
    office.set_up(chat=channels["slack"])
    receiver.replies.append((404, {}))
    office.enqueue(alert)
    assert [office.deliver(), office.deliver(hours=1)] == [1, 0]
    assert run("alert", "list", "--json").json[0]["error"].startswith("HTTP 404")
    assert run("alert", "retry", "--json").json == {"queued": 1}
    office.deliver()
    assert office.statuses() == ["sent"]


def test_retries_end_after_a_day(office, channels, receiver, alert):
    office.set_up(chat=channels["slack"])
    receiver.replies += [(500, {})] * 2
    office.enqueue(alert)
    office.deliver()
    office.deliver(hours=25)
    assert office.statuses() == ["failed"]


def test_alertmanager_keeps_hearing_until_the_end(office, channels, alert):
    office.set_up(manager=channels["alertmanager"])
    office.enqueue(alert)
    assert [office.deliver(), office.deliver(), office.deliver(minutes=1)] == [1, 0, 1]
    office.enqueue(resolved(alert))
    assert [office.deliver(minutes=n) for n in (1, 1, 5, 5)] == [1, 1, 1, 0]
    assert office.statuses() == ["sent", "sent"]


@pytest.fixture
def alertmanager(tmp_path, receiver):
    program = shutil.which("prometheus-alertmanager") or pytest.skip(
        "needs prometheus-alertmanager"
    )
    (tmp_path / "config.yml").write_text(
        "route: {receiver: test, group_by: [severity], group_wait: 0s, group_interval: 1s}\n"
        f"receivers: [{{name: test, webhook_configs: [{{url: '{receiver.url}'}}]}}]"
    )
    address = f"127.0.0.1:{Port().number}"
    flags = [
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
        "--config.file=config.yml",
    ]

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready").is_success

    with subprocess.Popen([program, *flags, "--storage.path=."], cwd=tmp_path) as process:
        try:
            wait_for(ready, "Alertmanager")
            yield f"http://{address}"
        finally:
            process.kill()


def test_an_alert_fires_escalates_and_resolves_in_alertmanager(
    workspace, alertmanager, receiver, alert
):
    office = Office(workspace)
    office.set_up(manager={"type": "alertmanager", "urls": [alertmanager]})

    def heard():
        return {(m.json["commonLabels"]["severity"], m.json["status"]) for m in receiver.received}

    for news, expected in [
        (replace(alert, severity="ticket"), {("ticket", "firing")}),
        (replace(alert, event="escalated"), {("ticket", "resolved"), ("page", "firing")}),
        (replace(alert, event="raised-2"), {("page", "firing")}),
        (resolved(alert), {("page", "resolved")}),
    ]:
        receiver.received.clear()
        office.enqueue(news)
        office.deliver()
        wait_for(lambda expected=expected: expected <= heard(), f"{expected}")
    assert httpx.get(f"{alertmanager}/api/v2/alerts").json() == []


def test_the_test_command_reports_each_channel(home, receiver, run):
    assert "No channel is set up" in run("alert", "test").err
    home.mkdir(exist_ok=True)
    (home / "oodguard.toml").write_text(
        f'[alerts.channels.chat]\ntype="slack"\nurl="{receiver.url}"'
    )
    assert run("alert", "test").out == "chat: fired and resolved\n"
    receiver.replies.append((403, {}))
    failed = run("alert", "test", "chat")
    assert (failed.code, "HTTP 403" in failed.out) == (2, True)


def test_the_heartbeat_stops_when_a_vital_job_does(workspace, receiver):
    workspace.settings = load_settings(alerts={"heartbeat_url": receiver.url})
    now = datetime.now(UTC)

    def pings_with(*beats):
        with workspace.database.write() as connection:
            for beat in beats:
                heartbeats.record(connection, heartbeats.Heartbeat(*beat))
        receiver.received.clear()
        ping_if_healthy(workspace)
        return len(receiver.received)

    assert pings_with(("scoring", now), ("monitors", now), ("alerts", now)) == 1
    assert pings_with(("scoring", now, "no model")) == 0
    assert pings_with(("scoring", now - timedelta(hours=1))) == 0
