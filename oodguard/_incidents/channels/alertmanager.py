"""Prometheus Alertmanager, through its API v2."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pydantic import SecretStr

from oodguard._core.settings.alerts import AlertmanagerChannel
from oodguard._incidents.channels import http
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import DeliveryError, Notifier, RefusedError, superseded

# Long enough that restarting oodguard does not read as the end of an incident.
_HOLDS_FOR = timedelta(minutes=30)


@dataclass(frozen=True)
class Alertmanager(Notifier):
    channel: AlertmanagerChannel
    repeat_every = timedelta(minutes=1)

    def send(self, alert: Alert, now: datetime) -> None:
        """Tells every replica. One is enough for the alert to go out; repeats reach the rest."""
        body, errors = json.dumps(_alerts(alert, now)), []
        for base in self.channel.urls:
            url = base.get_secret_value().rstrip("/").removesuffix("/api/v2/alerts")
            try:
                http.request("POST", SecretStr(f"{url}/api/v2/alerts"), body)
            except DeliveryError as error:
                errors.append(error)
        if len(errors) == len(self.channel.urls):
            raise min(errors, key=lambda error: isinstance(error, RefusedError))


def _alerts(alert: Alert, now: datetime) -> list[dict[str, Any]]:
    # Labels are an alert's identity, and only a new one is sure to be passed on to a person.
    current = _alert(alert, now if alert.is_quiet else now + _HOLDS_FOR)
    return [current, *(_alert(earlier, now) for earlier in superseded(alert))]


def _alert(alert: Alert, ends_at: datetime) -> dict[str, Any]:
    return {
        "labels": {
            "alertname": "OodguardIncident",
            "app": alert.app,
            "incident": alert.key,
            "severity": alert.severity,
        }
        | ({"round": str(alert.round)} if alert.round else {}),
        "annotations": {
            "kind": alert.kind,
            "summary": f"{alert.title}. {alert.summary}",
            "description": alert.details_text(),
        },
        "startsAt": min(alert.started_at, ends_at).isoformat(),
        "endsAt": ends_at.isoformat(),
    } | ({"generatorURL": alert.link} if alert.link else {})
