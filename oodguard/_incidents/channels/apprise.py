"""Teams, Discord, Opsgenie and the many other services that Apprise speaks to."""

import logging
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from oodguard._core.settings.alerts import AppriseChannel
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.http import is_passing
from oodguard._incidents.channels.notifier import (
    TIMEOUT_SECONDS,
    Notifier,
    RefusedError,
    TryLaterError,
)

# Its messages quote URLs and tokens, so they stay out of the log and only a status is taken.
logging.getLogger("apprise").propagate = False
_STATUS = re.compile(r"error=(\d{3})\b")
# What starts a mention, a tag or a link's target in some chat service.
_LIVE = re.compile(r"[@<\]]")


@dataclass(frozen=True)
class Apprise(Notifier):
    channel: AppriseChannel
    spacing = timedelta(seconds=1)

    def send(self, alert: Alert, now: datetime) -> None:
        import apprise  # It loads every service's module, which takes a second.

        asset = apprise.AppriseAsset(
            app_id="oodguard",
            app_desc="oodguard",
            image_url_mask="",
            image_url_logo="",
            http_redirects=False,
        )
        service = apprise.Apprise.instantiate(self.channel.url.get_secret_value(), asset)
        if service is None:
            raise RefusedError("Apprise cannot use its URL. See Apprise's page for the service")
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE  # Or the service would refuse it.
        kinds = {"page": "failure", "ticket": "warning", "resolved": "success"}
        parts = (_inert(alert.summary), alert.link, _inert(alert.details_text()))
        result = apprise.Apprise(service, asset).notify(
            "\n\n".join(filter(None, parts)),
            _inert(alert.headline),
            kinds.get(alert.label, "info"),
            apprise.NotifyFormat.TEXT,
            timeout=3 * TIMEOUT_SECONDS,
        )
        if result.status == apprise.AppriseResultStatus.TIMEOUT:
            raise TryLaterError("no answer came")
        if not result:
            status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
            if status is None:
                raise TryLaterError(f"{service.service_name} did not take it, or is away")
            raise (TryLaterError if is_passing(int(status[1])) else RefusedError)(
                f"HTTP {status[1]}"
            )


def _inert(text: str) -> str:
    """Looks the same, but `@everyone` in a prompt wakes nobody, and `![](...)` fetches nothing."""
    return _LIVE.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
