"""Asking an audit's questions of one target or two, and concluding from the replies."""

import hashlib
import platform
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version

from oodguard._core.settings.ingest import PrivacySettings
from oodguard._core.workspace import Workspace
from oodguard._evals.audit.job import Audit, Side
from oodguard._evals.audit.marking.axes import Survey
from oodguard._evals.audit.marking.grading import Grade, grade
from oodguard._evals.audit.marking.plan import Question
from oodguard._evals.audit.marking.result import AuditResult, RunRecord, TargetRecord, conclude
from oodguard._evals.audit.marking.rows import Row
from oodguard._evals.audit.marking.slices import Sheet
from oodguard._evals.audit.output.traces import traces_of
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.targets.calls import Failure, Outcome, TargetCall, call_for
from oodguard._evals.targets.chat import texts_of
from oodguard._evals.targets.cost import Cost
from oodguard._evals.targets.opening import NamedTarget, open_runner
from oodguard._evals.targets.runner import Runner
from oodguard._evals.targets.store import replies
from oodguard._ingest.intake import admit
from oodguard._ingest.privacy.redaction import Redactor
from oodguard._ingest.redaction import redact_reply, redactor
from oodguard._ingest.rows.ids import MadeId
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._trace.errors import OodguardError
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Advance, Trace
from oodguard._version import __version__

# With two sides, the fewest calls that one makes before the other has its turn: several rounds
# for its threads, and little to lose if the run is then cut short.
_LEAST_TURN = 32
_STORED_AT_ONCE = 500
_OTHER_SIDE_HALTED = Failure("stopped", "not sent, because the other side had stopped")

_MOST_MODELS = 5
_LIBRARIES = ("rapidfuzz", "sacrebleu", "numpy", "scipy")

# Fewer cannot show what the usual form is.
_LEAST_PROMPTS = 30
# Enough to tell the oddest band, under 1%, and each one must be embedded.
_MOST_FITTED = 1_000
_KEYWORDS = 3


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
    record = RunRecord(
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


def _cached(runner: Runner, calls: Sequence[TargetCall]) -> int:
    return runner.cost([*{runner.digest(call): call for call in calls}.values()]).cached


def _ask_in_turns(
    runners: Sequence[Runner], calls: Sequence[Sequence[TargetCall]], advance: Advance | None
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
        found = grade(asked, outcome, same, exact=audit.plan.exact)
        reply = redact_reply(workspace, outcome, *texts_of(call_for(asked.row.trace)))
        return replace(found, question=question, reply=reply, flaw=redact.text(found.flaw))

    return Sheet(shown, [[*map(graded, audit.questions, shown, side)] for side in outcomes])


def _redacted(row: Row, redact: Redactor) -> Row:
    asked = texts_of(call_for(row.trace))
    expected, gold_reasoning, *_ = redact.together(row.expected, row.gold_reasoning, *asked)
    return replace(
        row,
        trace=redact.trace(row.trace),
        expected=expected or "",
        gold_reasoning=gold_reasoning,
        task=redact.text(row.task),
    )


def versions() -> dict[str, str]:
    """Of everything that can change a figure."""
    own = {"oodguard": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def target_record(side: Side, outcomes: Sequence[Outcome], cached: int) -> TargetRecord:
    settings = side.target.settings
    models = Counter(each.model for each in outcomes if isinstance(each, Reply) and each.model)
    return TargetRecord(
        name=side.target.shown_name,
        type=settings.type,
        url=side.target.shown_url,
        model=settings.model or settings.function,
        served_by=tuple(model for model, _ in models.most_common(_MOST_MODELS)),
        temperature=settings.temperature,
        max_tokens=settings.max_tokens,
        extra=tuple(settings.extra),
        template_digest=_sha256(side.prompting.template),
        system_digest=_sha256(side.prompting.system),
        calls=len(outcomes),
        cached=cached,
        failed=dict(Counter(each.code for each in outcomes if isinstance(each, Failure))),
    )


def failures_in_words(audit: Audit, outcomes: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    """A line for each side and kind of failure. A refusal also names the first row that it hit."""
    for side, found in zip(audit.sides, outcomes, strict=True):
        pairs = zip(audit.questions, found, strict=True)
        failures = [(q.row, each) for q, each in pairs if isinstance(each, Failure)]
        for code, count in Counter(failure.code for _, failure in failures).items():
            row, first = next(pair for pair in failures if pair[1].code == code)
            where = f", first for {row.trace.id or row.trace.prompt[:60]!r}"
            yield (
                f"{side.target.shown_name}: no reply to {count:,} of {len(found):,} calls"
                f"{where if code == 'refused' else ''}: {first.message}"
            )


def _sha256(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def survey_prompts(
    workspace: Workspace, questions: Sequence[Question], seed: int, *, with_keywords: bool
) -> Survey:
    """With too few prompts or no embedder, the survey is empty and has a note that says why."""
    rows = [question.row for question in questions]
    copies = [question for question in questions if question.change]
    needs_topics = not any(row.task for row in rows)
    if not copies and not needs_topics:
        return Survey()
    usual = [*dict.fromkeys(row.trace.prompt for row in rows if not row.shifted)]
    if len(usual) < _LEAST_PROMPTS:
        too_few = f"Format alignment needs at least {_LEAST_PROMPTS} different prompts."
        return Survey(notes=(too_few,) if copies else ())
    # A prompt that the baseline has seen looks more usual than it is, and so do its copies.
    originals = dict.fromkeys(question.row.trace.prompt for question in copies)
    others = [prompt for prompt in usual if prompt not in originals]
    fitted = (others if len(others) >= _LEAST_PROMPTS else usual)[:_MOST_FITTED]
    asked = (question.prompt for question in (questions if needs_topics else copies))
    prompts = dict.fromkeys([*asked, *originals])
    try:
        embedder = workspace.embedder
        baseline = fit_baseline([Trace(prompt=prompt) for prompt in fitted], embedder, seed=seed)
    except OodguardError as error:
        return Survey(notes=(f"Format alignment and topics were not measured. {error}",))
    scored = baseline.assess([Trace(prompt=prompt) for prompt in prompts], embedder)
    names = [
        (with_keywords and ", ".join(topic.keywords[:_KEYWORDS])) or f"topic {topic.index + 1}"
        for topic in baseline.topics
    ]
    return Survey(
        alignment={
            each.trace.prompt: min(10**-axis.score, 1)
            for each in scored
            if (axis := each.assessment.axes.get("format"))
        },
        topics={each.trace.prompt: names[each.topic] for each in scored if needs_topics},
        notes=("The rows name no task (--map task=COLUMN), so their topics stand in.",)
        if needs_topics and len(names) > 1
        else (),
    )
