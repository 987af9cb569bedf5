"""What a subject has left in the store and the spool, noted before any of it is deleted."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from oodguard._admin.forget.words import OwnWords
from oodguard._admin.store import erasure
from oodguard._core.workspace import Workspace
from oodguard._ingest.known_logs import owner_digest, row_digest
from oodguard._ingest.privacy.exchanges import own_marks
from oodguard._ingest.privacy.subject import Mark, Subject, owner_marks, text_mark
from oodguard._ingest.twins import SPAN_TAG
from oodguard._sdk import segments
from oodguard._sdk.wire import Record
from oodguard._trace.declaration import Label, texts_in
from oodguard._trace.errors import UnavailableError
from oodguard._trace.records import Trace, fields_holding
from oodguard._trace.textless import has_text

# As long as a shipper waits for the request during which it holds a segment.
_PATIENCE_SECONDS = 30


@dataclass(slots=True)
class Footprint:
    subject: Subject
    until: datetime
    """Now, or the time of a trace whose clock ran ahead."""
    keys: set[int] = field(default_factory=set)
    apps: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    """Those whose verdicts go too. To forget one call is not to forget its session."""
    texts: set[Mark] = field(default_factory=set)
    calls: set[Mark] = field(default_factory=set)
    """What tells a replay of the stored traces, or of their words, from a new call."""
    labels: set[str] = field(default_factory=set)
    """Tag values and personas, which an incident may name."""
    log_rows: set[str] = field(default_factory=set)
    has_context: bool = False
    spoken: dict[tuple[str, str], OwnWords] = field(default_factory=dict)
    """By app and session. Other calls of a session may stay, with these in their histories."""

    def add(self, trace: Trace) -> None:
        self.until = max(self.until, trace.time or self.until)
        self.ids.update(filter(None, [trace.id, trace.response_id, trace.tags.get(SPAN_TAG)]))
        self.add_session(trace.session)
        self.texts |= {text_mark(trace), text_mark(trace, ownerless=True)}
        labels = [getattr(trace, name) for name in fields_holding(Label)]
        self.labels.update(text for _, text in texts_in(labels) if text)
        self.has_context |= bool(trace.context)
        # Its row in a file may have had no id, or no time.
        for trace_id, stated in product((trace.id, None), (trace.time, None)):
            self.log_rows.add(row_digest(replace(trace, id=trace_id, time=stated)))

    def add_session(self, session: object) -> None:
        if isinstance(session, str) and self.subject.kind != "trace":
            self.sessions.add(session)

    def covers(self, member: Trace) -> bool:
        return self.subject.mark in owner_marks(member) or text_mark(member) in self.texts

    @property
    def marks(self) -> list[Mark]:
        """Those of its traces. They may hold until a time to come, which its name must not."""
        judged: list[Mark] = [("judged", each) for each in self.ids]
        judged += [("judged session", each) for each in self.sessions]
        return [*self.texts, *self.calls, *judged]


def find_footprint(workspace: Workspace, subject: Subject) -> Footprint:
    found = Footprint(subject, datetime.now(UTC), log_rows={owner_digest(subject.mark)})
    if subject.kind == "trace":
        found.ids.add(subject.name)
    elif subject.kind == "session":
        found.sessions.add(subject.name)
    with workspace.database.read() as connection:
        for stored, identity in erasure.traces_of(connection, subject):
            found.keys.add(stored.key)
            found.apps.add(stored.app)
            found.add(stored.trace)
            found.calls.add(("identity", identity.hex()))
            if stored.trace.id and has_text(stored.trace):
                found.calls.add(("worded", stored.trace.id))
            found.calls.update(own_marks(stored.trace))
            if session := stored.trace.session:
                found.spoken.setdefault((stored.app, session), OwnWords()).add(stored.trace)
    return found


def note_spooled(home: Path, found: Footprint) -> None:
    for record in (r for segment in _segments(home) for r in segment.read() if _owns(found, r)):
        found.ids.add(record.body["id"])
        found.add_session(record.body.get("session"))


def erase_spooled(home: Path, found: Footprint, *, dry: bool) -> int:
    count = 0
    for segment in _segments(home):
        records = segment.read()
        kept = [r for r in records if not (_owns(found, r) or _is_verdict_on(found, r))]
        count += len(records) - len(kept)
        if not dry:  # Even if all are kept: a line that was cut off may be anyone's.
            segment.keep_only(kept)
    return count


def _owns(found: Footprint, record: Record) -> bool:
    return record.kind == "trace" and record.body.get(found.subject.field) == found.subject.name


def _is_verdict_on(found: Footprint, record: Record) -> bool:
    trace_id, session = (str(record.body.get(name)) for name in ("trace_id", "session"))
    return record.kind == "verdict" and (trace_id in found.ids or session in found.sessions)


def _segments(home: Path) -> Iterator[segments.Segment]:
    for path in [path for folder in segments.folders(home) for path in segments.waiting(folder)]:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while path.exists():
            with segments.claim(path) as segment:
                if segment:
                    yield segment
                    break
            if time.monotonic() > give_up:
                raise UnavailableError(f"Another process holds {path}. Run `forget` again.")
