"""Which steps wait in the database for the rest of their trace, how long, and with what text."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from oodguard._core.storable import storable_trace
from oodguard._core.store.schema import pages
from oodguard._core.workspace import Workspace
from oodguard._ingest.otlp.assembly import Assembly
from oodguard._ingest.otlp.layers import has_reply
from oodguard._ingest.otlp.steps import (
    Content,
    Evaluation,
    Frame,
    Layer,
    Step,
    Supply,
    text_of,
    with_text,
)
from oodguard._ingest.privacy.subject import Subject
from oodguard._ingest.redaction import redactor
from oodguard._ingest.revising import REVISED_WITHIN
from oodguard._ingest.store import steps, tombstones
from oodguard._ingest.tombstones import living_traces
from oodguard._trace.records import Trace

# Where no text is to be kept: enough for nearly any model to answer, and its span to be sent.
_KEPT_BRIEFLY = timedelta(minutes=2)
# Six times the 5 seconds for which an SDK batches spans by default.
_SPAN_COMES_WITHIN = timedelta(seconds=30)


def kept_for(workspace: Workspace) -> timedelta:
    return REVISED_WITHIN if workspace.settings.privacy.keep_text else _KEPT_BRIEFLY


def keep_steps(
    workspace: Workspace, connection: Connection, assembly: Assembly, earlier: Sequence[Step]
) -> None:
    """Writes what the assembly has changed, which began with `earlier`."""
    now, every = datetime.now(UTC), [*assembly.steps(Step)]
    # A frame matters only around a call, or for naming the owner of one that is yet to come.
    bearing = {s.trace_id for s in every if not isinstance(s, Frame) or s.session or s.user}
    kept = [step for step in every if step.trace_id in bearing]
    if not workspace.settings.privacy.keep_text:
        kept = [*_without_spent_text(kept)]
    before = {(step.key, step.piece): step for step in earlier}
    changed = [step for step in kept if before.pop((step.key, step.piece), None) != step]
    steps.put(
        connection, ((_redacted(workspace, s), _due(workspace, s, now)) for s in changed), now
    )
    steps.discard(connection, before.values())


def _due(workspace: Workspace, step: Step, now: datetime) -> datetime | None:
    """A call's logs come without its span where that was sampled out, or is sent elsewhere."""
    if isinstance(step, Content) and not step.used:
        is_last = step.said is None or has_reply(step.said)
        return now + (_SPAN_COMES_WITHIN if is_last else kept_for(workspace) - _SPAN_COMES_WITHIN)
    waits = isinstance(step, Evaluation) and not step.used
    return now + kept_for(workspace) - _SPAN_COMES_WITHIN if waits else None


def _without_spent_text(kept: Sequence[Step]) -> Iterator[Step]:
    """Text is spent once a call has it, a model call has followed it, or its trace has ended."""
    used_until: dict[str, float] = defaultdict(lambda: -1)
    answered = set()
    for step in kept:
        if isinstance(step, Layer):
            used_until[step.trace_id] = max(used_until[step.trace_id], step.start)
            answered |= {step.key} if step.answered else set()
        elif isinstance(step, Frame) and not step.parent_id:
            used_until[step.trace_id] = float("inf")
    for step in kept:
        if isinstance(step, Supply) and step.end <= used_until[step.trace_id]:
            yield replace(step, arguments="", result="", passages=())
        elif isinstance(step, Layer) and step.bare and step.answered:
            yield replace(step, bare=None)
        elif isinstance(step, Evaluation):
            yield from () if step.used else [replace(step, reason=None)]
        elif not (isinstance(step, Content) and step.used and step.key in answered):
            yield step


def _redacted(workspace: Workspace, step: Step) -> Step:
    if said := text_of(step):
        step = with_text(step, redactor(workspace).trace(storable_trace(said)))
    if isinstance(step, Layer) and step.unread:
        return replace(step, unread=replace(step.unread, text=""))
    return step


def drop_forgotten(connection: Connection, assembly: Assembly) -> None:
    """A trace may be found to be someone's only after they were forgotten."""
    if not tombstones.secret(connection):
        return
    named = [s for s in assembly.steps(Step) if s.user or s.session or isinstance(s, Layer)]
    calls = [
        Trace(prompt="", id=s.own_id, session=s.session, user=s.user, time=_began(s)) for s in named
    ]
    living = {call.id for call in living_traces(connection, calls)}
    theirs = [step for step in named if step.own_id not in living]
    around = assembly.steps(Step, {step.trace_id for step in theirs})
    for step in _not_of_others([*around], theirs):
        assembly.discard(step)


def erase_steps(
    workspace: Workspace, subject: Subject, sessions: Collection[str], ids: Collection[str]
) -> None:
    """For `forget`, after its tombstones: `sessions` and `ids` are those of the subject's calls."""
    users = [subject.name] if subject.kind == "user" else []
    with workspace.database.read() as connection:
        trace_ids = steps.traces_naming(connection, users, sessions, ids)
    for page in pages(trace_ids):
        with workspace.database.write() as connection, steps.locked(connection, page):
            every = steps.of_traces(connection, page, logs=True)
            theirs = [
                step
                for step in every
                if step.user in users or step.session in sessions or _names_any(step, ids)
            ]
            steps.discard(connection, _not_of_others(every, theirs))
    with workspace.database.write() as connection:
        steps.discard_evaluations(connection, ids)


def _names_any(step: Step, ids: Collection[str]) -> bool:
    return step.own_id in ids or (isinstance(step, Layer) and step.call in ids)


def _not_of_others(every: Sequence[Step], theirs: Sequence[Step]) -> list[Step]:
    """A tool's span does not say whose it is, so all of a trace goes but other users' spans."""
    users, keys = {step.user for step in theirs}, {step.key for step in theirs}
    others = {step.key for step in every if step.user and step.user not in users} - keys
    return [step for step in every if step.key not in others]


def _began(step: Step) -> datetime | None:
    return datetime.fromtimestamp(step.start / 1e9, UTC) if step.start else None
