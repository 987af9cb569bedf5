"""An audit's result as a document, for the certificate's file and the terminal alike."""

from collections.abc import Iterable, Iterator, Sequence

from oodguard._core.documents.blocks import (
    Block,
    Document,
    Examples,
    Facts,
    Folded,
    Ground,
    Quote,
    Range,
    Ranges,
    Section,
    Sentence,
    Table,
    Tone,
)
from oodguard._core.formatting import UNKNOWN, as_decimal, as_percent, as_points, counted, number
from oodguard._evals.audit.marking.axes import Axis
from oodguard._evals.audit.marking.grading import PARTS
from oodguard._evals.audit.marking.judgement import GateStatus
from oodguard._evals.audit.marking.length import LengthFit
from oodguard._evals.audit.marking.result import SIDE_NAMES, AuditResult, WrongReply
from oodguard._evals.audit.marking.slices import SideScores, Slice
from oodguard._evals.audit.output.charts import banded_chart, scaled_chart
from oodguard._evals.audit.output.provenance import provenance, subject_of

_PART_NAMES = {"reasoning": "Reasoning", "answer": "Answer", "chain": "Whole chain"}
_METRIC_NAMES = ("Exact match", "Edit distance", "BLEU")
# The worst first.
_TONES: dict[GateStatus, Tone] = {"fail": "alarm", "inconclusive": "warning", "pass": "good"}
_FOOTER = (
    "Written by oodguard. Ranges are 95% intervals, in which all copies of a row, and all rows of "
    "a session, are one observation. The verdict holds for rows like these, and says nothing of "
    "other traffic."
)


def certificate_of(result: AuditResult) -> Document:
    gates = sorted(result.gates, key=lambda gate: [*_TONES].index(gate.verdict))
    record = Section("record", "Record", (Facts(tuple(provenance(result).items())),))
    return Document(
        title="Audit certificate",
        subject=subject_of(result),
        headline=result.verdict.capitalize(),
        tone=_TONES[result.verdict],
        grounds=tuple(Ground(g.message, g.verdict.capitalize(), _TONES[g.verdict]) for g in gates),
        notes=tuple(result.notes),
        sections=(*_measured(result), record),
        footer=_FOOTER,
    )


def _measured(result: AuditResult) -> list[Section]:
    """Empty sections are left out."""
    if not any(result.overall.sides):
        return []
    sections: list[tuple[str, str, Iterable[Block]]] = [
        ("overall", "Overall", _overall(result)),
        ("task", "Task", _slice_tables(result, "task", "Task")),
        ("length", "Length", _length(result)),
        ("format", "Format", _slice_tables(result, "format", "Kind")),
        ("noise", "Noise", _noise(result)),
        ("alignment", "Format alignment", _alignment(result)),
        ("style", "Modes and personas", _styles(result)),
        ("examples", "Examples", map(_example, result.examples)),
    ]
    return [Section(key, title, blocks) for key, title, each in sections if (blocks := (*each,))]


def _prefixes(result: AuditResult) -> Sequence[str]:
    """What starts each side's sentences and titles. With one side, nothing does."""
    return [f"{name}: " for name in SIDE_NAMES] if result.paired else [""]


def _prefixed(prefix: str, text: str) -> str:
    return prefix + text if prefix else text[0].upper() + text[1:]


def _overall(result: AuditResult) -> Iterator[Block]:
    yield _accuracy_table(result, "", [result.overall], drawn=True)
    for prefix, measures, found in zip(
        _prefixes(result), result.overall.sides, result.sides, strict=True
    ):
        if not measures:
            continue
        rows = [(_PART_NAMES[part], *_metrics(measures, part)) for part in measures.parts]
        yield _metric_table(_prefixed(prefix, "closeness to the expected text"), "", rows)
        if found.wrong_reasoning:
            yield Sentence(
                f"Of {counted(found.right_with_reasoning, 'right answer')} with reasoning, the "
                f"reasoning is wrong in {found.right_with_wrong_reasoning:,}, or "
                f"{as_percent(found.wrong_reasoning)}."
            )
    if not any(measures and "reasoning" in measures.parts for measures in result.overall.sides):
        needs = "To score the reasoning and the whole chain, add a gold_reasoning column."
        yield Sentence(needs, aside=True)


def _length(result: AuditResult) -> Iterator[Block]:
    if not (slices := result.axes["length"]):
        return
    fits = [side.length_fit for side in result.sides]
    unit = result.data.length_unit
    yield scaled_chart("length" if unit == "length" else f"length in {unit}", slices, fits=fits)
    for prefix, fit in zip(_prefixes(result), fits, strict=True):
        yield Sentence(_prefixed(prefix, _fit_in_words(fit)))
    yield from _slice_tables(result, "length", unit.capitalize(), drawn=False)


