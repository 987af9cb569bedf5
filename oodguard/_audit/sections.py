"""An audit's result as sections, for the certificate and the terminal alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from oodguard._audit.axes import Axis
from oodguard._audit.charts import Chart, banded_chart, scaled_chart
from oodguard._audit.grading import PARTS
from oodguard._audit.intervals import Estimate
from oodguard._audit.length import LengthFit
from oodguard._audit.result import SIDE_NAMES, AuditResult, Example
from oodguard._audit.slices import Measures, Slice
from oodguard._audit.wording import points_in, score_in, share_in
from oodguard._reports.blocks import Examples, Quote, Sentence
from oodguard._reports.wording import UNKNOWN, counted, number

_PART_NAMES = {"reasoning": "Reasoning", "answer": "Answer", "chain": "Whole chain"}
_METRIC_NAMES = ("Exact match", "Edit distance", "BLEU")


@dataclass(frozen=True, slots=True)
class Scores:
    """A table whose cells may end in an interval, in brackets."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    drawn: Sequence[Sequence[Estimate | None]] = ()
    """For each row, each side's accuracy, to be drawn beside it."""
    type: Literal["scores"] = "scores"


@dataclass(frozen=True, slots=True)
class Details:
    """Folded away in the certificate, and left out of the terminal."""

    title: str
    tables: Sequence[Scores]
    type: Literal["details"] = "details"


Block = Sentence | Examples | Scores | Details | Chart


def sections_of(result: AuditResult) -> dict[str, list[Block]]:
    """By title. One with nothing to say is left out."""
    if not any(result.overall.sides):
        return {}
    sections = {
        "Overall": _overall(result),
        "Task": _along(result, "task", "Task"),
        "Length": _length(result),
        "Format": _along(result, "format", "Kind"),
        "Noise": _noise(result),
        "Format alignment": _alignment(result),
        "Modes and personas": _styles(result),
        "Examples": map(_example, result.examples),
    }
    return {title: blocks for title, each in sections.items() if (blocks := [*each])}


def _sides(result: AuditResult) -> Sequence[str]:
    """The words that lead a side's sentences and titles."""
    return [f"{name}: " for name in SIDE_NAMES] if result.paired else [""]


def _led(lead: str, text: str) -> str:
    return lead + text if lead else text[0].upper() + text[1:]


def _overall(result: AuditResult) -> Iterator[Block]:
    yield _accuracies(result, "", [result.overall], drawn=True)
    for lead, measures, found in zip(
        _sides(result), result.overall.sides, result.sides, strict=True
    ):
        if not measures:
            continue
        rows = [(_PART_NAMES[part], *_metrics(measures, part)) for part in measures.parts]
        yield Scores(_led(lead, "likeness to the gold text"), ("", *_METRIC_NAMES), rows)
        if found.wrong_reasoning:
            yield Sentence(
                f"Of {counted(found.right_with_reasoning, 'right answer')} with reasoning, the "
                f"reasoning is wrong in {found.right_with_wrong_reasoning:,}, or "
                f"{share_in(found.wrong_reasoning)}."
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
    for lead, fit in zip(_sides(result), fits, strict=True):
        yield Sentence(_led(lead, _fall(fit)))
    yield from _along(result, "length", unit.capitalize(), drawn=False)


def _fall(fit: LengthFit | None) -> str:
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
        yield from _along(result, "noise", "Noise", drawn=False)


def _alignment(result: AuditResult) -> Iterator[Block]:
    if slices := result.axes["alignment"]:
        yield banded_chart("format alignment, from odd to usual", slices)
        meaning = "Alignment is the share of the data's prompts whose form is at least as odd."
        yield Sentence(meaning, aside=True)
        yield from _along(result, "alignment", "Alignment", drawn=False)


def _styles(result: AuditResult) -> Iterator[Block]:
    if result.axes["style"]:
        yield from _along(result, "style", "Style")
        yield Sentence("Only the first is gated, and used in the other sections.", aside=True)


def _along(result: AuditResult, axis: Axis, heading: str, *, drawn: bool = True) -> Iterator[Block]:
    if not (slices := result.axes[axis]):
        return
    yield _accuracies(result, heading, slices, drawn=drawn, axis=axis)
    tables = [
        Scores(_led(lead, _PART_NAMES[part].lower()), (heading, *_METRIC_NAMES), rows)
        for side, lead in enumerate(_sides(result))
        for part in PARTS
        if (rows := [*_metric_rows(slices, side, part)])
    ]
    yield Details("Exact match, edit distance and BLEU", tables)


def _accuracies(
    result: AuditResult,
    heading: str,
    slices: Sequence[Slice],
    *,
    drawn: bool,
    axis: Axis | None = None,
) -> Scores:
    targets = [each.sides[0] for each in slices]
    accuracies = [[side.accuracy if side else None for side in each.sides] for each in slices]
    columns = {"Replies": [number(side.replies if side else 0) for side in targets]}
    for side, name in enumerate(SIDE_NAMES if result.paired else ["Accuracy"]):
        columns[name] = [share_in(row[side]) for row in accuracies]
    if result.paired:
        columns["Difference, in points"] = [points_in(each.difference) for each in slices]
    elif axis in ("format", "noise", "style"):
        name = "Points from the first" if axis == "style" else "Points from unchanged"
        columns[name] = [points_in(side.change if side else None) for side in targets]
    tokens = [number(side.output_tokens if side else None) for side in targets]
    if axis == "style" and set(tokens) != {UNKNOWN}:
        columns["Tokens"] = tokens
    labels = [each.label if axis else "All rows" for each in slices]
    rows = [*zip(labels, *columns.values(), strict=True)]
    return Scores("", (heading, *columns), rows, accuracies if drawn else ())


def _metric_rows(slices: Sequence[Slice], side: int, part: str) -> Iterator[tuple[str, ...]]:
    for each in slices:
        if (measures := each.sides[side]) and part in measures.parts:
            yield each.label, *_metrics(measures, part)


def _metrics(measures: Measures, part: str) -> tuple[str, str, str]:
    found = measures.parts[part]
    return share_in(found["exact_match"]), score_in(found["edit_distance"]), score_in(found["bleu"])


def _example(example: Example) -> Examples:
    title = "Right answer, wrong reasoning" if example.flaw else "Wrong answer"
    answered = f"Answered: {example.answer or '(nothing)'}"
    fault = f"Flaw: {example.flaw}" if example.flaw else f"Expected: {example.expected}"
    return Examples(
        f"{title}: {example.id}" if example.id else title,
        (answered, fault),
        quotes=(Quote(example.id, example.prompt),),
        tone="warning" if example.flaw else "alarm",
    )
