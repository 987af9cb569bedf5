"""Pass, fail or inconclusive: each limit against an interval, never against a point."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Literal

from oodguard._audit.axes import Axis
from oodguard._audit.intervals import LEVEL, Estimate
from oodguard._audit.slices import Group, Places, Sheet
from oodguard._audit.wording import points, points_in, share_in
from oodguard._errors import InputError
from oodguard._reports.wording import counted, plain

Verdict = Literal["pass", "fail", "inconclusive"]

_MOST_NAMED = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Shares, from 0 to 1. None is no limit."""

    min_accuracy: float | None = None
    min_slice_accuracy: float | None = None
    max_regression: float | None = None
    max_format_drop: float | None = None
    max_noise_drop: float | None = None
    max_wrong_reasoning: float | None = None

    def __post_init__(self) -> None:
        if not all(limit is None or 0 <= limit <= 1 for limit in astuple(self)):
            raise InputError("A limit is a share, from 0 to 1.")

    def or_defaults(self, *, paired: bool) -> "Limits":
        """Beside a reference, only what got worse is held against a target."""
        alone = {"min_accuracy": 0.8, "min_slice_accuracy": 0.5, "max_format_drop": 0.1}
        defaults = {"max_regression": 0.05} if paired else alone
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


@dataclass(frozen=True, slots=True)
class Gate:
    name: str
    verdict: Verdict
    message: str
    estimate: Estimate | None = None
    limit: float | None = None
    """On the estimate's scale, so a largest drop is negative."""


def verdict_of(gates: Sequence[Gate]) -> Verdict:
    found = {gate.verdict for gate in gates}
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "inconclusive"


def judge(sheet: Sheet, groups: Mapping[Axis, Sequence[Group]], limits: Limits) -> list[Gate]:
    return [_completeness(sheet), *_overall_gates(sheet, limits), *_vetoes(sheet, groups, limits)]


def _completeness(sheet: Sheet) -> Gate:
    planned = len(sheet.questions) * len(sheet.grades)
    if missing := sum(grade is None for side in sheet.grades for grade in side):
        message = (
            f"{missing:,} of {counted(planned, 'call')} brought no reply. None counts as wrong."
        )
        return Gate("complete", "inconclusive", message)
    return Gate("complete", "pass", f"Every call brought a reply ({planned:,} in all).")


def _overall_gates(sheet: Sheet, limits: Limits) -> Iterator[Gate]:
    if (least := limits.min_accuracy) is not None:
        yield _share_gate("accuracy", "Accuracy", sheet.accuracy(0, sheet.plain), least)
    if (most := limits.max_regression) is not None:
        yield _regression(sheet, most)
    for name, family, cause, most in (
        ("format_drop", "form", "A change of form", limits.max_format_drop),
        ("noise_drop", "noise", "Noise", limits.max_noise_drop),
    ):
        if most is not None and (places := sheet.changed(family)):
            yield _drop_gate(name, f"{cause} moves accuracy", sheet.change(0, places), most)
    if (most := limits.max_wrong_reasoning) is not None:
        what = "The share of right answers with wrong reasoning"
        yield _share_gate("wrong_reasoning", what, sheet.wrong_reasoning(0), most, at_most=True)


def _regression(sheet: Sheet, most: float) -> Gate:
    what = "Accuracy differs from the reference's"
    gate = _drop_gate("regression", what, sheet.difference(sheet.plain), most)
    reference = sheet.accuracy(1, sheet.plain)
    if reference and reference.value <= most < 1:
        # Then a target that answers nothing at all would pass.
        message = (
            f"The reference's accuracy is {share_in(reference)}, too low to fall by "
            f"{most * 100:g} points. Check the expected answers, and how replies are read."
        )
        return replace(gate, verdict="inconclusive", message=message)
    return gate


def _share_gate(
    name: str, what: str, found: Estimate | None, limit: float, *, at_most: bool = False
) -> Gate:
    wanted = f"it must be at {'most' if at_most else 'least'} {limit * 100:g}%"
    said = f"{what} is {share_in(found) if found else 'unknown'}; {wanted}."
    return _gate(name, said, found, limit, at_most=at_most)


def _drop_gate(name: str, what: str, found: Estimate | None, most: float) -> Gate:
    size = points_in(found).replace(" (", " points (") if found else "an unknown amount"
    return _gate(name, f"{what} by {size}; the limit is −{most * 100:g}.", found, 0 - most)


def _gate(
    name: str, said: str, found: Estimate | None, limit: float, *, at_most: bool = False
) -> Gate:
    if found is None:
        return Gate(name, "inconclusive", said, None, limit)
    room = [limit - end if at_most else end - limit for end in (found.low, found.high)]
    if min(room) >= 0 or max(room) < 0:
        return Gate(name, "pass" if min(room) >= 0 else "fail", said, found, limit)
    doubt = f"That cannot be settled with {counted(found.units, 'independent row')}."
    return Gate(name, "inconclusive", f"{said} {doubt}", found, limit)


def _vetoes(sheet: Sheet, groups: Mapping[Axis, Sequence[Group]], limits: Limits) -> Iterator[Gate]:
    rows = _named(groups, "task", "length")
    if (least := limits.min_slice_accuracy) is not None and rows:
        claim = f"under {least * 100:g}% accuracy"
        yield _veto(
            "slice_accuracy", rows, partial(sheet.accuracy, 0), least, claim, "{:.0%}".format
        )
    pooled = {f"all {family} changes": sheet.changed(family) for family in ("form", "noise")}
    slices = rows | _named(groups, "format") | {k: places for k, places in pooled.items() if places}
    if (most := limits.max_regression) is not None and slices:
        claim = f"over {most * 100:g} points below the reference"
        yield _veto("slice_regression", slices, sheet.difference, 0 - most, claim, points)


def _named(groups: Mapping[Axis, Sequence[Group]], *axes: Axis) -> dict[str, Places]:
    return {f"{axis} “{g.label}”": g.places for axis in axes for g in groups[axis]}


def _veto(
    name: str,
    slices: Mapping[str, Places],
    measure: Callable[[Places, float], Estimate | None],
    limit: float,
    claim: str,
    written: Callable[[float], str],
) -> Gate:
    """A slice is too small to prove that it is fine, so it passes unless it is proven not to be.

    The level is shared among the slices, so that having many does not fail a sound target.
    """
    level = 1 - (1 - LEVEL) / len(slices)
    measured = {label: found for label, at in slices.items() if (found := measure(at, level))}
    if not measured:
        return Gate(name, "inconclusive", "No slice could be measured.", None, limit)
    failed = [label for label, found in measured.items() if found.high < limit]
    failed.sort(key=lambda label: measured[label].high)
    total = counted(len(slices), "slice")
    if not failed:
        return Gate(name, "pass", f"None of {total} is clearly {claim}.", None, limit)
    named = [f"{plain(label, 60)} at {written(measured[label].value)}" for label in failed]
    listed = "; ".join(named[:_MOST_NAMED]) + ("; and more" if named[_MOST_NAMED:] else "")
    message = f"Clearly {claim} in {len(failed)} of {total}: {listed}."
    return Gate(name, "fail", message, measured[failed[0]], limit)
