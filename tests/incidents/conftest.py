from datetime import UTC, datetime, timedelta

import pytest

from oodguard._incidents.channels.alert import Alert, Content
from oodguard._incidents.channels.apprise import Apprise
from oodguard._incidents.channels.pagerduty import PagerDuty
from oodguard._incidents.channels.slack import Slack
from tests.incidents.servers import http_receiver, smtp_server

SECRET = "s3cret-s3cret-s3cret"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    for notifier in (Apprise, Slack, PagerDuty):
        monkeypatch.setattr(notifier, "spacing", timedelta(0))


@pytest.fixture
def receiver():
    with http_receiver() as server:
        yield server


@pytest.fixture
def mailbox():
    with smtp_server() as server:
        yield server


@pytest.fixture
def channels(receiver, mailbox):
    """One channel of each type, as oodguard.toml would give it."""
    url = f"{receiver.url}/{SECRET}"
    return {
        "slack": {"type": "slack", "url": url},
        "pagerduty": {"type": "pagerduty", "url": url, "routing_key": SECRET},
        "alertmanager": {"type": "alertmanager", "urls": [url]},
        "webhook": {"type": "webhook", "url": url, "secret": SECRET},
        "apprise": {"type": "apprise", "url": url.replace("http:", "json:")},
        "email": mailbox.channel,
    }


@pytest.fixture
def alert():
    return Alert(
        key="incident-7",
        event="opened",
        severity="page",
        app="support",
        kind="reasoning_collapse",
        title="Reasoning has collapsed",
        summary="14% flagged, usually 1%; 412 of 2,950",
        facts={"Model": "m-2"},
        next_step="Roll the deploy back.",
        link="https://oodguard.example.com/incident?id=7",
        started_at=datetime.now(UTC) - timedelta(minutes=5),
        quoting=Content(examples=("a private prompt",)),
    )
