"""Asking an audit's questions of one target or two, and concluding from the replies."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from oodguard._core.settings.privacy import PrivacySettings
from oodguard._core.workspace import Workspace
from oodguard._evals.audit.job import Audit
from oodguard._evals.audit.marking.grading import Grade, grade
from oodguard._evals.audit.marking.plan import Question
from oodguard._evals.audit.marking.result import AuditResult, Record, conclude
from oodguard._evals.audit.marking.rows import Row
from oodguard._evals.audit.marking.slices import Sheet
from oodguard._evals.audit.output.traces import traces_of
from oodguard._evals.audit.recording import failures_in_words, target_record, versions
from oodguard._evals.audit.survey import survey_prompts
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.targets.calls import Call, Failure, Outcome
from oodguard._evals.targets.cost import Cost
from oodguard._evals.targets.opening import NamedTarget, open_runner
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.store import replies
from oodguard._ingest.intake import admit
from oodguard._ingest.privacy.redaction import Redactor
from oodguard._ingest.redaction import redact_reply, redactor
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Advance, Trace
from oodguard_connectors._rows.identity import MadeId

# With two sides, the fewest calls that one makes before the other has its turn.
_LEAST_TURN = 32
_STORED_AT_ONCE = 500
_OTHER_SIDE_HALTED = Failure("stopped", "not sent, because the other side had stopped")


@dataclass(frozen=True, slots=True)
class Audited:
    result: AuditResult
    traces: Sequence[Trace]
    problems: Sequence[str]
    """Why calls failed. These quote the target's error text, so keep them out of files."""


def audit_costs(workspace: Workspace, audit: Audit) -> list[tuple[NamedTarget, Cost]]:
    """What a run would cost, without sending anything. Sides that share a cap are added up."""
    costs: dict[str, tuple[NamedTarget, Cost]] = {}
    with _runners(workspace, audit) as runners:
        for side, runner, calls in zip(audit.sides, runners, audit.calls, strict=True):
            target, so_far = costs.get(side.target.name, (side.target, Cost()))
            costs[target.name] = target, so_far + runner.cost(calls)
    return [*costs.values()]


def run_audit(workspace: Workspace, audit: Audit, advance: Advance | None = None) -> Audited:
    started_at, clock = datetime.now(UTC), time.monotonic()
    with _runners(workspace, audit) as runners:
        cached = [
            _cached(runner, calls) for runner, calls in zip(runners, audit.calls, strict=True)
        ]
        outcomes = _ask_in_turns(runners, audit.calls, advance)
        digests = [r.digest(c) for r, own in zip(runners, audit.calls, strict=True) for c in own]
    sheet = _graded(workspace, audit, outcomes)
    answered = [found.question for found in sheet.grades[0] if found]
    survey = survey_prompts(workspace, answered, audit.plan.seed, with_keywords=audit.examples > 0)
    record = Record(
        started_at=started_at,
        seconds=time.monotonic() - clock,
        release=audit.release,
        targets=tuple(map(target_record, audit.sides, outcomes, cached)),
        versions=versions(),
    )
    result = conclude(
        sheet,
        dataset=audit.dataset,
        plan=audit.plan,
        limits=audit.limits.or_defaults(paired=len(audit.sides) > 1),
        survey=survey,
        record=record,
        examples=audit.examples,
    )
    promptings = [side.prompting for side in audit.sides]
    traces = [*map(redactor(workspace).trace, traces_of(sheet, promptings))]
    if not audit.release and not any(map(_may_be_resumed, outcomes)):
        # Nothing would tell the next run that the model behind the name had changed.
        with workspace.database.write() as connection:
            replies.delete(connection, digests)
    return Audited(result, traces, [*failures_in_words(audit, outcomes)])


def _may_be_resumed(outcomes: Sequence[Outcome]) -> bool:
    return any(isinstance(each, Failure) and each.code != "refused" for each in outcomes)


