"""Telling people: alerts enter an outbox with the change that they report, and are retried."""

import logging
import time
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlencode

from pydantic import TypeAdapter
from sqlalchemy import Connection

from oodguard._core.settings.alerts import AnyChannel
from oodguard._core.settings.settings import Settings
from oodguard._core.storable import storable_text
from oodguard._core.store import heartbeats
from oodguard._core.workspace import Workspace
from oodguard._incidents.channels.alert import Alert
from oodguard._incidents.channels.notifier import (
    DeliveryError,
    Notifier,
    PartlySentError,
    RefusedError,
    TryLaterError,
)
from oodguard._incidents.channels.registry import notifier_for
from oodguard._incidents.store import outbox
from oodguard._incidents.store.outbox import Message, Status
from oodguard._trace.errors import InputError, NotFoundError

log = logging.getLogger(__name__)

Clock = Callable[[], datetime]

_STORED = TypeAdapter(Alert)
# Far longer than a send may take, and short enough that a crash delays a page little.
_SENDER_PRESUMED_DEAD_AFTER = timedelta(minutes=2)
# A blip costs a page seconds, and a channel that comes back is told within minutes.
_FIRST_RETRY = timedelta(seconds=5)
_SLOWEST_RETRY = timedelta(minutes=5)
# It outlasts a night of outage. `alert retry` can send it later still.
_GIVE_UP_AFTER = timedelta(hours=24)
# One full mailbox must neither flood the others nor keep later news from them.
_MOST_REPEATS_FOR_A_FEW = 3
_REPEAT_AN_ENDING_FOR = timedelta(minutes=5)
# So that one channel's backlog does not hold up the others.
_MOST_IN_ONE_STEP = 10


def enqueue(
    workspace: Workspace, connection: Connection, alert: Alert, only: Collection[str] | None = None
) -> None:
    """Queues an alert for each channel that wants it, in the caller's transaction.

    A channel that has heard of an incident hears the rest of it, whatever its severity becomes.
    """
    told = outbox.last_told(connection, alert.identity)
    for name, channel in workspace.settings.alerts.channels.items():
        if only is not None and name not in only:
            continue
        if name in told or (alert.state == "firing" and wants(channel, alert)):
            news = replace(alert.for_channel(channel), round=_round(alert, told.get(name)))
            stored = _STORED.dump_python(news, mode="json")
            outbox.add(connection, name, alert.identity, alert.event, stored, datetime.now(UTC))


def _round(alert: Alert, last: Message | None) -> int:
    """A new harm starts a new one. A change of severity wakes someone without that."""
    if last is None:
        return 0
    before = _STORED.validate_python(last.alert)
    return before.round + (alert.event.startswith("raised-") and alert.severity == before.severity)


def untold(workspace: Workspace, connection: Connection, alert: Alert) -> list[str]:
    """The channels that want this alert, and have heard nothing of its subject."""
    told = outbox.last_told(connection, alert.identity)
    channels = workspace.settings.alerts.channels
    return [name for name, each in channels.items() if name not in told and wants(each, alert)]


def deliver_due(workspace: Workspace, clock: Clock = lambda: datetime.now(UTC)) -> int:
    """Sends what is due, on all channels at once so that a slow one delays no other."""
    with workspace.database.read() as connection:
        due = outbox.channels_due(connection, clock()) & workspace.settings.alerts.channels.keys()
    if not due:
        return 0
    with ThreadPoolExecutor(len(due)) as pool:
        return sum(pool.map(partial(_deliver_on, workspace, clock), due))


def recent(workspace: Workspace, limit: int) -> list[tuple[Message, Alert]]:
    with workspace.database.read() as connection:
        return [(m, _STORED.validate_python(m.alert)) for m in outbox.newest(connection, limit)]


def latest_of_kind(workspace: Workspace, kind: str) -> list[tuple[Message, Alert]]:
    """The last that each channel was told of each subject whose key starts with `kind`."""
    with workspace.database.read() as connection:
        found = outbox.latest_like(connection, f"/{kind}-")
    return [(message, _STORED.validate_python(message.alert)) for message in found]


def enter_as_done(
    workspace: Workspace, channel: str, alert: Alert, now: datetime, error: str | None
) -> None:
    """For an alert that did not wait in the outbox. With an error, it has failed for good."""
    stored = _STORED.dump_python(alert, mode="json")
    with workspace.database.write() as connection:
        if key := outbox.add(connection, channel, alert.identity, alert.event, stored, now):
            status, error = ("failed", storable_text(error)) if error else ("sent", None)
            outbox.update(connection, key, status=status, due_at=None, error=error)


def retry_undelivered(workspace: Workspace) -> int:
    with workspace.database.write() as connection:
        return outbox.send_again(connection, datetime.now(UTC))


