"""Whether traces can be stored, and for how much longer."""

import shutil
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection

from oodguard._admin.blind_spots.spots import BlindSpot
from oodguard._core.periods import span_in_words
from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.store import totals
from oodguard._trace.records import Period

LOW_BYTES = 200 * 2**20
"""A baseline, or another program's log, can take this much at once."""

# Less than one batch of traces needs.
_FULL_BYTES = 2**20
# A warning that comes before a long weekend still leaves working days.
_NOTICE = timedelta(days=7)
_DAY = timedelta(days=1)
_MEND = "Free some space or enlarge the disk, and set privacy.retention_days."


def unwritable(workspace: Workspace) -> BlindSpot | None:
    """Raises `UnavailableError` if the database is away."""
    database = workspace.database
    if database.file and shutil.disk_usage(database.file).free < _FULL_BYTES:
        cause: str | None = "its disk is full"
    else:
        cause = database.why_unwritable()
    if cause is None:
        return None
    message = f"{database.location} cannot be written ({cause}), so nothing is stored or scored."
    return BlindSpot("disk", "page", message, _MEND)


def filling(workspace: Workspace, now: datetime) -> Iterator[BlindSpot]:
    """Only for SQLite: PostgreSQL does not tell its clients how much space is left."""
    if not (file := workspace.database.file):
        return
    free = shutil.disk_usage(file).free
    message = f"The disk of {file} has {free / 2**20:,.0f} MiB free."
    left = _time_to_fill(workspace, free, now)
    if left is not None:
        forecast = f"At the last day's rate of traces it is full in {span_in_words(left)}."
        yield BlindSpot("disk", "ticket", f"{message} {forecast}", _MEND)
    elif free < LOW_BYTES:
        yield BlindSpot("disk", "ticket", message, _MEND)


def _time_to_fill(workspace: Workspace, free: int, now: datetime) -> timedelta | None:
    """If it is short. Traces count by their own time, so an old log is not taken for growth."""
    used, reusable = workspace.database.bytes_used_and_reusable()
    room = free + reusable
    if room > used * (_NOTICE / _DAY):  # Even if all came in a day. It spares summing every hour.
        return None
    retention = workspace.settings.privacy.retention_days
    kept_since = now - retention * _DAY if retention else None
    with workspace.database.read() as connection:
        names = [app.name for app in apps.every(connection)]
        kept, daily = (_received(connection, names, since) for since in (kept_since, now - _DAY))
    if not daily:
        return None
    growth = used * daily / kept
    levels_off_in_time = retention is not None and growth * retention < used + room
    return None if levels_off_in_time or room / growth > _NOTICE / _DAY else _DAY * (room / growth)


def _received(connection: Connection, names: list[str], since: datetime | None) -> int:
    if since is None:
        return sum(totals.ever(connection, name)["received"] for name in names)
    return sum(totals.summed(connection, name, Period(since))["received"] for name in names)
