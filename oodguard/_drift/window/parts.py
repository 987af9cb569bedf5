"""Which tests each part of the traffic gets, and on which rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oodguard._core.vectors import Vectors
from oodguard._drift.window import comparisons
from oodguard._drift.window.comparisons import Difference
from oodguard._drift.window.crowding import compare_crowding
from oodguard._drift.window.faults import compare_fault, watches_of
from oodguard._drift.window.observations import Observation, columns_of, vectors_of
from oodguard._drift.window.permutation import Floats
from oodguard._drift.window.results import PARTS, Part
from oodguard._drift.window.texts import format_traits, length_traits
from oodguard._scoring.conformal.scorer import FLAGGING
from oodguard._scoring.measures.lengths import answer_text
from oodguard._scoring.measures.table import Table
from oodguard._scoring.prompts.nearest import unit_length
from oodguard._trace.records import Trace

LEAST_UNITS = 10
"""With fewer on a side, there are too few ways to shuffle the rows to reach a small p-value."""
MOST_UNITS = 2_000
"""On each side of a test that compares rows with rows, whose time grows with their square."""

# Past five baseline rows to each window row, more cost time and add next to no power.
_USUAL_PER_WINDOW_ROW = 5
_ENOUGH_USUAL = 500

_STYLES: dict[Part, str] = {"reasoning": "reasoning_style", "answers": "answer_style"}

Rows = Sequence[Observation]


@dataclass(frozen=True, slots=True, eq=False)
class Planned:
    """A test that waits to be told how many permutations its share of the level needs."""

    part: Part
    name: str
    window: Rows
    run: Callable[[int, np.random.Generator], Difference]


@dataclass(slots=True)
class Plan:
    tests: list[Planned] = field(default_factory=list)
    vectors: dict[Part, tuple[Vectors, Vectors]] = field(default_factory=dict)
    """The baseline's and the window's, for the measures of size."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True, eq=False)
class Sides:
    """Independent rows, in random order."""

    usual: Rows
    window: Rows
    """These two have the same mix of popular and rare prompts."""
    held_out: Rows
    whole_window: Rows
    """These two have assessments to compare."""
    usual_columns: Callable[[], Table]
    """What was measured of `usual`. With a screen that takes work, which charts can spare."""


def text_of(trace: Trace, part: Part) -> str | None:
    """None where it was not recorded, or the call did not end well."""
    if part == "prompts":
        return trace.prompt
    if trace.status != "ok":
        return None
    if part == "reasoning":
        return trace.reasoning
    return answer_text(trace) or trace.answer


def plan_tests(sides: Sides, parts: Sequence[Part]) -> Plan:
    plan = Plan()
    usual_columns = sides.usual_columns()
    for part in parts:
        planned = len(plan.tests)
        if part == "prompts":
            _plan_vectors(plan, part, sides.usual, sides.window, vectors_of)
            _plan_texts(plan, part, sides.usual, sides.window)
            plan.tests += _novelty(sides)
        elif part in _STYLES:
            _plan_replies(plan, part, sides)
        if part == "prompts" or (part == "reasoning" and len(plan.tests) > planned):
            plan.tests += _flags(part, sides)
        plan.tests += _faults(part, sides, usual_columns)
    return plan


def _plan_replies(plan: Plan, part: Part, sides: Sides) -> None:
    usual, window = _with_text(sides.usual, part), _with_text(sides.window, part)
    if part == "reasoning" and usual and window:
        # A provider's summary of the reasoning is another kind of text, not a change in it.
        kinds = [Counter(row.trace.reasoning_kind for row in rows) for rows in (usual, window)]
        kind = max(kinds[0], key=lambda kind: min(kinds[0][kind], kinds[1][kind]))
        usual = [row for row in usual if row.trace.reasoning_kind == kind]
        window = [row for row in window if row.trace.reasoning_kind == kind]
    if min(len(usual), len(window)) >= LEAST_UNITS:
        _plan_styles(plan, part, usual, window)
        _plan_texts(plan, part, usual, window)
        if missing := len(sides.window) - len(window):
            plan.notes.append(
                f"The tests of the {part} leave out {missing:,} of {len(sides.window):,} units, "
                "where the text is missing, empty or not comparable."
            )
    elif part == "reasoning" and _plan_hidden_reasoning(plan, sides):
        plan.notes.append("The reasoning's text cannot be compared, so its token counts were.")
    elif usual or window:
        plan.notes.append(
            f"Not tested: the {part}. There is comparable text in {len(window):,} of the window's "
            f"units and {len(usual):,} of the baseline's, and each needs {LEAST_UNITS}."
        )


