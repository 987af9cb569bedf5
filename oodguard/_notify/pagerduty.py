"""PagerDuty, through the Events API v2."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from oodguard._notify import http
from oodguard._notify.alert import Alert
from oodguard._notify.notifier import Notifier, clip
from oodguard._settings.alerts import PagerDutyChannel

_ACTIONS = {
    "firing": "trigger",
    "acknowledged": "acknowledge",
    "silenced": "acknowledge",
    "resolved": "resolve",
}


@dataclass(frozen=True)
class PagerDuty(Notifier):
    channel: PagerDutyChannel
    deduplicates = True
    spacing = timedelta(seconds=0.5)  # A key takes about 120 events a minute.

    def send(self, alert: Alert, now: datetime) -> None:
        event: dict[str, Any] = {
            "routing_key": self.channel.routing_key.get_secret_value(),
            "event_action": _ACTIONS[alert.state],
            "dedup_key": alert.identity,
        }
        if alert.state == "firing":
            event["payload"] = _payload(alert)
            event["links"] = (
                [{"href": alert.link, "text": "Open in oodguard"}] if alert.link else []
            )
        http.request("POST", self.channel.url, json.dumps(event))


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
