"""Storing a batch of rows that arrives over HTTP, whole, in one transaction."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from oodguard._core.store import apps
from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import store_rows
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.sources import read_records
from oodguard._ingest.spool import checked_trace
from oodguard._sdk import packing
from oodguard._trace.errors import InputError


@dataclass(frozen=True, slots=True)
class Received:
    added: int
    repeated: int
    bad_rows: list[BadRow]


def receive_rows(
    workspace: Workspace, app: str, records: Sequence[Any], batch: bytes | None
) -> Received:
    """`batch` is the same on a retry. Without it, rows with no id and no time are new."""
    log = hashlib.sha256(batch).hexdigest() if batch else uuid.uuid4().hex
    rows = list(read_records(_unpacked(records), "HTTP", log=log))
    with workspace.database.write() as connection:
        if rows and not with_room(workspace, connection, [app]):
            raise InputError(no_room(workspace, app))
        counts = store_rows(workspace, connection, app, rows)
    return Received(counts.added, counts.repeated, [row for row in rows if isinstance(row, BadRow)])


def _unpacked(records: Sequence[Any]) -> list[Any]:
    """The SDK sends each message once in a batch. Such rows need none of the row reader."""
    unpacker, rows = packing.Unpacker(), list(records)
    for place, row in enumerate(records):
        if packing.is_packed(row):
            try:
                rows[place] = checked_trace(unpacker.unpack(row))
            except packing.TooManyItemsError as error:
                raise InputError(f"The batch has {error}. Send smaller ones.") from None
            except ValueError as error:
                text = json.dumps(row)
                rows[place] = BadRow(source="HTTP", line=place + 1, reason=str(error), text=text)
    return rows


def with_room(workspace: Workspace, connection: Connection, names: Iterable[str]) -> set[str]:
    """Those that exist, and the first that there is room for: each app costs the worker time.

    Requests that arrive together may each take the last place.
    """
    known, wanted = {app.name for app in apps.every(connection)}, dict.fromkeys(names)
    new = [name for name in wanted if name not in known]
    return wanted.keys() - new[max(0, workspace.settings.server.max_apps - len(known)) :]


def no_room(workspace: Workspace, app: str) -> str:
    return (
        f"There is no app '{app}', and the limit of {workspace.settings.server.max_apps:,} apps "
        "is reached. Send to one that exists and tell its calls apart by tags, or raise "
        "server.max_apps."
    )
