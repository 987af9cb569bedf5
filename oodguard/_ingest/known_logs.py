"""Telling a log that has been read before from a new one, by its first rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from oodguard._core.workspace import Workspace
from oodguard._ingest.intake import prepare
from oodguard._ingest.privacy.subject import Mark, owner_marks
from oodguard._ingest.protocols import BadRow
from oodguard._ingest.repeats import arrivals
from oodguard._ingest.rows.calls import calls_of
from oodguard._ingest.rows.ids import RereadId, content_of, digest
from oodguard._ingest.store import logs, tombstones
from oodguard._ingest.store.logs import Log
from oodguard._ingest.tombstones import living_arrivals, living_traces
from oodguard._trace.records import Trace

Head = tuple[str | None, ...]
"""A digest of each of a log's first rows, with None for one that is bad or forgotten."""

# So many rows in the same order are no coincidence: a shorter file is an older copy.
_CONVINCING_ROWS = 10


def recognise(
    workspace: Workspace,
    app: str,
    name: str,
    rows: Sequence[Trace | BadRow],
    written_at: datetime,
) -> str:
    """The key of the log that begins with these rows: a known log's, or a new one."""
    name = digest(name)  # It is only ever compared, and a path may name a person.
    digests = _digests(rows)
    every = [_aliases(workspace, r, digests[id(r)]) if isinstance(r, Trace) else "" for r in rows]
    with workspace.database.write() as connection:
        head = _head(workspace, connection, app, rows, digests, written_at)
        aliases = tuple(each if row else "" for row, each in zip(head, every, strict=True))
        log = _known(connection, app, name, head) or Log(digest(head), name, head, aliases, ())
        if _good(head) >= _good(log.head):
            log = replace(log, head=head, aliases=aliases)
        seen = replace(log, name=name, lengths=tuple({*log.lengths, len(head)}))
        logs.save(connection, app, seen, datetime.now(UTC))
    return log.key


def key_if_known(
    workspace: Workspace,
    app: str,
    name: str,
    rows: Sequence[Trace | BadRow],
    written_at: datetime,
) -> str | None:
    """As `recognise`, but a new log is not recorded."""
    with workspace.database.write() as connection:
        head = _head(workspace, connection, app, rows, _digests(rows), written_at)
        log = _known(connection, app, digest(name), head)
    return log.key if log else None


def _head(
    workspace: Workspace,
    connection: Connection,
    app: str,
    rows: Sequence[Trace | BadRow],
    digests: Mapping[int, str],
    written_at: datetime,
) -> Head:
    traces = living_traces(connection, [r for r in rows if isinstance(r, Trace)], written_at)
    if tombstones.secret(connection):
        # A row's id follows from the head, so here its text alone can show that it is forgotten.
        named = [trace if trace.id else replace(trace, id=RereadId("?")) for trace in traces]
        arrived = arrivals(connection, app, named)
        kept = {*map(id, living_arrivals(workspace, connection, arrived))}
        traces = [trace for trace, each in zip(traces, arrived, strict=True) if id(each) in kept]
    living = {id(trace): digests[id(trace)] for trace in traces}
    return tuple(living.get(id(row)) for row in rows)


def _known(connection: Connection, app: str, name: str, head: Head) -> Log | None:
    known = logs.starting_with(connection, app, set(filter(None, head)))
    return max(
        (log for log in known if _is_same(log, name, head)),
        key=lambda log: (min(_good(log.head), _good(head)), len(head) in log.lengths),
        default=None,
    )


def _digests(rows: Sequence[Trace | BadRow]) -> dict[int, str]:
    """Of the good ones, by `id`."""
    return {id(row): row_digest(row) for row in rows if isinstance(row, Trace)}


def row_digest(row: Trace) -> str:
    return content_of(row)[:12]


def owner_digest(mark: Mark) -> str:
    return digest(*mark)[:12]


def _aliases(workspace: Workspace, row: Trace, own: str) -> str:
    """More digests by which `forget` finds the row: of its stored form, and of its owners.

    The row's own digest cannot be made again from a trace that is redacted, textless or expired.
    """
    stored = prepare(workspace, calls_of(row)[-1])
    return " ".join(
        [own if stored is row else row_digest(stored), *map(owner_digest, owner_marks(stored))]
    )


def _is_same(log: Log, name: str, head: Head) -> bool:
    if _begins_with(head, log.head):
        # Tomorrow's file may well open with the one prompt that today's held.
        return len(log.head) > 1 or len(head) <= len(log.head) or name == log.name
    is_older_copy = len(head) in log.lengths or _good(head) >= _CONVINCING_ROWS
    return is_older_copy and _begins_with(log.head, head)


def _begins_with(rows: Head, start: Head) -> bool:
    """A bad row on either side may since have been mended or deleted.

    >>> _begins_with(("a", "b", "c", "d"), ("a", None, "c")), _begins_with(("a", "d"), ("a", "b"))
    (True, False)
    """
    reached = {0}
    for wanted in start:
        for at in sorted(reached):
            while at < len(rows) and rows[at] is None and at + 1 not in reached:
                reached.add(at := at + 1)
        matched = {
            at + 1
            for at in reached
            if at < len(rows) and (wanted is None or rows[at] in (wanted, None))
        }
        reached = matched | reached if wanted is None else matched
    return bool(reached)


def _good(head: Head) -> int:
    return len(head) - head.count(None)
