"""Alerts on their way to each channel."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, upsert

Status = Literal["waiting", "sending", "repeating", "sent", "failed"]

table = sa.Table(
    "outbox",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("due_at", UtcTime),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("alert", sa.JSON, nullable=False),
    sa.UniqueConstraint("subject", "channel", "event"),
    sa.Index(None, "due_at"),
    sa.Index(None, "created_at"),
    sqlite_autoincrement=True,
)


@dataclass(frozen=True, slots=True)
class Message:
    key: int
    channel: str
    subject: str
    """The incident or report. Its messages reach a channel in order."""
    event: str
    status: Status
    created_at: datetime
    due_at: datetime | None
    """When it next needs attention. None once it is finished."""
    failures: int
    error: str | None
    alert: dict[str, Any]


_other = table.alias()
_same_subject = (_other.c.subject == table.c.subject) & (_other.c.channel == table.c.channel)
_has_newer = sa.exists().where(_same_subject, _other.c.key > table.c.key)
_has_unsent_older = sa.exists().where(
    _same_subject, _other.c.key < table.c.key, _other.c.status.in_(["waiting", "sending"])
)


def add(
    connection: sa.Connection,
    channel: str,
    subject: str,
    event: str,
    alert: dict[str, Any],
    now: datetime,
) -> int | None:
    """Returns its key. An event that the channel has been given before adds nothing."""
    insert = upsert(connection, table).on_conflict_do_nothing()
    named = insert.values(channel=channel, subject=subject, event=event, alert=alert)
    waiting = named.values(status="waiting", created_at=now, due_at=now, failures=0)
    key: int | None = connection.scalar(waiting.returning(table.c.key))
    return key


def last_told(connection: sa.Connection, subject: str) -> dict[str, Message]:
    """The newest message of the subject, on each channel that has had one."""
    query = table.select().where(table.c.subject == subject, ~_has_newer)
    return {row.channel: Message(*row) for row in connection.execute(query)}


def latest_like(connection: sa.Connection, part: str) -> list[Message]:
    """Likewise, of every subject that holds `part`."""
    query = table.select().where(table.c.subject.contains(part, autoescape=True), ~_has_newer)
    return [Message(*row) for row in connection.execute(query)]


def channels_due(connection: sa.Connection, now: datetime) -> set[str]:
    return set(connection.scalars(sa.select(table.c.channel).where(table.c.due_at <= now)))


def claim(
    connection: sa.Connection, channel: str, now: datetime, until: datetime
) -> Message | None:
    """Takes the next due message, and returns it as it was before it was taken."""
    overtaken = table.update().where(table.c.channel == channel, table.c.status == "repeating")
    connection.execute(overtaken.where(_has_newer).values(status="sent", due_at=None))
    query = table.select().where(table.c.channel == channel, table.c.due_at <= now)
    query = query.where(~_has_unsent_older).order_by(table.c.due_at, table.c.key).limit(1)
    row = connection.execute(query.with_for_update(skip_locked=True, of=table)).first()
    if row is None:
        return None
    update(connection, row.key, status="sending", due_at=until)
    return Message(*row)


def update(connection: sa.Connection, key: int, **values: object) -> None:
    connection.execute(table.update().where(table.c.key == key).values(**values))


def hold_channel(connection: sa.Connection, channel: str, until: datetime) -> None:
    early = (table.c.channel == channel) & (table.c.due_at < until)
    connection.execute(table.update().where(early).values(due_at=until))


def send_again(connection: sa.Connection, now: datetime) -> int:
    """Queues failed messages again, unless later news has overtaken them."""
    chosen = table.update().where(table.c.status == "failed", ~_has_newer)
    values = {"status": "waiting", "due_at": now, "created_at": now, "failures": 0}
    return connection.execute(chosen.values(values)).rowcount


def newest(connection: sa.Connection, limit: int) -> list[Message]:
    query = table.select().order_by(table.c.key.desc()).limit(limit)
    return [Message(*row) for row in connection.execute(query)]


def undelivered(connection: sa.Connection, since: datetime) -> Counter[str]:
    """By channel, the recent messages that last met an error."""
    query = sa.select(table.c.channel).where(
        table.c.error.is_not(None), table.c.created_at >= since
    )
    return Counter(connection.scalars(query))
