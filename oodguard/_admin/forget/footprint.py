"""What a subject has left in the store, noted before any of it is deleted."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import product

from oodguard._admin.store import erasure
from oodguard._core.workspace import Workspace
from oodguard._ingest.known_logs import owner_digest, row_digest
from oodguard._ingest.privacy.subject import Mark, Subject, owner_marks, text_mark
from oodguard._trace.records import Trace
from oodguard._trace.textless import has_text


@dataclass(slots=True)
class Footprint:
    subject: Subject
    until: datetime
    """Now, or the time of a trace whose clock ran ahead."""
    keys: set[int] = field(default_factory=set)
    apps: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    texts: set[Mark] = field(default_factory=set)
    calls: set[Mark] = field(default_factory=set)
    """What tells a replay of the stored traces from a new call."""
    labels: set[str] = field(default_factory=set)
    """Tag values and personas, which an incident may name."""
    log_rows: set[str] = field(default_factory=set)
    has_context: bool = False

    def add(self, trace: Trace) -> None:
        self.until = max(self.until, trace.time or self.until)
        self.ids.update(filter(None, [trace.id]))
        self.texts |= {text_mark(trace), text_mark(trace, ownerless=True)}
        self.labels.update(filter(None, [*trace.tags.values(), trace.persona]))
        self.has_context |= bool(trace.context)
        # Its row in a file may have had no id, or no time.
        for trace_id, time in product((trace.id, None), (trace.time, None)):
            self.log_rows.add(row_digest(replace(trace, id=trace_id, time=time)))

    def covers(self, member: Trace) -> bool:
        return self.subject.mark in owner_marks(member) or text_mark(member) in self.texts

    @property
    def marks(self) -> list[Mark]:
        """Those of its traces. They may hold until a time to come, which its name must not."""
        return [*self.texts, *self.calls, *(("judged", each) for each in self.ids)]


def find_footprint(workspace: Workspace, subject: Subject) -> Footprint:
    found = Footprint(subject, datetime.now(UTC), log_rows={owner_digest(subject.mark)})
    if subject.kind == "trace":
        found.ids.add(subject.name)
    with workspace.database.read() as connection:
        for stored, identity in erasure.traces_of(connection, subject):
            found.keys.add(stored.key)
            found.apps.add(stored.app)
            found.add(stored.trace)
            found.calls.add(("identity", identity.hex()))
            if stored.trace.id and has_text(stored.trace):
                found.calls.add(("worded", stored.trace.id))
    return found
