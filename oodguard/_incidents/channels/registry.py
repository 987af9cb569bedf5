"""The notifier for each type of channel."""

from collections.abc import Callable
from typing import Any

from oodguard._core.settings.alerts import AnyChannel
from oodguard._incidents.channels.alertmanager import Alertmanager
from oodguard._incidents.channels.apprise import Apprise
from oodguard._incidents.channels.mail import Mail
from oodguard._incidents.channels.notifier import Notifier
from oodguard._incidents.channels.pagerduty import PagerDuty
from oodguard._incidents.channels.slack import Slack
from oodguard._incidents.channels.webhook import Webhook

NOTIFIERS: dict[str, Callable[[Any], Notifier]] = {
    "alertmanager": Alertmanager,
    "apprise": Apprise,
    "email": Mail,
    "pagerduty": PagerDuty,
    "slack": Slack,
    "webhook": Webhook,
}


def notifier_for(channel: AnyChannel) -> Notifier:
    return NOTIFIERS[channel.type](channel)