def _fit_in_words(fit: LengthFit | None) -> str:
    if fit is None:
        return "there are too few rows or lengths to fit a curve."
    if not fit.falls:
        return f"no clear fall with length (p = {fit.p_value:.2f})."
    high = f"to {_short(fit.width_high)}" if fit.width_high else "or more"
    width = f"{_short(fit.width)} ({_short(fit.width_low)} {high})"
    if not fit.width_low and fit.width_high:
        width = f"at most {_short(fit.width_high)}"
    return (
        f"accuracy peaks at {fit.peak:.0%} at length {_short(fit.center)}, and falls away as a "
        f"Gaussian of width {width}."
    )


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{round(value, 2):g}"


def _noise(result: AuditResult) -> Iterator[Block]:
    if slices := result.axes["noise"]:
        yield scaled_chart("the share of words inserted, deleted or replaced", slices, ".0%")
        yield from _slice_tables(result, "noise", "Noise", drawn=False)


def _alignment(result: AuditResult) -> Iterator[Block]:
    if slices := result.axes["alignment"]:
        yield banded_chart("format alignment, from odd to usual", slices)
        meaning = "Alignment is the share of the data's prompts whose form is at least as odd."
        yield Sentence(meaning, aside=True)
        yield from _slice_tables(result, "alignment", "Alignment", drawn=False)


def _styles(result: AuditResult) -> Iterator[Block]:
    if result.axes["style"]:
        yield from _slice_tables(result, "style", "Style")
        yield Sentence("The limits and the other sections use only the first of these.", aside=True)


def _slice_tables(
    result: AuditResult, axis: Axis, heading: str, *, drawn: bool = True
) -> Iterator[Block]:
    if not (slices := result.axes[axis]):
        return
    yield _accuracy_table(result, heading, slices, drawn=drawn, axis=axis)
    tables = [
        _metric_table(_prefixed(prefix, _PART_NAMES[part].lower()), heading, rows)
        for side, prefix in enumerate(_prefixes(result))
        for part in PARTS
        if (rows := [*_metric_rows(slices, side, part)])
    ]
    yield Folded("Exact match, edit distance and BLEU", tuple(tables))


def _accuracy_table(
    result: AuditResult,
    heading: str,
    slices: Sequence[Slice],
    *,
    drawn: bool,
    axis: Axis | None = None,
) -> Table:
    targets = [each.sides[0] for each in slices]
    accuracies = [[side.accuracy if side else None for side in each.sides] for each in slices]
    columns = {"Replies": [number(side.replies if side else 0) for side in targets]}
    for side, name in enumerate(SIDE_NAMES if result.paired else ["Accuracy"]):
        columns[name] = [as_percent(row[side]) for row in accuracies]
    if result.paired:
        columns["Difference, in points"] = [as_points(each.difference) for each in slices]
    elif axis in ("format", "noise", "style"):
        name = "Points from the first" if axis == "style" else "Points from unchanged"
        columns[name] = [as_points(side.change if side else None) for side in targets]
    tokens = [number(side.output_tokens if side else None) for side in targets]
    if axis == "style" and set(tokens) != {UNKNOWN}:
        columns["Tokens"] = tokens
    labels = [each.label if axis else "All rows" for each in slices]
    rows = tuple(zip(labels, *columns.values(), strict=True))
    marks = tuple(
        tuple(Range(a.value, *a.bounds) if a else None for a in row) for row in accuracies
    )
    ranges = Ranges(marks, ("0%", "100%"), SIDE_NAMES if result.paired else ()) if drawn else None
    return Table("", (heading, *columns), rows, numeric=True, minor=("Replies",), ranges=ranges)


def _metric_table(title: str, heading: str, rows: Iterable[tuple[str, ...]]) -> Table:
    return Table(title, (heading, *_METRIC_NAMES), tuple(rows), numeric=True)


def _metric_rows(slices: Sequence[Slice], side: int, part: str) -> Iterator[tuple[str, ...]]:
    for each in slices:
        if (measures := each.sides[side]) and part in measures.parts:
            yield each.label, *_metrics(measures, part)


def _metrics(measures: SideScores, part: str) -> tuple[str, str, str]:
    found = measures.parts[part]
    return (
        as_percent(found["exact_match"]),
        as_decimal(found["edit_distance"]),
        as_decimal(found["bleu"]),
    )


def _example(example: WrongReply) -> Examples:
    title = "Right answer, wrong reasoning" if example.flaw else "Wrong answer"
    answered = f"Answered: {example.answer or '(nothing)'}"
    fault = f"Flaw: {example.flaw}" if example.flaw else f"Expected: {example.expected}"
    return Examples(
        f"{title}: {example.id}" if example.id else title,
        (answered, fault),
        quotes=(Quote(example.id, example.prompt),),
        tone="warning" if example.flaw else "alarm",
    )
