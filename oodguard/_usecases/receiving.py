"""Storing what arrives over HTTP. Each returns only once its whole batch is committed."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oodguard._errors import InputError
from oodguard._records import Trace, valid_app_name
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


def receive_rows(workspace: Workspace, app: str, records: Sequence[Any], batch: bytes) -> Received:
    """`batch` must be the same on a retry: rows with no id and no time are named after it."""
    rows = list(read_records(records, "HTTP", log=hashlib.sha256(batch).hexdigest()))
    with workspace.database.write() as connection:
        tally = store_rows(workspace, connection, app, rows)
    return Received(tally.added, tally.repeated, [row for row in rows if isinstance(row, BadRow)])


def receive_spans(
    workspace: Workspace, body: bytes, *, protobuf: bool, default_app: str
) -> tuple[int, str]:
    """Stores an OTLP export. Returns how many model calls were rejected, and why one was."""
    export = decode_export(body, protobuf=protobuf)
    rejected, reason = export.rejected, export.reason or ""
    by_app: dict[str, list[Trace | BadRow]] = defaultdict(list)
    ids = RowIds(hashlib.sha256(body).hexdigest())
    for call in export.calls:
        try:
            app = valid_app_name(call.app or default_app)
        except InputError as error:
            rejected, reason = rejected + 1, reason or f"oodguard.app: {error}"
        else:
            by_app[app].append(ids.named(call.trace))
    if rejected:
        # Few exporters show a partial success, so `doctor` must. One row is kept a reason.
        by_app[default_app].append(BadRow(source="OTLP", line=None, reason=reason, text=reason))
    if by_app:
        with workspace.database.write() as connection:
            for app in sorted(by_app):  # In one order, so that two requests cannot deadlock.
                store_rows(workspace, connection, app, by_app[app])
    return rejected, reason
