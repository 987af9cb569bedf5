"""What a channel must do, and the ways in which it can fail."""

from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import datetime, timedelta
from typing import ClassVar

from oodguard._incidents.channels.alert import Alert
from oodguard._trace.errors import OodguardError

# Services answer within a second or two, and the other channels wait behind this one.
TIMEOUT_SECONDS = 10


class DeliveryError(OodguardError):
    """Its message never holds a URL or a key, as those are secrets."""


class RefusedError(DeliveryError):
    """The service said no, and would say so again."""


class TryLaterError(DeliveryError):
    """The alert is not known to have arrived. A doubled page is better than a lost one."""

    def __init__(self, message: str, after: timedelta = timedelta(0)) -> None:
        super().__init__(message)
        self.after = after


class PartlySentError(TryLaterError):
    """Some recipients were deferred. The rest have the alert, and get it again at each try."""


class Notifier(ABC):
    """Speaks to one service. It is built with its channel's settings."""

    spacing: ClassVar[timedelta] = timedelta(0)
    """The least time between two messages."""
    repeat_every: ClassVar[timedelta | None] = None
    """For a service that forgets an alert unless it keeps hearing of it."""

    @abstractmethod
    def send(self, alert: Alert, now: datetime) -> None:
        """Returns once the service has accepted the alert, or raises a `DeliveryError`."""


def superseded(alert: Alert) -> list[Alert]:
    """What a pager may still hold of the incident under another name: a ticket, the last round."""
    ticket = [replace(alert, severity="ticket")] if alert.severity == "page" else []
    return ticket + ([replace(alert, round=alert.round - 1)] if alert.round else [])


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
