"""What datasets are drawn from, and whose traces each written file holds."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from oodguard._core.store.schema import Key, UtcTime, metadata, within
from oodguard._ingest.privacy.subject import KINDS, Mark, Subject, owner_marks
from oodguard._ingest.store import traces
from oodguard._review.store import current_verdicts, verdicts
from oodguard._review.store.current_verdicts import Judged
from oodguard._scoring.store import assessments
from oodguard._trace.records import Period, Trace

files = sa.Table(
    "dataset_files",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    # Its own, so that the hashes of two files cannot be joined.
    sa.Column("salt", sa.LargeBinary, nullable=False),
)

# Tied to no trace: a file outlives the traces that retention deletes.
lines = sa.Table(
    "dataset_lines",
    metadata,
    sa.Column("file", Key, sa.ForeignKey(files.c.key, ondelete="CASCADE"), primary_key=True),
    sa.Column("line", sa.Integer, primary_key=True),
    *(sa.Column(kind, sa.LargeBinary) for kind in KINDS),
)

# Characters. Thousands are read at once, so this bounds the memory.
_LONGEST_CONTEXT = 20_000


@dataclass(frozen=True, slots=True)
class Candidate:
    judged: Judged
    flagged: bool | None
    """None where it is not scored."""
    reviewed: bool


@dataclass(frozen=True, slots=True)
class Copy:
    """The lines of a written file that hold a subject's traces."""

    path: str
    time: datetime
    lines: list[int]


def candidates(connection: sa.Connection, app: str, period: Period) -> Iterator[Candidate]:
    """The judged traces in order of time, in flat memory."""
    said = verdicts.table.c
    reviewed = sa.exists().where(
        said.trace == traces.table.c.key, said.source == "review", said.undone_at.is_(None)
    )
    query = sa.select(
        *traces.COLUMNS,
        assessments.table.c.flagged,
        reviewed.label("reviewed"),
        *current_verdicts.COLUMNS,
    )
    query = query.select_from(
        traces.table.join(current_verdicts.table).outerjoin(assessments.table)
    )
    query = query.where(traces.table.c.app == app, within(traces.table.c.time, period))
    for stored, row in traces.whole(connection, traces.in_time_order(connection, query)):
        judged = Judged(stored.key, stored.trace, current_verdicts.from_row(row))
        yield Candidate(judged, row.flagged, row.reviewed)


def count_ungraded(connection: sa.Connection, app: str, period: Period) -> int:
    """The traces that have `expected`, and yet are not known to be right or wrong."""
    held = traces.table.c
    query = sa.select(sa.func.count()).where(held.app == app, within(held.time, period))
    ungraded = held.expected.is_not(None) & ~current_verdicts.is_judged(held.key)
    return connection.execute(query.where(ungraded)).scalar_one()


def newest_contexts(connection: sa.Connection, app: str, period: Period, limit: int) -> list[str]:
    held = traces.table.c
    query = sa.select(held.key)
    query = query.where(held.app == app, within(held.time, period), held.context.is_not(None))
    query = query.order_by(held.time.desc(), held.key.desc()).limit(limit)
    return [text[:_LONGEST_CONTEXT] for _, text in traces.with_text(connection, query, "context")]


def record(connection: sa.Connection, path: str, held: Sequence[Trace], now: datetime) -> None:
    """`held` has the trace of each line."""
    salt = secrets.token_bytes(16)
    insert = files.insert().values(time=now, path=path, salt=salt).returning(files.c.key)
    key = connection.scalar(insert)
    rows = [
        {"file": key, "line": line}
        | dict.fromkeys(KINDS)
        | {mark[0]: _digest(salt, mark) for mark in owner_marks(trace)}
        for line, trace in enumerate(held, 1)
    ]
    connection.execute(lines.insert(), rows)


def copies_of(connection: sa.Connection, subject: Subject) -> list[Copy]:
    """Oldest first. The hashes outlast `forget`, so that it can be asked again."""
    found = []
    for file in connection.execute(files.select().order_by(files.c.key)).all():
        theirs = (
            lines.c.file == file.key,
            lines.c[subject.kind] == _digest(file.salt, subject.mark),
        )
        query = sa.select(lines.c.line).where(*theirs).order_by(lines.c.line)
        if numbers := list(connection.scalars(query)):
            found.append(Copy(file.path, file.time, numbers))
    return found


def _digest(salt: bytes, mark: Mark) -> bytes:
    spelt = " ".join(mark).encode(errors="replace")
    return hashlib.blake2b(spelt, key=salt, digest_size=12).digest()
