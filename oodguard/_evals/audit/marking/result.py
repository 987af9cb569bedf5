"""What an audit found, with all that is needed to run it again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from oodguard._core.intervals import Estimate
from oodguard._evals.audit.marking.axes import Axis, Survey, groups_of
from oodguard._evals.audit.marking.judgement import Gate, GateStatus, Limits, judge, verdict_of
from oodguard._evals.audit.marking.length import LengthFit, fit_length
from oodguard._evals.audit.marking.plan import Plan
from oodguard._evals.audit.marking.rows import Dataset
from oodguard._evals.audit.marking.slices import Group, Sheet, Slice
from oodguard._trace.payloads.split import is_cut_off

SIDE_NAMES = ("Target", "Reference")

_LONGEST_QUOTE = 240
_LONGEST_WORD = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetRecord:
    """Who was asked. It goes into shared files, so it holds no secret and no prompt."""

    name: str
    type: str
    url: str | None
    model: str | None
    served_by: tuple[str, ...]
    """The models that the replies named."""
    temperature: float | None
    max_tokens: int
    extra: tuple[str, ...]
    """The names of the further fields in each request."""
    template_digest: str | None
    system_digest: str | None
    calls: int
    cached: int
    failed: Mapping[str, int]
    """How many calls failed, by `FailureCode`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DataRecord:
    name: str
    digest: str
    rows_read: int
    rows: int
    length_unit: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRecord:
    """When and with what the audit ran."""

    started_at: datetime
    seconds: float
    release: str | None
    targets: tuple[TargetRecord, ...]
    versions: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class SideSummary:
    """What is measured once for each side, and not for each slice."""

    length_fit: LengthFit | None
    right_with_reasoning: int
    right_with_wrong_reasoning: int
    wrong_reasoning: Estimate | None


@dataclass(frozen=True, slots=True)
class WrongReply:
    """A reply of the target's that was wrong, or right for a wrong reason."""

    id: str | None
    prompt: str
    expected: str
    answer: str
    flaw: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditResult:
    verdict: GateStatus
    gates: Sequence[Gate]
    overall: Slice
    axes: Mapping[Axis, Sequence[Slice]]
    sides: Sequence[SideSummary]
    examples: Sequence[WrongReply]
    notes: Sequence[str]
    data: DataRecord
    plan: Plan
    record: RunRecord

    @property
    def paired(self) -> bool:
        return len(self.sides) > 1


def conclude(
    sheet: Sheet,
    *,
    dataset: Dataset,
    plan: Plan,
    limits: Limits,
    survey: Survey,
    record: RunRecord,
    examples: int,
) -> AuditResult:
    groups = groups_of(sheet, survey)
    gates = judge(sheet, groups, limits)
    return AuditResult(
        verdict=verdict_of(gates),
        gates=gates,
        overall=sheet.measure(Group("overall", sheet.unchanged)),
        axes={axis: [*map(sheet.measure, along)] for axis, along in groups.items()},
        sides=[_summary(sheet, side, dataset) for side in range(len(sheet.grades))],
        examples=_examples(sheet, examples),
        notes=[*dataset.notes, *survey.notes, *_notes(sheet, record)],
        data=DataRecord(
            name=dataset.name,
            digest=dataset.digest,
            rows_read=dataset.read,
            rows=len(dataset.rows),
            length_unit=dataset.length_unit,
        ),
        plan=plan,
        record=record,
    )


def _summary(sheet: Sheet, side: int, dataset: Dataset) -> SideSummary:
    grades = sheet.graded(side, sheet.unchanged)
    answers = [(g.unit, n, g.right) for g in grades if (n := g.question.row.length) is not None]
    return SideSummary(
        length_fit=fit_length(answers, dataset.usual_length),
        right_with_reasoning=sum(bool(g.right and g.reply.reasoning) for g in grades),
        right_with_wrong_reasoning=sum(bool(grade.flaw) for grade in grades),
        wrong_reasoning=sheet.wrong_reasoning(side),
    )


def _examples(sheet: Sheet, most: int) -> list[WrongReply]:
    """Up to `most` wrong answers and as many flawed ones. Regressions come first."""

    def reference_was_wrong(index: int) -> bool:
        return not ((other := sheet.grades[-1][index]) and other.right)

    grades = sheet.graded(0, sorted(sheet.unchanged, key=reference_was_wrong))
    wrong = {g.question.row.digest: g for g in grades if not g.right}
    flawed = {g.question.row.digest: g for g in grades if g.flaw}
    return [
        WrongReply(
            id=grade.question.row.trace.id,
            prompt=_tail(grade.question.prompt),
            expected=_tail(grade.question.row.expected),
            answer=_tail(grade.reply.answer),
            flaw=grade.flaw,
        )
        for grade in [*wrong.values()][:most] + [*flawed.values()][:most]
    ]


def _tail(text: str | None) -> str:
    """The end of a long text, since a prompt's question and a reply's answer come last."""
    text = text or ""
    if len(text) <= _LONGEST_QUOTE:
        return text
    end = text[1 - _LONGEST_QUOTE :]
    return "…" + end[end.find(" ", 0, _LONGEST_WORD) + 1 :]


def _notes(sheet: Sheet, record: RunRecord) -> Iterator[str]:
    grades = [grade for side in sheet.grades for grade in side if grade]
    if cut := sum(is_cut_off(grade.reply.finish_reason) for grade in grades):
        yield f"{cut:,} of {len(grades):,} replies hit --max-tokens, and were graded as they stood."
    if free := sum(grade.by_meaning for grade in grades):
        yield f"{free:,} of {len(grades):,} answers were compared as free text."
    if hidden := sum(grade.right and grade.by_label for grade in grades):
        yield f"{hidden:,} of the right answers were redacted, so a wrong value would pass as well."
    if (cached := sum(target.cached for target in record.targets)) and not record.release:
        yield (
            f"{cached:,} of the replies came from an unfinished run. If the model behind a target "
            "has changed since, give --fresh."
        )
