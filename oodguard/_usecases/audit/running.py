"""Asking an audit's questions of one target or two, and concluding from the replies."""

import hashlib
import platform
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from urllib.parse import urlsplit

from oodguard._audit.grading import grade
from oodguard._audit.judgement import Limits
from oodguard._audit.plan import Plan, Question, questions_for
from oodguard._audit.result import AuditResult, Record, TargetRecord, conclude
from oodguard._audit.rows import Dataset, Row
from oodguard._audit.slices import Sheet
from oodguard._audit.styles import Prompting
from oodguard._audit.traces import traces_of
from oodguard._errors import InputError
from oodguard._payloads.draft import Reply
from oodguard._privacy.redaction import Redactor
from oodguard._probes.agreement import Agreement
from oodguard._probes.calls import Call, Failure, Outcome
from oodguard._records import Advance, Trace
from oodguard._targets.cost import Cost
from oodguard._targets.runner import Runner
from oodguard._usecases.audit.survey import survey_prompts
from oodguard._usecases.intake import admit
from oodguard._usecases.redaction import redactor
from oodguard._usecases.targets import NamedTarget, open_runner
from oodguard._usecases.workspace import Workspace
from oodguard._version import __version__

_LEAST_TURN = 32
_STORED_AT_ONCE = 500
_MOST_MODELS = 5
_LIBRARIES = ("rapidfuzz", "sacrebleu", "numpy", "scipy")
_OTHER_SIDE_HALTED = Failure("stopped", "not sent, because the other side had stopped")


@dataclass(frozen=True, slots=True)
class Side:
    target: NamedTarget
    prompting: Prompting


@dataclass(frozen=True, kw_only=True)
class Audit:
    dataset: Dataset
    sides: Sequence[Side]
    """The target, then the reference if there is one."""
    plan: Plan
    limits: Limits
    release: str | None = None
    """Cached replies are reused only under the same one."""
    fresh: bool = False
    examples: int

    def __post_init__(self) -> None:
        if len(self.sides) == 1 and self.limits.max_regression is not None:
            raise InputError("--max-regression compares with a reference. Name one with --against.")

    @cached_property
    def questions(self) -> list[Question]:
        return questions_for(self.dataset.rows, self.plan)

    @cached_property
    def calls(self) -> list[list[Call]]:
        """For each side."""
        return [[each.call(side.prompting) for each in self.questions] for side in self.sides]


@dataclass(frozen=True, slots=True)
class Audited:
    result: AuditResult
    traces: Sequence[Trace]
    problems: Sequence[str]
    """Why calls failed. They quote the target, so they are for the terminal and for no file."""


def audit_costs(workspace: Workspace, audit: Audit) -> list[tuple[NamedTarget, Cost]]:
    """Sides that share a daily cap are added up. Sends nothing."""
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
    sheet = _graded(workspace, audit, outcomes)
    answered = [found.question for found in sheet.grades[0] if found]
    survey = survey_prompts(workspace, answered, audit.plan.seed, with_keywords=audit.examples > 0)
    record = Record(
        started_at=started_at,
        seconds=time.monotonic() - clock,
        release=audit.release,
        targets=tuple(map(_record_of, audit.sides, outcomes, cached)),
        versions={"oodguard": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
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
    return Audited(result, traces, [*_problems(audit, outcomes)])


def store_traces(workspace: Workspace, app: str, traces: Sequence[Trace]) -> int:
    """Returns how many were new."""
    added = 0
    for start in range(0, len(traces), _STORED_AT_ONCE):
        with workspace.database.write() as connection:
            batch = traces[start : start + _STORED_AT_ONCE]
            added += admit(workspace, connection, app, batch).added
    return added


@contextmanager
def _runners(workspace: Workspace, audit: Audit) -> Iterator[list[Runner]]:
    first, *others = zip((side.target.settings for side in audit.sides), audit.calls, strict=True)
    if first in others:
        raise InputError(
            "Both sides would get the same calls. Give the reference another target, model, "
            "template or system prompt."
        )
    scope = f"audit {audit.release or ''}"
    with ExitStack() as stack:
        yield [
            stack.enter_context(open_runner(workspace, side.target, fresh=audit.fresh, scope=scope))
            for side in audit.sides
        ]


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
    """Replies come redacted, so they are compared with redacted rows. Only those are quoted."""
    same, redact = Agreement(lambda: workspace.embedder), redactor(workspace)
    rows = {row.digest: _redacted(row, redact) for row in audit.dataset.rows}
    questions = [replace(each, row=rows[each.row.digest]) for each in audit.questions]
    grades = [
        [
            grade(question, outcome, same, exact=audit.plan.exact)
            if isinstance(outcome, Reply)
            else None
            for question, outcome in zip(questions, side, strict=True)
        ]
        for side in outcomes
    ]
    return Sheet(questions, grades)


def _redacted(row: Row, redact: Redactor) -> Row:
    return replace(
        row,
        trace=redact.trace(row.trace),
        expected=redact.text(row.expected),
        gold_reasoning=redact.text(row.gold_reasoning),
        task=redact.text(row.task),
    )


def _record_of(side: Side, outcomes: Sequence[Outcome], cached: int) -> TargetRecord:
    name, settings = side.target.name, side.target.settings
    url = settings.url and _without_query(settings.url)
    models = Counter(each.model for each in outcomes if isinstance(each, Reply) and each.model)
    return TargetRecord(
        name=url if url and name == settings.url else name,
        type=settings.type,
        url=url,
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


def _without_query(url: str) -> str:
    """A query may hold a signature or a token."""
    return urlsplit(url)._replace(query="", fragment="").geturl()


def _sha256(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def _problems(audit: Audit, outcomes: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    """A line for each side and kind of failure, which names the first row that it hit."""
    for side, found in zip(audit.sides, outcomes, strict=True):
        pairs = zip(audit.questions, found, strict=True)
        failures = [(q.row, each) for q, each in pairs if isinstance(each, Failure)]
        for code, count in Counter(failure.code for _, failure in failures).items():
            row, first = next(pair for pair in failures if pair[1].code == code)
            where = f", first for {row.trace.id or row.trace.prompt[:60]!r}"
            yield (
                f"{_without_query(side.target.name)}: no reply to {count:,} of {len(found):,} calls"
                f"{where if code == 'refused' else ''}: {first.message}"
            )
