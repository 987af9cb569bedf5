"""Results that arrive after the score, such as a probe's.

Each is an axis with its reasons and its columns, whose names start with the axis's and `_`. It
leaves the score and the flag alone, may move the suspicion, and outlives scoring the call again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from oodguard._core.scored import Scored
from oodguard._scoring.suspicion.weighing import after_late_result
from oodguard._trace.records import AxisName, AxisScore, Reason

LATE_AXES: tuple[AxisName, ...] = ("probe", "opinion")


@dataclass(frozen=True, slots=True)
class LateResult:
    axis: AxisName
    score: AxisScore | None
    """None for one that has nothing usual to be ranked among."""
    reasons: Sequence[Reason]
    columns: Mapping[str, float | str]

    def added_to(self, scored: Scored) -> Scored:
        """In place of an earlier result on that axis."""
        old = scored.assessment
        reasons = (*(each for each in old.reasons if each.axis != self.axis), *self.reasons)
        axes = {**old.axes, self.axis: self.score} if self.score else old.axes
        assessment = replace(old, axes=axes, reasons=reasons)
        others = {n: x for n, x in scored.features.items() if late_axis_of(n) != self.axis}
        added = replace(scored, assessment=assessment, features={**others, **self.columns})
        return after_late_result(scored, added)


def late_axis_of(column: str) -> AxisName | None:
    return next((axis for axis in LATE_AXES if column.startswith(f"{axis}_")), None)


def with_late_results(old: Scored, new: Scored) -> Scored:
    """They cost money, and what they found of the reply does not depend on the baseline."""
    for axis in LATE_AXES:
        score = old.assessment.axes.get(axis)
        columns = {n: x for n, x in old.features.items() if late_axis_of(n) == axis}
        if score or columns:
            reasons = [each for each in old.assessment.reasons if each.axis == axis]
            new = LateResult(axis, score, reasons, columns).added_to(new)
    return new
