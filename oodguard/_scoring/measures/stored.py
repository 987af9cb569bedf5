"""A call's row of the table, read back from its assessment."""

from collections.abc import Sequence
from dataclasses import dataclass

from oodguard._core.scored import Row, Scored
from oodguard._scoring.checks.registry import CHECKS
from oodguard._scoring.measures.base import completed, replied
from oodguard._scoring.measures.registry import declared_columns
from oodguard._scoring.measures.table import Ints, Table
from oodguard._trace.history import is_step
from oodguard._trace.records import AxisName

PROMPT_AXES: tuple[AxisName, ...] = ("task", "length", "format")
ODD = 2.0
"""The score on a prompt's axis that one usual prompt in a hundred reaches."""

FORMER_NAMES = {
    "observed.reasoning_ratio": "reasoning_ratio",
    "observed.answer_ratio": "answer_ratio",
    "observed.lost": "reasoning_lost",
    "observed.generic": "reasoning_generic",
}
"""0.1.0 kept these of a call whose text it dropped, which can never be measured again."""


@dataclass(frozen=True, eq=False)
class UsualRows:
    """Members of a baseline, each scored as a live call is, without the help of its own unit."""

    members: Ints
    units: Ints
    topics: Ints
    columns: Table


def table_of(scored: Sequence[Scored]) -> Table:
    """The measures' columns, each prompt axis's score, and 1 or 0 for each check, for
    `unrecorded` and for an agent's `step`."""
    names = {name: name for name in declared_columns()} | FORMER_NAMES
    measured = ({names[n]: x for n, x in each.features.items() if n in names} for each in scored)
    return Table.of(
        [{**row, **_assessed(each)} for row, each in zip(measured, scored, strict=True)]
    )


def _assessed(scored: Scored) -> Row:
    trace, axes = scored.trace, scored.assessment.axes
    row = {f"axis.{name}": axis.score if (axis := axes.get(name)) else 0 for name in PROMPT_AXES}
    failed = {reason.code for reason in scored.assessment.reasons if reason.axis == "check"}
    judged = completed(trace) and replied(trace) and "failed" not in failed
    row |= {f"check.{code}": code in failed for code in (CHECKS if judged else ["failed"])}
    return row | {"unrecorded": not replied(trace), "step": is_step(trace.history)}
