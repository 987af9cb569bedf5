"""Pass, fail or inconclusive. A limit is compared with a whole interval, not with its midpoint."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Literal

from oodguard._core.formatting import as_percent, as_points, counted, plain, signed_points
from oodguard._core.intervals import LEVEL, Estimate
from oodguard._evals.audit.marking.axes import Axis
from oodguard._evals.audit.marking.slices import Group, Indexes, Sheet
from oodguard._trace.errors import InputError

GateStatus = Literal["pass", "fail", "inconclusive"]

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
        """Fills in the limits that were not given. With a reference, only regression has one."""
        alone = {"min_accuracy": 0.8, "min_slice_accuracy": 0.5, "max_format_drop": 0.1}
        defaults = {"max_regression": 0.05} if paired else alone
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


@dataclass(frozen=True, slots=True)
class Gate:
    """One limit, and whether the target kept to it."""

    name: str
    verdict: GateStatus
    message: str
    estimate: Estimate | None = None
    limit: float | None = None
    """Comparable with the estimate: a drop of at most 0.05 is a limit of -0.05."""


def verdict_of(gates: Sequence[Gate]) -> GateStatus:
    found = {gate.verdict for gate in gates}
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "inconclusive"


def judge(sheet: Sheet, groups: Mapping[Axis, Sequence[Group]], limits: Limits) -> list[Gate]:
    return [
        _completeness(sheet),
        *_overall_gates(sheet, limits),
        *_slice_gates(sheet, groups, limits),
    ]


def _completeness(sheet: Sheet) -> Gate:
    planned = len(sheet.questions) * len(sheet.grades)
    if missing := sum(grade is None for side in sheet.grades for grade in side):
        message = f"{missing:,} of {counted(planned, 'call')} brought no reply, and are left out."
        return Gate("complete", "inconclusive", message)
    return Gate("complete", "pass", f"Every call brought a reply ({planned:,} in all).")


def _overall_gates(sheet: Sheet, limits: Limits) -> Iterator[Gate]:
    if (least := limits.min_accuracy) is not None:
        yield _share_gate("accuracy", "Accuracy", sheet.accuracy(0, sheet.unchanged), least)
    if (most := limits.max_regression) is not None:
        yield _regression(sheet, most)
    for name, family, cause, most in (
        ("format_drop", "form", "A change of form", limits.max_format_drop),
        ("noise_drop", "noise", "Noise", limits.max_noise_drop),
    ):
        if most is not None and (indexes := sheet.changed(family)):
            yield _drop_gate(name, f"{cause} moves accuracy", sheet.change(0, indexes), most)
    if (most := limits.max_wrong_reasoning) is not None:
        what = "The share of right answers with wrong reasoning"
        yield _share_gate("wrong_reasoning", what, sheet.wrong_reasoning(0), most, at_most=True)


def _regression(sheet: Sheet, most: float) -> Gate:
    what = "Accuracy differs from the reference's"
    gate = _drop_gate("regression", what, sheet.difference(sheet.unchanged), most)
    reference = sheet.accuracy(1, sheet.unchanged)
    if reference and reference.value <= most < 1:
        # Against such a reference, even a target that is always wrong would pass.
        message = (
            f"The reference's accuracy is {as_percent(reference)}, too low to fall by "
            f"{most * 100:g} points. Check the expected answers, and how replies are read."
        )
        return replace(gate, verdict="inconclusive", message=message)
    return gate


def _share_gate(
    name: str, what: str, found: Estimate | None, limit: float, *, at_most: bool = False
) -> Gate:
    wanted = f"it must be at {'most' if at_most else 'least'} {limit * 100:g}%"
    said = f"{what} is {as_percent(found) if found else 'unknown'}; {wanted}."
    return _gate(name, said, found, limit, at_most=at_most)


def _drop_gate(name: str, what: str, found: Estimate | None, most: float) -> Gate:
    size = as_points(found).replace(" (", " points (") if found else "an unknown amount"
    return _gate(name, f"{what} by {size}; the limit is −{most * 100:g}.", found, 0 - most)


def _gate(
    name: str, said: str, found: Estimate | None, limit: float, *, at_most: bool = False
) -> Gate:
    if found is None:
        return Gate(name, "inconclusive", said, None, limit)
    # How far each end of the interval is inside the limit.
    room = [limit - end if at_most else end - limit for end in (found.low, found.high)]
    if min(room) >= 0 or max(room) < 0:
        return Gate(name, "pass" if min(room) >= 0 else "fail", said, found, limit)
    doubt = f"That cannot be settled with {counted(found.units, 'independent row')}."
    return Gate(name, "inconclusive", f"{said} {doubt}", found, limit)


def _slice_gates(
    sheet: Sheet, groups: Mapping[Axis, Sequence[Group]], limits: Limits
) -> Iterator[Gate]:
    rows = _named(groups, "task", "length")
    if (least := limits.min_slice_accuracy) is not None and rows:
        claim = f"under {least * 100:g}% accuracy"
        yield _slice_gate(
            "slice_accuracy", rows, partial(sheet.accuracy, 0), least, claim, "{:.0%}".format
        )
    pooled = {f"all {family} changes": sheet.changed(family) for family in ("form", "noise")}
    slices = (
        rows | _named(groups, "format") | {k: indexes for k, indexes in pooled.items() if indexes}
    )
    if (most := limits.max_regression) is not None and slices:
        claim = f"over {most * 100:g} points below the reference"
        yield _slice_gate(
            "slice_regression", slices, sheet.difference, 0 - most, claim, signed_points
        )


def _named(groups: Mapping[Axis, Sequence[Group]], *axes: Axis) -> dict[str, Indexes]:
    return {f"{axis} “{g.label}”": g.indexes for axis in axes for g in groups[axis]}


def _slice_gate(
    name: str,
    slices: Mapping[str, Indexes],
    measure: Callable[[Indexes, float], Estimate | None],
    limit: float,
    claim: str,
    in_words: Callable[[float], str],
) -> Gate:
    """Passes unless some slice is clearly past the limit: a slice is too small to prove more.

    The level is Bonferroni-corrected, so that having many slices does not fail a sound target.
    """
    level = LEVEL / len(slices)
    measured = {label: found for label, at in slices.items() if (found := measure(at, level))}
    if not measured:
        return Gate(name, "inconclusive", "No slice could be measured.", None, limit)
    failed = [label for label, found in measured.items() if found.high < limit]
    failed.sort(key=lambda label: measured[label].high)
    total = counted(len(slices), "slice")
    if not failed:
        return Gate(name, "pass", f"None of {total} is clearly {claim}.", None, limit)
    named = [f"{plain(label, 60)} at {in_words(measured[label].value)}" for label in failed]
    listed = "; ".join(named[:_MOST_NAMED]) + ("; and more" if named[_MOST_NAMED:] else "")
    message = f"Clearly {claim} in {len(failed)} of {total}: {listed}."
    return Gate(name, "fail", message, measured[failed[0]], limit)
