"""When each background loop last ran, and whether it went well."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from oodguard._core.store.schema import UtcTime, metadata, upsert

DAMAGE = "damage"
"""Names the row that says the file is damaged. It is in no backup, so a restore is rid of it."""

STOPPED = "stopped"
"""Starts the name of the row that the `worker` or the `api` leaves as it ends."""

SETTINGS = "reload"
"""Starts the name of the row that a process keeps while it does not run on what the file says."""

# Nine missed beats: a busy or restarting worker is not a dead one.
_SILENT_AFTER = timedelta(seconds=90)

table = sa.Table(
    "heartbeats",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("error", sa.Text),
)


@dataclass(frozen=True, slots=True)
class Heartbeat:
    name: str
    """A job of the worker, such as `scoring`, or `connector.NAME`."""
    time: datetime
    error: str | None = None

    @property
    def is_job(self) -> bool:
        return self.name.partition(".")[0] not in ("api", "connector", DAMAGE, STOPPED, SETTINGS)

    def is_fresh(self, now: datetime) -> bool:
        return now - self.time < _SILENT_AFTER


def is_running(
    part: str, last: Heartbeat | None, beats: Mapping[str, Heartbeat], now: datetime
) -> bool:
    """A crash shows when the beats cease, and a clean stop at once, unless another goes on."""
    stop = beats.get(f"{STOPPED}.{part}")
    return last is not None and last.is_fresh(now) and not (stop and stop.time >= last.time)


def record_stop(connection: sa.Connection, part: str) -> None:
    record(connection, Heartbeat(f"{STOPPED}.{part}", datetime.now(UTC)))


def record(connection: sa.Connection, beat: Heartbeat) -> None:
    insert = upsert(connection, table).values(asdict(beat))
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=asdict(beat)))


def settings_problems(beats: Mapping[str, Heartbeat], now: datetime) -> list[str]:
    ours = (beat for name, beat in beats.items() if name.startswith(f"{SETTINGS}."))
    return sorted({beat.error for beat in ours if beat.error and beat.is_fresh(now)})


def clear(connection: sa.Connection, name: str, now: datetime) -> None:
    """Removes a process's row about its settings, and any that a killed one has left."""
    left = table.c.name.startswith(f"{SETTINGS}.") & (table.c.time < now - _SILENT_AFTER)
    connection.execute(table.delete().where((table.c.name == name) | left))


def try_writing(connection: sa.Connection, size: int) -> None:
    """Needs that many bytes of the disk, and leaves nothing."""
    beat = Heartbeat(uuid.uuid4().hex, datetime.now(UTC), "." * size)
    record(connection, beat)
    connection.execute(table.delete().where(table.c.name == beat.name))


def every(connection: sa.Connection) -> dict[str, Heartbeat]:
    return {row.name: Heartbeat(*row) for row in connection.execute(table.select())}
