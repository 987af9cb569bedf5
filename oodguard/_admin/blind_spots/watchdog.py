"""Telling the channels when oodguard itself cannot watch.

These alerts are sent directly, since the outbox may be what has failed. They are entered in it
afterwards, where it can be written, so that other workers and a restarted one know of them.
"""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._admin.blind_spots.survey import blind_spots
from oodguard._core.settings.alerts import AnyChannel
from oodguard._core.workspace import Workspace
from oodguard._incidents import alerts
from oodguard._incidents.alerts import page_link
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import (
    DeliveryError,
    Notifier,
    PartlySentError,
    RefusedError,
)
from oodguard._incidents.channels.registry import notifier_for
from oodguard._trace.errors import UnavailableError

log = logging.getLogger(__name__)

_KIND = "blind_spot"
_ITSELF = "oodguard"
# Longer than a database's restart or failover.
_PATIENCE = timedelta(minutes=2)
# Of the rest, a backlog has its own incident, and a dead worker cannot tell of itself.
_TOLD_AFTER = {
    ("disk", "page"): timedelta(0),
    ("disk", "ticket"): timedelta(0),
    ("damage", "page"): timedelta(0),
    ("set_aside", "page"): timedelta(0),
    # These often pass by themselves.
    ("database", "page"): _PATIENCE,
    ("jobs", "page"): _PATIENCE,
    ("baseline", "ticket"): _PATIENCE,
    ("settings", "ticket"): 5 * _PATIENCE,
    ("probes", "ticket"): 5 * _PATIENCE,
    ("judges", "ticket"): 5 * _PATIENCE,
}
# A failing job works now and then, and a forecast swings with the hour. Neither should flap.
_OVER_AFTER = {"page": timedelta(minutes=1), "ticket": timedelta(hours=2)}
# The time between two looks counts for this at most, since the machine may have slept.
_LONGEST_GAP = timedelta(minutes=1)
# Behind these, the survey cannot see whether the others have ended.
_HIDING = {("database", "page"), ("disk", "page")}


@dataclass(frozen=True, slots=True)
class _Sighting:
    alert: Alert
    last: datetime
    patience: timedelta
    """What is left of it."""

    @property
    def is_due(self) -> bool:
        return self.patience <= timedelta(0)


@dataclass
class Watchdog:
    """A job of the worker."""

    _seen: dict[str, _Sighting] = field(default_factory=dict)
    _told: dict[tuple[str, str], tuple[datetime, Alert]] = field(default_factory=dict)
    """By channel and identity, the last that was sent."""
    _sees_all: bool = True

    def __call__(self, workspace: Workspace, now: datetime | None = None) -> int:
        if not (channels := workspace.settings.alerts.channels):
            return 0
        now = now or datetime.now(UTC)
        self._look(workspace, now)
        with suppress(UnavailableError):
            for message, alert in alerts.latest_of_kind(workspace, _KIND):
                place = message.channel, alert.identity
                if place not in self._told or self._told[place][0] < message.created_at:
                    self._told[place] = message.created_at, alert
        failures = []
        for name, channel in channels.items():
            try:
                self._tell(workspace, name, channel, now)
            except DeliveryError as error:
                failures.append(f"An alert about oodguard itself did not reach {name}: {error}")
        if failures:
            raise UnavailableError(failures[0])
        return 0

    def _look(self, workspace: Workspace, now: datetime) -> None:
        groups: dict[object, list[BlindSpot]] = defaultdict(list)
        for spot in (found := blind_spots(workspace, now)):
            if (spot.reason, spot.severity) in _TOLD_AFTER:
                groups[spot.reason, spot.severity, spot.app].append(spot)
        for spots in groups.values():
            alert = _alert(workspace, spots, now)
            patience = _TOLD_AFTER[spots[0].reason, spots[0].severity]
            if before := self._seen.get(alert.identity):
                alert = replace(alert, started_at=before.alert.started_at)
                patience = before.patience - min(now - before.last, _LONGEST_GAP)
            self._seen[alert.identity] = _Sighting(alert, now, patience)
        self._sees_all = not any((each.reason, each.severity) in _HIDING for each in found)
        if self._sees_all:
            self._seen = {
                identity: seen
                for identity, seen in self._seen.items()
                if now - seen.last < _OVER_AFTER[seen.alert.severity]
            }

    def _tell(self, workspace: Workspace, name: str, channel: AnyChannel, now: datetime) -> None:
        notifier = notifier_for(channel)
        for alert in self._news(name, channel, now):
            sent_at, last = self._told.get((name, alert.identity), (now, None))
            is_new = last is None or last.state != alert.state
            if is_new or (notifier.repeat_every and now - sent_at >= notifier.repeat_every):
                refusal = _send(notifier, alert, now)
                self._told[name, alert.identity] = now, alert
                if is_new:
                    with suppress(UnavailableError):
                        alerts.enter_as_done(workspace, name, alert, now, refusal)

    def _news(self, name: str, channel: AnyChannel, now: datetime) -> list[Alert]:
        """What the channel should now believe."""
        told = {identity: last for (to, identity), last in self._told.items() if to == name}
        ended = {identity: at for identity, (at, alert) in told.items() if alert.is_quiet}
        firing = [
            seen.alert
            for identity, seen in self._seen.items()
            # Another worker may have resolved it since this one last saw it.
            if seen.is_due and seen.last >= ended.get(identity, seen.last)
        ]
        # The installation's own faults are those of every app.
        wanted = [a for a in firing if alerts.wants(channel, a, any_app=a.app == _ITSELF)]
        over = [
            _resolved(alert, now)
            for identity, (_, alert) in told.items()
            if self._sees_all and identity not in ended and identity not in self._seen
        ]
        return wanted + over


def _send(notifier: Notifier, alert: Alert, now: datetime) -> str | None:
    """Why it failed, if another try at every look would be useless or would flood the others."""
    try:
        notifier.send(alert, now)
    except (RefusedError, PartlySentError) as error:
        log.warning("An alert about oodguard itself has failed: %r", str(error))
        return str(error)
    return None


def _alert(workspace: Workspace, spots: list[BlindSpot], now: datetime) -> Alert:
    first = spots[0]
    return Alert(
        key=f"{_KIND}-{first.reason}-{first.severity}",
        event=f"opened-{now.timestamp():.0f}",
        severity="page" if first.severity == "page" else "ticket",
        app=first.app or _ITSELF,
        kind=_KIND,
        title=first.title,
        summary=" ".join(spot.message for spot in spots),
        next_step=first.mend or "Run `oodguard doctor` on its host.",
        link=page_link(workspace.settings, ""),
        started_at=now,
    )


def _resolved(alert: Alert, now: datetime) -> Alert:
    return replace(
        alert,
        event=f"resolved-{now.timestamp():.0f}",
        state="resolved",
        summary=f"While it lasted: {alert.summary}",
        next_step=None,
        ended_at=now,
    )
