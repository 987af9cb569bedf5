"""PagerDuty, through the Events API v2."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from oodguard._core.settings.alerts import PagerDutyChannel
from oodguard._incidents.channels import http
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import Notifier, clip, superseded


@dataclass(frozen=True)
class PagerDuty(Notifier):
    channel: PagerDutyChannel
    spacing = timedelta(seconds=0.5)  # A key takes about 120 events a minute.

    def send(self, alert: Alert, now: datetime) -> None:
        # A trigger for an alert that PagerDuty still holds wakes nobody. So a silence resolves the
        # alert, and a page or a new round has a key of its own, and resolves the one before it.
        key = _key(alert)
        if alert.state != "firing":
            self._enqueue("resolve" if alert.is_quiet else "acknowledge", key)
            return
        links = [{"href": alert.link, "text": "Open in oodguard"}] if alert.link else []
        self._enqueue("trigger", key, payload=_payload(alert), links=links)
        for earlier in superseded(alert):
            if earlier.severity in self.channel.severities:
                self._enqueue("resolve", _key(earlier))

    def _enqueue(self, action: str, key: str, **more: object) -> None:
        routing_key = self.channel.routing_key.get_secret_value()
        event = {"routing_key": routing_key, "event_action": action, "dedup_key": key, **more}
        http.request("POST", self.channel.url, json.dumps(event))


def _key(alert: Alert) -> str:
    ticket = "" if alert.severity == "page" else "/ticket"
    return alert.identity + ticket + (f"/{alert.round}" if alert.round else "")


def _payload(alert: Alert) -> dict[str, Any]:
    return {
        "summary": clip(f"{alert.app}: {alert.title}. {alert.summary}", 1024),
        "source": alert.app,
        "severity": "critical" if alert.severity == "page" else "warning",
        "timestamp": alert.started_at.isoformat(),
        "component": "oodguard",
        "class": alert.kind,
        "custom_details": {name: clip(text, 2000) for name, text in alert.details().items()},
    }