def send_test(workspace: Workspace, only: str | None = None) -> dict[str, str | None]:
    """Fires and resolves an alert on each channel, now. Returns each one's error, if any."""
    channels = workspace.settings.alerts.channels
    if not channels:
        raise InputError(
            f"No channel is set up. Add an [alerts.channels.NAME] table to "
            f"{workspace.settings.home / 'oodguard.toml'}; docs/alerts.md has examples."
        )
    if only is not None and only not in channels:
        raise NotFoundError(f"No channel is named {only!r}. Choose from: {', '.join(channels)}.")
    return {name: _test(workspace, channels[name]) for name in ([only] if only else channels)}


def why_alerts_would_not_go(workspace: Workspace) -> str | None:
    """A test alert is sent by the command itself, so it proves nothing of the worker."""
    with workspace.database.read() as connection:
        beats, now = heartbeats.every(connection), datetime.now(UTC)
    if not heartbeats.is_running("worker", beats.get("alerts"), beats, now):
        return "No worker is running, and real alerts need one. Start `oodguard serve`."
    if problems := heartbeats.settings_problems(beats, now):
        return f"The worker may have other channels than these. {problems[0]}"
    return None


def wants(channel: AnyChannel, alert: Alert, *, any_app: bool = False) -> bool:
    its_app = any_app or not channel.apps or alert.app in channel.apps
    return its_app and alert.severity in channel.severities


@dataclass(frozen=True, slots=True)
class _Outcome:
    status: Status
    due_at: datetime | None = None
    error: str | None = None


def _deliver_on(workspace: Workspace, clock: Clock, name: str) -> int:
    notifier = notifier_for(workspace.settings.alerts.channels[name])
    for count in range(_MOST_IN_ONE_STEP):
        now = clock()
        with workspace.database.write() as connection:
            message = outbox.claim(connection, name, now, now + _SENDER_PRESUMED_DEAD_AFTER)
        if message is None:
            return count
        outcome = _attempt(notifier, message, now)
        with workspace.database.write() as connection:
            _record(connection, message, outcome)
        time.sleep(notifier.spacing.total_seconds())
    return _MOST_IN_ONE_STEP


def _attempt(notifier: Notifier, message: Message, now: datetime) -> _Outcome:
    alert = _STORED.validate_python(message.alert)
    age, ending = now - message.created_at, alert.is_quiet
    try:
        notifier.send(alert, now)
    except DeliveryError as error:
        # Alertmanager drops an alert that is not repeated, so it is retried while that is firing.
        lasting = notifier.repeat_every is not None and not ending
        enough = isinstance(error, PartlySentError) and message.failures >= _MOST_REPEATS_FOR_A_FEW
        if isinstance(error, RefusedError) or enough or (age > _GIVE_UP_AFTER and not lasting):
            return _Outcome("failed", error=str(error))
        wait = min(_FIRST_RETRY * 2 ** min(message.failures, 10), _SLOWEST_RETRY)
        asked = error.after if isinstance(error, TryLaterError) else wait
        return _Outcome("waiting", now + max(wait, asked), str(error))
    if notifier.repeat_every and not (ending and age > _REPEAT_AN_ENDING_FOR):
        return _Outcome("repeating", now + notifier.repeat_every)
    return _Outcome("sent")


def _record(connection: Connection, message: Message, outcome: _Outcome) -> None:
    outbox.update(
        connection,
        message.key,
        status=outcome.status,
        due_at=outcome.due_at,
        error=outcome.error and storable_text(outcome.error),
        failures=message.failures + 1 if outcome.error else 0,
    )
    if outcome.error:
        log.warning("An alert to %s is %s: %r", message.channel, outcome.status, outcome.error)
    if outcome.status == "waiting" and outcome.due_at:
        outbox.hold_channel(connection, message.channel, outcome.due_at)


def _test(workspace: Workspace, channel: AnyChannel) -> str | None:
    now, notifier = datetime.now(UTC), notifier_for(channel)
    alert = Alert(
        key=f"test-{uuid.uuid4().hex[:8]}",
        event="opened",
        severity=next(iter(channel.severities), "ticket"),
        app="oodguard",
        kind="test",
        title="Test alert",
        summary="Someone ran `oodguard alert test`. Nothing is wrong.",
        link=page_link(workspace.settings, ""),
        started_at=now,
    )
    try:
        notifier.send(alert, now)
        time.sleep(notifier.spacing.total_seconds())
        notifier.send(replace(alert, event="resolved", state="resolved", ended_at=now), now)
    except DeliveryError as error:
        return str(error)
    return None


def incident_link(settings: Settings, incident: int) -> str:
    return page_link(settings, "incident", id=incident)


def page_link(settings: Settings, page: str, **query: object) -> str:
    base = (settings.public_url or settings.dashboard.address(settings.server).url).rstrip("/")
    return f"{base}/{page}" + (f"?{urlencode(query)}" if query else "")
