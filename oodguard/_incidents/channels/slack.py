"""Slack, through an incoming webhook."""

import html
import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from oodguard._core.settings.alerts import SlackChannel
from oodguard._incidents.channels import http
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import Notifier, clip

# Slack refuses a whole message when one part is over its limit.
_HEADER, _SECTION, _FIELD, _FIELDS, _EXAMPLES = 150, 3000, 2000, 10, 5


@dataclass(frozen=True)
class Slack(Notifier):
    channel: SlackChannel
    spacing = timedelta(seconds=1)

    def send(self, alert: Alert, now: datetime) -> None:
        message = {
            "text": _escape(alert.headline, _SECTION),
            "mrkdwn": False,
            "blocks": _blocks(alert),
            "unfurl_links": False,
            "unfurl_media": False,
        }
        http.request("POST", self.channel.url, json.dumps(message))


def _blocks(alert: Alert) -> list[dict[str, Any]]:
    fields = [_plain(f"{name}: {fact}", _FIELD) for name, fact in alert.facts.items()]
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": _plain(alert.headline, _HEADER)},
        _section(alert.summary),
    ]
    if fields:
        blocks.append({"type": "section", "fields": fields[:_FIELDS]})
    blocks += [_section(f"“{example}”") for example in alert.content.examples[:_EXAMPLES]]
    if alert.next_step:
        blocks.append(_section(f"Next: {alert.next_step}"))
    if alert.link:
        link = f"<{_escape(alert.link, _FIELD)}|Open in oodguard>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    return blocks


def _section(text: str) -> dict[str, Any]:
    return {"type": "section", "text": _plain(text, _SECTION)}


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escape(text, limit) or " ", "emoji": False}


def _escape(text: str, limit: int) -> str:
    """Unescaped, a prompt that holds `<!channel>` would wake everyone."""
    return clip(html.escape(text, quote=False), limit)
