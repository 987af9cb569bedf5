"""Storing what files and configured sources hold, each row once."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path

from oodguard._core.settings.settings import Settings
from oodguard._core.storable import storable_text
from oodguard._core.store import apps, heartbeats
from oodguard._core.workspace import Workspace
from oodguard._ingest.discovery import build_source
from oodguard._ingest.files.opening import STDIN
from oodguard._ingest.files.source import FileSource, file_batches, leftovers, source_name
from oodguard._ingest.following.source import FollowSource
from oodguard._ingest.intake import RowCounts, as_rejected, store_rows
from oodguard._ingest.known_logs import key_if_known, recognise
from oodguard._ingest.misdated import is_misdated
from oodguard._ingest.protocols import BadRow, Batch, Source
from oodguard._ingest.rows.ids import RereadId, RowIds
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.pairing import Unpaired
from oodguard._ingest.store import pending, positions, rejected
from oodguard._ingest.store.rejected import Rejected
from oodguard._ingest.store.traces import STATED_TIME_TAG
from oodguard._ingest.tombstones import living_traces
from oodguard._trace.errors import ConflictError, InputError, OodguardError, UnavailableError
from oodguard._trace.records import Trace

log = logging.getLogger(__name__)

# A heartbeat is a write, which an idle source should not make at every batch.
_BEAT_SECONDS = 5
# How soon a source that is back is read again. Trying costs little.
_LONGEST_REST_SECONDS = 5
# Three rests, so that a source that fails at each start never looks well between them.
_RECOVERED_SECONDS = 3 * _LONGEST_REST_SECONDS
# So that `worker --once` ends even if a source is never idle.
_ONCE_SECONDS = 300
_MISDATED = (
    "rows that are dated in the future get the time of ingest, and keep their own in the tag "
    f"{STATED_TIME_TAG}. Check the clock that wrote them"
)


@dataclass(frozen=True, slots=True)
class Ingested:
    counts: RowCounts
    errors: tuple[str, ...]
    """One for each file that could not be read to its end."""


def ingest_files(
    workspace: Workspace,
    app: str,
    paths: Sequence[str],
    field_map: list[str] | None = None,
    on_batch: Callable[[Batch], None] = lambda batch: None,
) -> Ingested:
    """Commits a batch at a time, so an interrupted run is finished by running it again."""
    parsed, unpaired = FieldMap.parse(field_map), Unpaired()
    readings = [(path, file_batches(path, parsed, unpaired)) for path in paths]
    counts, errors = RowCounts(), []
    for path, batches in [*readings, ("", leftovers(unpaired))]:
        try:
            for batch, stored in _store_log(workspace, app, path, batches):
                counts += stored
                on_batch(batch)
        except InputError as error:
            errors.append(str(error))
    return Ingested(counts, tuple(errors))


def waiting_to_be_scored(workspace: Workspace, app: str) -> int | None:
    """None if the app has no baseline to score them against."""
    with workspace.database.read() as connection:
        if any(each.name == app and each.baseline for each in apps.every(connection)):
            return pending.backlog(connection, app).waiting
    return None


def _store_log(
    workspace: Workspace, app: str, path: str, batches: Iterator[Batch]
) -> Iterator[tuple[Batch, RowCounts]]:
    began = datetime.now(UTC)
    if (first := next(batches, None)) is None:
        return
    # Without a good row at its head a file cannot be told from another.
    known = any(isinstance(row, Trace) for row in first.rows)
    name = str(Path(path).absolute())
    key = recognise(workspace, app, name, first.rows, _written_at(path)) if known else path
    ids, rows_read, warned = RowIds(key, RereadId), 0, False
    # A log that starts in the past, or has no times, waits behind live traffic, whole and in order.
    start = next((row.time for row in first.rows if isinstance(row, Trace)), None)
    backfill = not (start and pending.is_live(start, began))
    for batch in chain([first], batches):
        rows = [_named(row, ids, key, n) for n, row in enumerate(batch.rows, start=rows_read)]
        rows_read += len(rows)
        stored = _store_written(
            workspace.current(), app, rows, _written_at(path), backfill=backfill
        )
        if not warned and any(isinstance(r, Trace) and is_misdated(r, began) for r in rows):
            batch = replace(batch, notes=[*batch.notes, f"{source_name(path)}: {_MISDATED}"])
            warned = True
        yield batch, stored
    if known:
        with workspace.database.write() as connection:
            rejected.remove_mended(connection, app, key, rows_read=rows_read, began=began)


def _store_written(
    workspace: Workspace,
    app: str,
    rows: Sequence[Trace | Rejected],
    written_at: datetime,
    *,
    backfill: bool,
) -> RowCounts:
    """A file that is older than an erasure holds no new call, whether or not its rows say so."""
    traces = [row for row in rows if isinstance(row, Trace)]
    bad = [row for row in rows if isinstance(row, Rejected)]
    with workspace.database.write() as connection:
        living = living_traces(connection, traces, written_at)
        stored = store_rows(workspace, connection, app, [*living, *bad], backfill=backfill)
    return stored + RowCounts(repeated=len(traces) - len(living))


def _written_at(path: str) -> datetime:
    """Asked after rows are read, so that it holds for a file that is still growing."""
    with suppress(OSError, ValueError, OverflowError):
        if path != STDIN and Path(path).is_file():
            return datetime.fromtimestamp(Path(path).stat().st_mtime, UTC)
    return datetime.now(UTC)


def _named(row: Trace | BadRow, ids: RowIds, key: str, ordinal: int) -> Trace | Rejected:
    if isinstance(row, Trace):
        return ids.named(row)
    return replace(as_rejected(row), id=ids.next_id(row), log=key, ordinal=ordinal)


def open_connector(settings: Settings, name: str) -> Source:
    """Raises `InputError` if its settings are wrong. Nothing is read yet."""
    chosen = settings.connectors[name]
    try:
        return build_source(chosen.type, chosen.options)
    except InputError as error:
        raise InputError(f"Mend [connectors.{name}] in oodguard.toml: {error}") from None


def check_connectors(settings: Settings) -> None:
    for name in settings.connectors:
        open_connector(settings, name)


def run_connector(workspace: Workspace, name: str, stop: threading.Event) -> None:
    """Reads one configured source until `stop`, and starts it again whenever it fails."""
    heartbeat, failures = _Heartbeat(workspace, name), 0
    while not stop.is_set():
        try:
            with closing(_store_source(workspace, name)) as batches:
                for batch in batches:
                    _log_batch(name, batch)
                    heartbeat.beat()
                    failures = 0
                    if stop.is_set():
                        return
            while not stop.wait(1):
                heartbeat.beat()
        except ConflictError:  # Another worker is reading it: stand by.
            stop.wait(_LONGEST_REST_SECONDS)
        except Exception as error:
            heartbeat.fail(error)
            stop.wait(min(2**failures, _LONGEST_REST_SECONDS))
            failures += 1


def read_connectors_once(workspace: Workspace) -> int:
    """Reads each configured source until it is idle. Returns how many rows there were."""
    rows = 0
    for name in workspace.settings.connectors:
        heartbeat, give_up = _Heartbeat(workspace, name), time.monotonic() + _ONCE_SECONDS
        try:
            with closing(_store_source(workspace, name)) as batches:
                for batch in batches:
                    _log_batch(name, batch)
                    rows += len(batch.rows)
                    if batch == Batch() or time.monotonic() > give_up:
                        break
            heartbeat.beat()
        except Exception as error:  # The other sources, and the scoring, still get their turn.
            heartbeat.fail(error)
    return rows


def _store_source(workspace: Workspace, name: str) -> Generator[Batch, None, None]:
    """Each batch, once it is committed."""
    source, settings = open_connector(workspace.settings, name), workspace.settings.connectors[name]
    if isinstance(source, FileSource):
        stored = _store_log(workspace, settings.app, source.path, source.read())
        yield from (batch for batch, _ in stored)
        return
    # A position means nothing to another type of source.
    connector = f"{name} ({settings.type})"
    with workspace.database.read() as connection:
        position = positions.of(connection, connector)
    if isinstance(source, FollowSource):
        batches = source.read(position, partial(_ingested_as, workspace, settings.app))
    else:
        batches = source.read(position)
    try:
        for batch in batches:
            reached = position if batch.position is None else batch.position
            if batch.rows or reached != position:
                with workspace.database.write() as connection:
                    if reached is not None:
                        positions.move(connection, connector, position, reached)
                    store_rows(workspace.current(), connection, settings.app, batch.rows)
                position = reached
            yield batch
    finally:
        if isinstance(batches, Generator):
            batches.close()


def _ingested_as(workspace: Workspace, app: str, path: Path, field_map: FieldMap) -> str | None:
    with suppress(InputError):  # Following it will say what is wrong.
        first = next(file_batches(str(path), field_map, Unpaired()))
        return key_if_known(
            workspace, app, str(path.absolute()), first.rows, _written_at(str(path))
        )
    return None


def _log_batch(name: str, batch: Batch) -> None:
    for note in batch.notes:
        log.info("Connector %s: %s", name, repr(note)[1:-1])
    if bad := sum(isinstance(row, BadRow) for row in batch.rows):
        log.warning("Connector %s kept %d bad rows; see `oodguard rejected list`.", name, bad)


class _Heartbeat:
    """A connector's heartbeat, from which `doctor` tells why nothing is arriving."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace = workspace
        self._name = name
        self._due = 0.0
        self._error: str | None = None
        self._failed_at = -math.inf

    def beat(self) -> None:
        # A source that fails soon after each start has not recovered.
        if time.monotonic() - self._failed_at > _RECOVERED_SECONDS:
            self._error = None
        if time.monotonic() >= self._due:
            self._record()

    def fail(self, cause: Exception) -> None:
        expected = isinstance(cause, OodguardError)
        error = str(cause) if expected else f"{type(cause).__name__}: see the worker's log"
        if error != self._error:
            log.error("Connector %s: %s", self._name, error, exc_info=None if expected else cause)
        self._error, self._failed_at = storable_text(error), time.monotonic()
        with suppress(UnavailableError):
            self._record()

    def _record(self) -> None:
        beat = heartbeats.Heartbeat(f"connector.{self._name}", datetime.now(UTC), self._error)
        with self._workspace.database.write() as connection:
            heartbeats.record(connection, beat)
        self._due = time.monotonic() + _BEAT_SECONDS
