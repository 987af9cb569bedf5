"""What each side scored on a group of questions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from oodguard._core.intervals import LEVEL, Estimate, difference_of, mean_of
from oodguard._evals.audit.marking.grading import PARTS, Grade
from oodguard._evals.audit.marking.plan import Question
from oodguard._evals.audit.marking.styles import Style

Indexes = Sequence[int]
"""Positions in `Sheet.questions`."""

METRICS = ("exact_match", "edit_distance", "bleu")


@dataclass(frozen=True, slots=True)
class SideScores:
    """What one side scored on one group of questions."""

    replies: int
    accuracy: Estimate
    change: Estimate | None
    """For changed copies and later styles: accuracy less that of the same rows unchanged."""
    output_tokens: float | None
    """The mean, where the target counts them."""
    parts: Mapping[str, Mapping[str, Estimate]]
    """By part of the reply, then by metric."""


@dataclass(frozen=True, slots=True)
class Slice:
    """A group of questions, measured."""

    label: str
    position: float | None
    """Where it lies on an axis of numbers."""
    sides: tuple[SideScores | None, ...]
    """None for a side that gave no reply here."""
    difference: Estimate | None
    """The target's accuracy less the reference's, on the questions that both answered."""


@dataclass(frozen=True, slots=True)
class Group:
    """Questions that are measured together, such as those of one task."""

    label: str
    indexes: Indexes
    position: float | None = None


class Sheet:
    """Every question, with each side's grade for it, or None where its call failed."""

    def __init__(
        self, questions: Sequence[Question], grades: Sequence[Sequence[Grade | None]]
    ) -> None:
        self.questions, self.grades = questions, grades
        self._style = questions[0].style
        # The rows as they are, in the first style: what "accuracy" means unless said otherwise.
        self.unchanged = self.where(lambda question: not question.change, self._style)
        self._unchanged_accuracy = [self._accuracy_by_row(side) for side in range(len(grades))]

    def where(self, test: Callable[[Question], object], style: Style | None = None) -> list[int]:
        return [
            index
            for index, question in enumerate(self.questions)
            if test(question) and style in (None, question.style)
        ]

    def changed(self, family: str) -> list[int]:
        """The changed copies of one family: `noise` or `form`."""
        return self.where(lambda question: question.change and question.change.family == family)

    def graded(self, side: int, indexes: Indexes) -> list[Grade]:
        return [grade for index in indexes if (grade := self.grades[side][index])]

    def accuracy(self, side: int, indexes: Indexes, level: float = LEVEL) -> Estimate | None:
        return mean_of(((grade.unit, grade.right) for grade in self.graded(side, indexes)), level)

    def change(self, side: int, indexes: Indexes) -> Estimate | None:
        """How far accuracy is from that of the same rows unchanged, paired by row."""
        unchanged = self._unchanged_accuracy[side]
        return difference_of(
            (grade.unit, grade.right - unchanged[grade.question.row.digest])
            for grade in self.graded(side, indexes)
            if grade.question.row.digest in unchanged
        )

    def difference(self, indexes: Indexes, level: float = LEVEL) -> Estimate | None:
        """The target's accuracy less the reference's. None with no reference."""
        if len(self.grades) < 2:
            return None
        pairs = ((self.grades[0][index], self.grades[1][index]) for index in indexes)
        return difference_of(((a.unit, a.right - b.right) for a, b in pairs if a and b), level)

    def wrong_reasoning(self, side: int) -> Estimate | None:
        """The share of right answers with a flaw, among those whose reasoning can be read."""
        grades = self.graded(side, self.unchanged)
        return mean_of((g.unit, bool(g.flaw)) for g in grades if g.right and g.reply.reasoning)

    def measure(self, group: Group) -> Slice:
        sides = tuple(self._measures(side, group.indexes) for side in range(len(self.grades)))
        return Slice(group.label, group.position, sides, self.difference(group.indexes))

    def _measures(self, side: int, indexes: Indexes) -> SideScores | None:
        if not (accuracy := self.accuracy(side, indexes)):
            return None
        grades = self.graded(side, indexes)
        tokens = [grade.reply.output_tokens for grade in grades if grade.reply.output_tokens]
        varied = all(
            grade.question.change or grade.question.style != self._style for grade in grades
        )
        return SideScores(
            replies=len(grades),
            accuracy=accuracy,
            change=self.change(side, indexes) if varied else None,
            output_tokens=fmean(tokens) if tokens else None,
            parts={part: found for part in PARTS if (found := _metrics(grades, part))},
        )

    def _accuracy_by_row(self, side: int) -> dict[str, float]:
        answers = defaultdict(list)
        for grade in self.graded(side, self.unchanged):
            answers[grade.question.row.digest].append(grade.right)
        return {row: fmean(rights) for row, rights in answers.items()}


def _metrics(grades: Sequence[Grade], part: str) -> dict[str, Estimate]:
    scored = [(grade.unit, grade.parts[part]) for grade in grades if part in grade.parts]
    return {
        metric: estimate
        for metric in METRICS
        if (estimate := mean_of((unit, getattr(scores, metric)) for unit, scores in scored))
    }
