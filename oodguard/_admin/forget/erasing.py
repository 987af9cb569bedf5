"""`forget` itself. What leads to other data is deleted last, so a broken run can be rerun."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from oodguard._admin.forget import members
from oodguard._admin.forget.copies import scrub_copies
from oodguard._admin.forget.footprint import Footprint, erase_spooled, find_footprint, note_spooled
from oodguard._admin.forget.histories import scrub_histories
from oodguard._admin.forget.members import Holding
from oodguard._admin.store import erasure
from oodguard._core.storable import storable_id, storable_text
from oodguard._core.store.schema import pages
from oodguard._core.workspace import DATABASE_FILE, Workspace
from oodguard._ingest import tombstones
from oodguard._ingest.privacy.subject import Kind, Mark, Subject, names_in
from oodguard._ingest.store import rejected
from oodguard._ingest.store.tombstones import count_erasure
from oodguard._ingest.waiting import erase_steps
from oodguard._trace.errors import InputError
from oodguard._tuning.datasets import store as datasets

COUNTED = (
    *("traces", "assessments", "verdicts", "review_items", "probes", "cached_replies"),
    *("baseline_members", "quoted_neighbors", "rejected_rows", "spooled_records", "file_records"),
    *("histories", "incidents", "reports", "alerts"),
)


@dataclass(frozen=True, slots=True)
class ChangedBaseline:
    app: str
    version: int
    members: int
    refitted: bool
    """If not, too few members remained, and it was erased."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt:
    """It does not say who was forgotten, so it can be kept."""

    by: Kind
    time: datetime
    dry_run: bool
    counts: dict[str, int]
    baselines: list[ChangedBaseline]
    datasets: list[datasets.Copy]
    """Written files that hold the subject, and that their owner must mend."""
    notes: list[str]


def forget(workspace: Workspace, kind: Kind, name: str, *, dry: bool) -> Receipt:
    """In all apps. A dry run counts the same things, and changes nothing."""
    if not name.strip():
        raise InputError(f"Name the {kind} to forget: the value given is empty.")
    subject = Subject(kind, storable_id(name) if kind == "trace" else storable_text(name))
    home, database = workspace.settings.home, workspace.database

    def bury(marks: list[Mark], until: datetime) -> None:
        """Before each search, so that nothing arrives behind it."""
        if marks and not dry:
            with database.write() as connection:
                tombstones.bury(connection, marks, until)

    bury([subject.mark], datetime.now(UTC))
    found = find_footprint(workspace, subject)
    note_spooled(home, found)
    bury(found.marks, found.until)
    holdings = members.find_holdings(workspace, found)
    for holding in holdings:
        found.apps.add(holding.info.app)
        for member in [*filter(found.covers, holding.members)]:
            found.add(member)
    bury(found.marks, found.until)

    counts = scrub_copies(workspace, found, dry=dry)
    counts["spooled_records"] = erase_spooled(home, found, dry=dry)
    counts.update(_erase_loose_rows(workspace, found, holdings, dry=dry))
    for holding in holdings:
        counts["baseline_members"] += len(holding.members)
        counts["quoted_neighbors"] += (
            members.count_neighbors(workspace, holding)
            if dry
            else members.take_out(workspace, found, holding)
        )
    counts["histories"] = scrub_histories(workspace, found, dry=dry)
    for keys in pages(found.keys):
        with database.read() if dry else database.write() as connection:
            for app in [] if dry else sorted(found.apps):
                erasure.lock(connection, app)
            counts.update(erasure.delete_traces(connection, keys, dry=dry))
    if not dry:
        _erase_late_copies(workspace, found, holdings)
        database.wipe_free_space()
    with database.read() as connection:
        copies = datasets.copies_of(connection, subject)
    return Receipt(
        by=kind,
        time=datetime.now(UTC),
        dry_run=dry,
        counts={what: counts[what] for what in COUNTED},
        baselines=[
            ChangedBaseline(each.info.app, each.info.version, len(each.members), each.viable)
            for each in holdings
        ],
        datasets=copies,
        notes=_notes(workspace, holdings),
    )


def _erase_late_copies(workspace: Workspace, found: Footprint, holdings: list[Holding]) -> None:
    """Erases what workers copied meanwhile. Once the erasure is counted, they discard theirs."""
    scrub_copies(workspace, found, dry=False)  # A report may yet copy an incident.
    with workspace.database.write() as connection:
        count_erasure(connection)
    scrub_copies(workspace, found, dry=False)
    _erase_loose_rows(workspace, found, holdings, dry=False)


def _erase_loose_rows(
    workspace: Workspace, found: Footprint, holdings: list[Holding], *, dry: bool
) -> Counter[str]:
    """Rows that belong to no stored trace, and so are not deleted with one."""
    database, subject = workspace.database, found.subject
    with database.read() as connection:
        texts = erasure.rejected_texts(connection)
        bad = [key for key, text in texts if subject.name in names_in(text)]
    counts = Counter(rejected_rows=len(bad))
    if not dry:
        erase_steps(workspace, subject, found.sessions, found.ids)
    with database.read() if dry else database.write() as connection:
        for keys in pages([] if dry else bad):
            rejected.remove(connection, keys)
        if not dry:
            for app, session in found.spoken:
                erasure.drop_reasons(connection, app, session)
        for by, judged in (("trace_id", found.ids), ("session", found.sessions)):
            for ids in pages(judged):
                counts["verdicts"] += erasure.delete_early_feedback(connection, by, ids, dry=dry)
        refitted = {holding.info.app for holding in holdings}
        counts["cached_replies"] = erasure.delete_replies(
            connection, subject, refitted, whole=bool(found.apps), dry=dry
        )
        counts["file_records"] = erasure.blank_log_rows(connection, found.log_rows, dry=dry)
    return counts


def _notes(workspace: Workspace, holdings: list[Holding]) -> list[str]:
    notes = [
        f"Baseline {each.info.version} of app '{each.info.app}' has too few members left to be "
        "fitted again. If it is the active one, scoring waits for `oodguard baseline fit`."
        for each in holdings
        if not each.viable
    ]
    notes.append("Not reached: backups, exports, source files, and messages already sent.")
    if workspace.database.engine.dialect.name == "postgresql":
        notes.append(
            "PostgreSQL keeps deleted rows in its files and WAL until it reuses the space."
        )
        if (left := workspace.settings.home / DATABASE_FILE).exists():
            notes.append(f"{left} is not the database in use, and is not reached. Delete it.")
    return notes