def _with_text(rows: Rows, part: Part) -> Rows:
    return [row for row in rows if (text_of(row.trace, part) or "").strip()]


def worth_comparing(usual: Rows, window: Rows) -> tuple[Rows, Rows]:
    """The first rows of each side: more would cost time and add little power."""

    def against(other: Rows) -> int:
        return min(MOST_UNITS, max(_ENOUGH_USUAL, _USUAL_PER_WINDOW_ROW * len(other)))

    return usual[: against(window)], window[: against(usual)]


def _plan_styles(plan: Plan, part: Part, usual: Rows, window: Rows) -> None:
    """Against held-out rows only, since the style vectors are fitted to the others."""
    column = _STYLES[part]

    def styles_of(rows: Rows) -> Vectors:
        return unit_length(columns_of(rows, column).styles(column).astype(np.float32))

    usual, window = ([row for row in rows if column in row.columns] for rows in (usual, window))
    if min(len(usual), len(window)) >= LEAST_UNITS:
        _plan_vectors(plan, part, usual, window, styles_of)


def _plan_vectors(
    plan: Plan, part: Part, usual: Rows, window: Rows, read: Callable[[Rows], Vectors]
) -> None:
    usual, window = worth_comparing(usual, window)
    plan.vectors[part] = vectors = read(usual), read(window)
    plan.tests.append(Planned(part, "mmd", window, partial(comparisons.compare_mmd, *vectors)))


def _plan_texts(plan: Plan, part: Part, usual: Rows, window: Rows) -> None:
    usual, window = worth_comparing(usual, window)
    rows = [*usual, *window]
    texts = [text_of(row.trace, part) or "" for row in rows]
    runs = {
        "length": partial(comparisons.compare_traits, length_traits(texts), len(usual)),
        "format": partial(comparisons.compare_traits, format_traits(texts), len(usual)),
    }
    if part == "prompts":
        runs["crowding"] = partial(compare_crowding, *plan.vectors[part])
    plan.tests += [Planned(part, name, window, run) for name, run in runs.items()]


def _plan_hidden_reasoning(plan: Plan, sides: Sides) -> bool:
    usual, window = (
        [row for row in rows if row.trace.reasoning_tokens and row.trace.status == "ok"]
        for rows in (sides.usual, sides.window)
    )
    if min(len(usual), len(window)) < LEAST_UNITS:
        return False
    tokens = np.array([row.trace.reasoning_tokens for row in (*usual, *window)], dtype=np.float64)
    run = partial(comparisons.compare_traits, {"tokens": tokens}, len(usual))
    plan.tests.append(Planned("reasoning", "length", window, run))
    return True


def _novelty(sides: Sides) -> Iterator[Planned]:
    if sides.held_out:
        scores = [task_scores(rows) for rows in (sides.held_out, sides.whole_window)]
        run = partial(comparisons.compare_novelty, scores[0], scores[1])
        yield Planned("prompts", "novelty", sides.whole_window, run)


def task_scores(rows: Rows) -> Floats:
    return np.array([row.task_score for row in rows])


def _faults(part: Part, sides: Sides, usual: Table) -> Iterator[Planned]:
    for name, watch in watches_of(part):
        window = columns_of(sides.window, watch.test.column)
        if found := compare_fault(watch, usual, window, LEAST_UNITS):
            yield _settled(part, name, sides.window, found)


def _settled(part: Part, name: str, window: Rows, found: Difference) -> Planned:
    """An exact test needs no permutations."""
    return Planned(part, name, window, lambda *_: found)


def _flags(part: Part, sides: Sides) -> Iterator[Planned]:
    usual, window = sides.held_out, sides.whole_window
    if part == "reasoning":
        usual, window = (
            [row for row in rows if row.trace.reasoning_kind != "none"] for rows in (usual, window)
        )
    if usual and window:
        finding = comparisons.compare_flags(
            [_flagged_for(row) == part for row in usual],
            [_flagged_for(row) == part for row in window],
            np.array([row.assessment.score if row.assessment else 0 for row in window]),
        )
        yield _settled(part, "flags", window, finding)


def _flagged_for(row: Observation) -> Part | None:
    """A flag counts against the part with the highest axis."""
    if not (row.assessment and row.assessment.flagged):
        return None
    scores = {
        name: axis.score for name, axis in row.assessment.axes.items() if axis and name in FLAGGING
    }
    highest = max(scores, key=scores.__getitem__)
    return next((part for part in PARTS if part == highest), "prompts")
