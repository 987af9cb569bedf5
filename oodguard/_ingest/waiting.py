"""Which steps wait in the database for the rest of their trace, how long, and with what text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from oodguard._core.storable import storable_text, storable_trace
from oodguard._core.workspace import Workspace
from oodguard._ingest.otlp.assembly import Assembly
from oodguard._ingest.otlp.layers import has_reply
from oodguard._ingest.otlp.steps import Content, Evaluation, Frame, Layer, Step, Supply
from oodguard._ingest.redaction import redactor
from oodguard._ingest.revising import REVISED_WITHIN
from oodguard._ingest.store import steps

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
    return now + kept_for(workspace) - _SPAN_COMES_WITHIN if isinstance(step, Evaluation) else None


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
            yield replace(step, reason=None)
        elif not (isinstance(step, Content) and step.used and step.key in answered):
            yield step


def _redacted(workspace: Workspace, step: Step) -> Step:
    redact = redactor(workspace)
    if isinstance(step, Supply):
        texts = map(storable_text, (step.name, step.arguments, step.result, *step.passages))
        name, arguments, result, *passages = (text or "" for text in redact.together(*texts))
        return replace(step, name=name, arguments=arguments, result=result, passages=(*passages,))
    if isinstance(step, Content) and step.said:
        return replace(step, said=redact.trace(storable_trace(step.said)))
    if isinstance(step, Layer) and (step.bare or step.unread):
        bare = step.bare and redact.trace(storable_trace(step.bare))
        return replace(step, bare=bare, unread=step.unread and replace(step.unread, text=""))
    if isinstance(step, Evaluation):
        return replace(step, reason=redact.together(step.reason)[0])
    return step
