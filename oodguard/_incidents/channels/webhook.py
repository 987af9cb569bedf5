"""Any HTTP endpoint, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from oodguard._core.settings.alerts import WebhookChannel
from oodguard._incidents.channels import http
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import Notifier, RefusedError

_TEXT_FIELDS = ("key", "state", "severity", "app", "kind", "title", "summary", "next_step", "link")


@dataclass(frozen=True)
class Webhook(Notifier):
    channel: WebhookChannel

    def send(self, alert: Alert, now: datetime) -> None:
        body, timestamp = json.dumps(_payload(alert)), str(int(now.timestamp()))
        signed = f"{alert.message_id}.{timestamp}.{body}".encode()
        digests = (hmac.digest(key, signed, "sha256") for key in self._keys())
        headers = {
            "webhook-id": alert.message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{base64.b64encode(d).decode()}" for d in digests),
        }
        http.request("POST", self.channel.url, body, headers)

    def _keys(self) -> list[bytes]:
        """The libraries read any secret as base64, where a hand-written check takes its bytes."""
        secret = self.channel.secret.get_secret_value()
        keys = [] if secret.startswith("whsec_") else [secret.encode()]
        with suppress(ValueError):
            keys += filter(None, [base64.b64decode(secret.removeprefix("whsec_") + "==")])
        if not keys:
            raise RefusedError("a secret that starts with whsec_ must go on in base64")
        return keys


def _payload(alert: Alert) -> dict[str, object]:
    return {name: getattr(alert, name) for name in _TEXT_FIELDS} | {
        "facts": dict(alert.facts),
        "answers": alert.answers,
        "examples": alert.content.examples,
        "started_at": alert.started_at.isoformat(),
        "ended_at": alert.ended_at and alert.ended_at.isoformat(),
    }