def store_traces(workspace: Workspace, app: str, traces: Sequence[Trace]) -> int:
    """Stores an audit's traces in an app, and returns how many were new."""
    added = 0
    for start in range(0, len(traces), _STORED_AT_ONCE):
        with workspace.database.write() as connection:
            batch = [replace(t, id=MadeId(t.id)) for t in traces[start : start + _STORED_AT_ONCE]]
            added += admit(workspace, connection, app, batch).added
    return added


@contextmanager
def _runners(workspace: Workspace, audit: Audit) -> Iterator[list[Runner]]:
    scope = f"audit {audit.release or ''}"
    fresh = audit.fresh
    with ExitStack() as stack:
        if _expects_secrets(workspace, audit):
            workspace, fresh = stack.enter_context(_in_memory_only(workspace)), True
        yield [
            stack.enter_context(open_runner(workspace, side.target, fresh=fresh, scope=scope))
            for side in audit.sides
        ]


def _expects_secrets(workspace: Workspace, audit: Audit) -> bool:
    """Redacted, any two card numbers would match, so such answers are graded as they come."""
    redact = redactor(workspace)
    return any(_redacted(row, redact).expected != row.expected for row in audit.dataset.rows)


def _in_memory_only(workspace: Workspace) -> Workspace:
    """Its runners neither redact a reply nor keep one."""
    privacy = PrivacySettings(redact=(), keep_text=False)
    return Workspace(workspace.settings.model_copy(update={"privacy": privacy}), workspace.hooks)


def _cached(runner: Runner, calls: Sequence[Call]) -> int:
    return runner.cost([*dict.fromkeys(calls)]).cached


def _ask_in_turns(
    runners: Sequence[Runner], calls: Sequence[Sequence[Call]], advance: Advance | None
) -> list[list[Outcome]]:
    """Two sides take turns, so that a run which is cut short has pairs to compare."""
    if len(runners) == 1:
        return [runners[0].run(calls[0], advance)]
    turn = max(_LEAST_TURN, *(8 * (runner.settings.concurrency or 1) for runner in runners))
    outcomes: list[list[Outcome]] = [[] for _ in runners]
    for start in range(0, len(calls[0]), turn):
        halted = any(runner.halted for runner in runners)
        for runner, own, found in zip(runners, calls, outcomes, strict=True):
            batch = own[start : start + turn]
            pointless = halted and not runner.halted and runner.cost(batch).calls
            found += [_OTHER_SIDE_HALTED] * len(batch) if pointless else runner.run(batch, advance)
    return outcomes


def _graded(workspace: Workspace, audit: Audit, outcomes: Sequence[Sequence[Outcome]]) -> Sheet:
    """Like is compared with like: both redacted, or neither. Only redacted text is passed on."""
    same, redact = Agreement(lambda: workspace.embedder), redactor(workspace)
    rows = {row.digest: _redacted(row, redact) for row in audit.dataset.rows}
    shown = [replace(each, row=rows[each.row.digest]) for each in audit.questions]
    unredacted = _expects_secrets(workspace, audit)

    def graded(asked: Question, question: Question, outcome: Outcome) -> Grade | None:
        if not isinstance(outcome, Reply):
            return None
        if not unredacted:
            return grade(question, outcome, same, exact=audit.plan.exact)
        found, trace = grade(asked, outcome, same, exact=audit.plan.exact), asked.row.trace
        reply = redact_reply(workspace, outcome, trace.prompt, trace.system, trace.context)
        return replace(found, question=question, reply=reply, flaw=redact.text(found.flaw))

    return Sheet(shown, [[*map(graded, audit.questions, shown, side)] for side in outcomes])


def _redacted(row: Row, redact: Redactor) -> Row:
    asked = row.trace.prompt, row.trace.system, row.trace.context
    expected, gold_reasoning, *_ = redact.together(row.expected, row.gold_reasoning, *asked)
    return replace(
        row,
        trace=redact.trace(row.trace),
        expected=expected or "",
        gold_reasoning=gold_reasoning,
        task=redact.text(row.task),
    )
