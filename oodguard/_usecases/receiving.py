"""Storing what arrives over HTTP. Each returns only once its whole batch is committed."""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from oodguard._errors import InputError
from oodguard._records import Trace, valid_app_name
from oodguard._store import apps
from oodguard._usecases.rejected import store_rows
from oodguard._usecases.sources import read_records
from oodguard._usecases.workspace import Workspace
from oodguard.connectors import BadRow
from oodguard_connectors._formats.otlp import decode_export
from oodguard_connectors._rows.identity import RowIds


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
    rows = list(read_records(records, "HTTP", log=log))
    with workspace.database.write() as connection:
        if rows and not _with_room(workspace, connection, [app]):
            raise InputError(_no_room(workspace, app))
        tally = store_rows(workspace, connection, app, rows)
    return Received(tally.added, tally.repeated, [row for row in rows if isinstance(row, BadRow)])


def receive_spans(
    workspace: Workspace, body: bytes, *, protobuf: bool, default_app: str
) -> tuple[int, str]:
    """Stores an OTLP export. Returns how many model calls were rejected, and why one was."""
    export = decode_export(body, protobuf=protobuf)
    rejected, reason = export.rejected, export.reason or ""
    by_app: dict[str, list[Trace | BadRow]] = defaultdict(list)
    with workspace.database.read() as connection:
        allowed = _with_room(workspace, connection, (c.app or default_app for c in export.calls))
    ids = RowIds(hashlib.sha256(body).hexdigest())
    for call in export.calls:
        try:
            app = valid_app_name(call.app or default_app)
        except InputError as error:
            rejected, reason = rejected + 1, reason or f"oodguard.app: {error}"
            continue
        if app in allowed:
            by_app[app].append(ids.named(call.trace))
        else:
            rejected, reason = rejected + 1, reason or _no_room(workspace, app)
    if rejected:
        # Few exporters show a partial success, so `doctor` must. One row is kept a reason.
        by_app[default_app].append(BadRow(source="OTLP", line=None, reason=reason, text=reason))
    if by_app:
        with workspace.database.write() as connection:
            for app in sorted(by_app):  # In one order, so that two requests cannot deadlock.
                store_rows(workspace, connection, app, by_app[app])
    return rejected, reason


def _with_room(workspace: Workspace, connection: Connection, names: Iterable[str]) -> set[str]:
    """Those that exist, and the first that there is room for: each app costs the worker time.

    Requests that arrive together may each take the last place.
    """
    known, wanted = {app.name for app in apps.every(connection)}, dict.fromkeys(names)
    new = [name for name in wanted if name not in known]
    return wanted.keys() - new[max(0, workspace.settings.server.max_apps - len(known)) :]


def _no_room(workspace: Workspace, app: str) -> str:
    return (
        f"There is no app '{app}', and the limit of {workspace.settings.server.max_apps:,} apps "
        "is reached. Send to one that exists and tell its calls apart by tags, or raise "
        "server.max_apps."
    )
